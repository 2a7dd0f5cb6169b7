"""`python -m benchmarks [NAME ...]` prints tables. With `--publish` it also writes them into the docs."""

import re
import sys
from collections.abc import Callable, Coroutine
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
    turn,
)
from benchmarks.measure import Row

DOCS = Path(__file__).parents[1] / "docs"
Case = Callable[[], Coroutine[Any, Any, list[Row]]]

GROUPS: dict[str, dict[str, Case]] = {
    "agent": {
        "turn": turn.measure,
        "hook": hook.measure,
        "large-repository": hook.in_a_large_repository,
        "approval": steering.click_to_agent,
        "commands": processes.commands,
    },
    "server": {
        "fleet": busy_fleet.on_sqlite,
        "tool-calls": tool_calls.beside_the_release,
        "leases": coordination.leases,
        "messages": coordination.messages,
        "stalls": stalls.measure,
        "search": search.measure,
        "at-rest": processes.at_rest,
    },
    "latency": {
        "fleet-postgres": busy_fleet.on_postgres,
        "distant-postgres": latency.beside_the_release,
        "idle-sessions": latency.beside_idle_sessions,
    },
    "spend": {
        "gateway": gateway.beside_peers,
        "open-streams": gateway.leases_beside_streams,
        "import": importing.measure,
        "import-again": importing.again,
    },
    "data": {
        "queries": queries.over_http,
        "in-process": queries.in_process,
        "heavy-query": queries.leases_beside_a_query,
        "small-csv": files.small_csv,
        "large-parquet": files.large_parquet,
        "large-csv": files.large_csv,
    },
    "databases": {
        "in-postgresql": databases.in_postgresql,
        "in-trino": databases.in_trino,
    },
}
"""Each group is one table of the performance page. So is `scale`, which also makes the page of timings."""


def publish(page: str, marker: str, table: str) -> None:
    between = re.compile(rf"(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    (DOCS / page).write_text(between.sub(lambda _: f"{table}\n", (DOCS / page).read_text(), count=1))


def main(names: list[str], publishing: bool) -> None:
    known = [*GROUPS, "scale", *(name for cases in GROUPS.values() for name in cases)]
    if unknown := set(names) - set(known):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(known)}.")
    servers.install_peers()
    for group, cases in GROUPS.items():
        rows: list[Row] = []
        for name, case in cases.items():
            if name in names or group in names:
                print(f"Running {name}", file=sys.stderr)
                rows += uvloop.run(case())
        if rows:
            print(report.table(rows), flush=True)
        if publishing and group in names:
            publish("performance.md", group, report.table(rows))
    if "scale" in names:
        rows, timings = uvloop.run(scale.measure())
        print(report.table(rows), timings, sep="\n\n")
        if publishing:
            publish("performance.md", "scale", report.table(rows))
            publish("timings.md", "timings", timings)
    if publishing:
        (DOCS / "images" / "speed.svg").write_text(report.plot((DOCS / "performance.md").read_text()))


main([name for name in sys.argv[1:] if name != "--publish"] or [*GROUPS, "scale"], "--publish" in sys.argv)
