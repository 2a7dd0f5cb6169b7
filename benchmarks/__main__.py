"""`python -m benchmarks [NAME ...]` prints tables. With `--publish` it also writes them into the docs."""

import re
import sys
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any

import uvloop

from benchmarks import (
    busy_fleet,
    coordination,
    databases,
    files,
    gateway,
    hook,
    importing,
    latency,
    processes,
    queries,
    report,
    scale,
    search,
    servers,
    stalls,
    steering,
    tool_calls,
)
from benchmarks.measure import Row

DOCS = Path(__file__).parents[1] / "docs"
GROUPS = ["peers", "scale", "latency"]
CASES = {
    "tool-calls": tool_calls.beside_the_release,
    "fleet": busy_fleet.on_sqlite,
    "stalls": stalls.measure,
    "leases": coordination.leases,
    "messages": coordination.messages,
    "queries": queries.over_http,
    "in-process": queries.in_process,
    "in-postgresql": databases.in_postgresql,
    "in-trino": databases.in_trino,
    "small-csv": files.small_csv,
    "large-parquet": files.large_parquet,
    "large-csv": files.large_csv,
    "heavy-query": queries.leases_beside_a_query,
    "hook": hook.measure,
    "large-repository": hook.in_a_large_repository,
    "approval": steering.click_to_agent,
    "search": search.measure,
    "gateway": gateway.beside_peers,
    "open-streams": gateway.leases_beside_streams,
    "import": importing.measure,
    "at-rest": processes.at_rest,
}
LATENCY_CASES = {
    "distant-postgres": latency.beside_the_release,
    "idle-sessions": latency.beside_idle_sessions,
    "fleet-postgres": busy_fleet.on_postgres,
}


def run(
    cases: Mapping[str, Callable[[], Coroutine[Any, Any, list[Row]]]], names: list[str], group: str
) -> list[Row]:
    """Run the cases that are named, or whose group is, and print their table."""
    rows: list[Row] = []
    for name, case in cases.items():
        if name in names or group in names:
            print(f"Running {name}", file=sys.stderr)
            rows += uvloop.run(case())
    if rows:
        print(report.table(rows), flush=True)
    return rows


def publish(page: str, marker: str, table: str) -> None:
    between = re.compile(rf"(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    (DOCS / page).write_text(between.sub(lambda _: f"{table}\n", (DOCS / page).read_text(), count=1))


def main(names: list[str], publishing: bool) -> None:
    known = [*GROUPS, *CASES, *LATENCY_CASES]
    if unknown := set(names) - set(known):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(known)}.")
    servers.install_peers()
    rows = run(CASES, names, "peers")
    if publishing and "peers" in names:
        publish("performance.md", "peers", report.table(rows))
        (DOCS / "images" / "speed.svg").write_text(report.plot(rows))
    rows = run(LATENCY_CASES, names, "latency")
    if publishing and "latency" in names:
        publish("performance.md", "latency", report.table(rows))
    if "scale" in names:
        rows, timings = uvloop.run(scale.measure())
        print(report.table(rows), timings, sep="\n\n")
        if publishing:
            publish("performance.md", "scale", report.table(rows))
            publish("timings.md", "timings", timings)


main([name for name in sys.argv[1:] if name != "--publish"] or GROUPS, "--publish" in sys.argv)
