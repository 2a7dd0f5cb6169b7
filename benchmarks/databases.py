"""Queries that run in PostgreSQL and in Trino, beside the engine alone and boring-semantic-layer on it."""

import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
import trino

from benchmarks import servers
from benchmarks.measure import Figure, Row, blocking, in_turn, run
from benchmarks.queries import ask
from tests.faults.relay import Relay
from tests.support.engines import Trino
from tests.support.postgres import Cluster

PEER = servers.SCRATCH / "semantic-layer" / "bin" / "python"
PEER_PACKAGES = ("boring-semantic-layer==0.3.18", "ibis-framework[postgres,trino]", "psycopg[binary]")
ROUNDS = 15
"""The contenders differ by a few hundredths, and so does one round from the next."""
DELAY_MS = 10
SALES = """
    CREATE TABLE {table} AS SELECT id, DATE '2025-01-01' + (random() * 700)::int AS day,
        (ARRAY['North', 'South', 'East', 'West', 'Central', 'Islands'])[1 + floor(random() * 6)] AS region,
        (random() * 100000)::int AS units, (random() * 5000)::numeric(9, 2) AS revenue
    FROM generate_series(1, {rows}) id
"""
PEAK_MEMORY = """
import re, sys
from pathlib import Path
from towline import DataTools

source = {"url": sys.argv[1], "table": "lineitem"}
with DataTools({"lineitem": source}, config={"query": {"timeout_seconds": 3600}}) as tools:
    for question in sys.argv[2:]:
        assert (answer := tools.ask(question))["status"] == "ok", answer
# The peak that getrusage gives may be that of the process which started this one.
print(int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024)
"""
TPCH_QUESTIONS = (
    "sum extendedprice, avg discount, count by returnflag, linestatus from lineitem",
    "top 10 suppkey by sum extendedprice from lineitem",
    "median quantity by shipmode from lineitem",
)


class Question(NamedTuple):
    """A sum by group, of the rows whose `chosen_by` is in a range that no cache has seen."""

    table: str
    group: str
    summed: str
    chosen_by: str

    def request(self, low: int, high: int) -> dict[str, object]:
        condition = {"column": self.chosen_by, "op": "between", "value": [low, high]}
        spec = {"source": "rows", "metric": self.summed, "aggregation": "sum", "group_by": self.group}
        return {"spec": spec | {"filter": {"conditions": [condition]}}}

    def sql(self, low: int, high: int) -> str:
        rows = f"FROM {self.table} WHERE {self.chosen_by} BETWEEN {low} AND {high}"
        return f"SELECT {self.group}, sum({self.summed}) {rows} GROUP BY 1"


def _bounds() -> tuple[int, int]:
    return random.randrange(1_000), random.randrange(99_000, 100_000)


async def _compare(
    work: str, engine: str, url: str, question: Question, alone: Callable[[str], Any], target: float | None
) -> list[Row]:
    """`target` is the ratio to the engine alone. Without one, no ratio has a target."""
    if not PEER.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER.parents[1]], check=True)
        subprocess.run([PEER, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    config = f'[query]\ntimeout_seconds = 600\n[sources.rows]\nurl = "{url}"\ntable = "{question.table}"\n'
    command = [str(PEER), str(Path(__file__).with_name("semantic_layer_peer.py")), url, *question]
    with (
        tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder,
        subprocess.Popen(
            command,
            env=servers.bare_environment(Path(folder)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as peer,
    ):

        def ask_peer(low: int, high: int) -> float:
            assert peer.stdin and peer.stdout
            print(low, high, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        async with servers.towline(config) as towline:
            (agent,) = await towline.agents(1)
            same = _bounds()
            answer = await ask(agent, question.request(*same))
            assert math.isclose(sum(float(row[1]) for row in answer["data"]["rows"]), ask_peer(*same))
            results = await in_turn(
                {
                    "Towline": [lambda: ask(agent, question.request(*_bounds()))],
                    f"{engine} alone": blocking(lambda: alone(question.sql(*_bounds()))),
                    "boring-semantic-layer": blocking(lambda: ask_peer(*_bounds())),
                },
                seconds=1,
                rounds=ROUNDS,
            )
    ours, floor, theirs = (result.median for result in results.values())
    return [Row(work, ours, floor, target), Row(work, ours, theirs, 1 if target else None)]


async def _in_postgresql(url: str, rows: int, where: str, target: float | None) -> list[Row]:
    table = f"sales_{rows}"
    with psycopg.connect(url, autocommit=True) as alone:
        alone.execute(SALES.format(table=table, rows=rows))
        alone.execute(f"VACUUM ANALYZE {table}")
        work = f"Filtered sum by group, {rows:,} rows in {where}, over HTTP"
        question = Question(table, "region", "revenue", "units")
        return await _compare(work, "PostgreSQL", url, question, alone.execute, target)


async def in_postgresql() -> list[Row]:
    cluster = Cluster()
    try:
        url = cluster.url("postgres")
        with closing(Relay(cluster.port)) as relay:
            relay.delay_seconds = DELAY_MS / 1000
            small = await _in_postgresql(relay.url(url), 10_000, f"PostgreSQL {DELAY_MS} ms away", None)
        return [*small, *await _in_postgresql(url, 10_000_000, "PostgreSQL", 1.25)]
    finally:
        cluster.remove()


async def _in_trino(port: int, schema: str, where: str, target: float | None) -> list[Row]:
    url = f"trino://bench@127.0.0.1:{port}/tpch/{schema}"
    question = Question("lineitem", "shipmode", "extendedprice", "partkey")
    with trino.dbapi.Connection("127.0.0.1", port, "bench", catalog="tpch", schema=schema) as alone:
        work = f"Filtered sum by group, TPC-H at {where}, over HTTP"
        return await _compare(
            work, "Trino", url, question, lambda sql: alone.cursor().execute(sql).fetchall(), target
        )


async def in_trino() -> list[Row]:
    engine = Trino(java_options=())
    try:
        engine.wait()
        with closing(Relay(engine.port)) as relay:
            relay.delay_seconds = DELAY_MS / 1000
            rows = await _in_trino(relay.port, "tiny", f"scale 0.01 in Trino {DELAY_MS} ms away", None)
        rows += await _in_trino(engine.port, "sf1", "scale 1 in Trino", 1)
        url = f"trino://bench@127.0.0.1:{engine.port}/tpch"
        large, small = Figure("Towline", "MB"), Figure("itself, scale 1", "MB")
        with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
            for figure, scale in ((small, 1), (large, 10)):
                command = [sys.executable, "-c", PEAK_MEMORY, f"{url}/sf{scale}", *TPCH_QUESTIONS]
                figure.values.append(float(run(command, servers.bare_environment(Path(folder)))[0]))
        return [*rows, Row("Peak memory of three queries, TPC-H at scale 10 in Trino", large, small, 1.1)]
    finally:
        engine.remove()
