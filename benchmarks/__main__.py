"""`python -m benchmarks [NAME ...]` prints tables. With `--publish` it also writes them into the docs."""

import re
import sys
from pathlib import Path

import uvloop

from benchmarks import coordination, processes, queries, report, servers
from benchmarks.measure import Row

DOCS = Path(__file__).parents[1] / "docs"
CASES = {
    "leases": coordination.leases,
    "messages": coordination.messages,
    "queries": queries.over_http,
    "in-process": queries.in_process,
    "heavy-query": queries.leases_beside_a_query,
    "hook": processes.hook,
    "import": processes.importing,
    "at-rest": processes.at_rest,
}


def publish(marker: str, table: str) -> None:
    page = DOCS / "performance.md"
    between = re.compile(rf"(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: f"{table}\n", page.read_text()))


def main(names: list[str], publishing: bool) -> None:
    if unknown := set(names) - set(CASES):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(CASES)}.")
    servers.install_peers()
    rows: list[Row] = []
    for name in names or CASES:
        print(f"Running {name}", file=sys.stderr)
        rows += uvloop.run(CASES[name]())
    print(report.table(rows))
    if publishing and not names:
        publish("peers", report.table(rows))
        (DOCS / "images" / "speed.svg").write_text(report.plot(rows))


main([name for name in sys.argv[1:] if name != "--publish"], "--publish" in sys.argv)
