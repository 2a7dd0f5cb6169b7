"""`python -m benchmarks [NAME ...]` prints tables. With `--publish` it also writes them into the docs."""

import re
import sys
from pathlib import Path

import uvloop

from benchmarks import (
    coordination,
    gateway,
    hook,
    importing,
    latency,
    processes,
    queries,
    report,
    scale,
    servers,
    steering,
)
from benchmarks.measure import Row

DOCS = Path(__file__).parents[1] / "docs"
GROUPS = ["peers", "scale", "latency"]
CASES = {
    "leases": coordination.leases,
    "messages": coordination.messages,
    "queries": queries.over_http,
    "in-process": queries.in_process,
    "heavy-query": queries.leases_beside_a_query,
    "hook": hook.measure,
    "approval": steering.click_to_agent,
    "gateway": gateway.beside_peers,
    "open-streams": gateway.leases_beside_streams,
    "import": importing.measure,
    "at-rest": processes.at_rest,
}


def publish(page: str, marker: str, table: str) -> None:
    between = re.compile(rf"(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    (DOCS / page).write_text(between.sub(lambda _: f"{table}\n", (DOCS / page).read_text(), count=1))


def main(names: list[str], publishing: bool) -> None:
    if unknown := set(names) - {*CASES, *GROUPS}:
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join([*GROUPS, *CASES])}.")
    servers.install_peers()
    rows: list[Row] = []
    for name, case in CASES.items():
        if name in names or "peers" in names:
            print(f"Running {name}", file=sys.stderr)
            rows += uvloop.run(case())
    if rows:
        print(report.table(rows), flush=True)
    if publishing and "peers" in names:
        publish("performance.md", "peers", report.table(rows))
        (DOCS / "images" / "speed.svg").write_text(report.plot(rows))
    if "latency" in names:
        print(table := report.table(uvloop.run(latency.measure())), flush=True)
        if publishing:
            publish("performance.md", "latency", table)
    if "scale" in names:
        rows, timings = uvloop.run(scale.measure())
        print(report.table(rows), timings, sep="\n\n")
        if publishing:
            publish("performance.md", "scale", report.table(rows))
            publish("timings.md", "timings", timings)


main([name for name in sys.argv[1:] if name != "--publish"] or GROUPS, "--publish" in sys.argv)
