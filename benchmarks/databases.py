"""Queries that run in PostgreSQL and in Trino, beside the engine alone and boring-semantic-layer on it."""

import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from benchmarks import servers
from benchmarks.measure import Figure, Row, blocking, in_turn, run
from benchmarks.queries import ask
from tests.support.engines import Trino
from tests.support.postgres import Cluster

PEER = servers.SCRATCH / "semantic-layer" / "bin" / "python"
PEER_PACKAGES = ("boring-semantic-layer==0.3.18", "ibis-framework[postgres,trino]", "psycopg[binary]")
SALES = """
    CREATE TABLE sales AS SELECT id, DATE '2025-01-01' + (random() * 700)::int AS day,
        (ARRAY['North', 'South', 'East', 'West', 'Central', 'Islands'])[1 + floor(random() * 6)] AS region,
        (random() * 100000)::int AS units, (random() * 5000)::numeric(9, 2) AS revenue
    FROM generate_series(1, 10000000) id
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
    work: str, engine: str, url: str, question: Question, alone: Callable[[str], Any], target: float
) -> list[Row]:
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
                seconds=0,
            )
    ours, floor, theirs = (result.median for result in results.values())
    return [Row(work, ours, floor, target), Row(work, ours, theirs, 1)]


async def in_postgresql() -> list[Row]:
    cluster = Cluster()
    try:
        for statement in (SALES, "VACUUM ANALYZE sales"):
            cluster.execute(statement)
        url, question = cluster.url("postgres"), Question("sales", "region", "revenue", "units")
        with psycopg.connect(url, autocommit=True) as alone:
            work = "Filtered sum by group, 10,000,000 rows in PostgreSQL, over HTTP"
            return await _compare(work, "PostgreSQL", url, question, alone.execute, 1.25)
    finally:
        cluster.remove()


async def in_trino() -> list[Row]:
    trino = Trino(java_options=())
    try:
        trino.wait()
        url = f"trino://bench@127.0.0.1:{trino.port}/tpch"
        question = Question("lineitem", "shipmode", "extendedprice", "partkey")
        rows = await _compare(
            "Filtered sum by group, TPC-H at scale 1 in Trino, over HTTP",
            "Trino",
            f"{url}/sf1",
            question,
            lambda sql: trino.execute(sql.replace("lineitem", "tpch.sf1.lineitem")),
            1,
        )
        large, small = Figure("Towline", "MB"), Figure("itself, scale 1", "MB")
        with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
            for figure, scale in ((small, 1), (large, 10)):
                command = [sys.executable, "-c", PEAK_MEMORY, f"{url}/sf{scale}", *TPCH_QUESTIONS]
                figure.values.append(float(run(command, servers.bare_environment(Path(folder)))[0]))
        return [*rows, Row("Peak memory of three queries, TPC-H at scale 10 in Trino", large, small, 1.1)]
    finally:
        trino.remove()
