"""Governed queries, beside boring-semantic-layer, DuckDB alone and SQAI's published figures."""

import asyncio
import math
import random
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from benchmarks import inputs, servers
from benchmarks.coordination import lease_once
from benchmarks.measure import ROUNDS, Figure, Row, Step, blocking, in_turn, load, p99
from benchmarks.servers import Server
from towline import DataTools

BY_REGION = "SELECT region, sum(revenue) FROM sales WHERE units BETWEEN {} AND {} GROUP BY region"


def config_for(path: Path) -> str:
    return f'[sources.sales]\npath = "{path}"\n'


def _bounds(request: Any) -> list[int]:
    bounds: list[int] = request["spec"]["filter"]["conditions"][0]["value"]
    return bounds


async def ask(server: Server, request: object = None) -> Any:
    answer = await server.post("/v1/query.run", request or inputs.sum_by_region())
    assert answer["status"] == "ok", answer
    return answer


def _load_alone(path: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    connection.execute("CREATE TABLE sales AS FROM read_csv(?, sample_size = -1)", [str(path)])
    return connection


async def over_http() -> list[Row]:
    with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
        path = inputs.sales(Path(folder), 1_000_000)
        command = [servers.PEER_BIN / "python", Path(__file__).with_name("semantic_layer_peer.py"), path]
        environment = servers.bare_environment(Path(folder))
        with (
            subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            ) as peer,
            _load_alone(path) as alone,
        ):

            def ask_peer(request: object = None) -> float:
                assert peer.stdin and peer.stdout
                print(*_bounds(request or inputs.sum_by_region()), file=peer.stdin, flush=True)
                return float(peer.stdout.readline())

            async with servers.towline(config_for(path)) as towline:
                (agent,) = await towline.agents(1)
                same = inputs.sum_by_region()
                total = sum(float(row[1]) for row in (await ask(agent, same))["data"]["rows"])
                assert math.isclose(total, ask_peer(same))
                contenders: dict[str, list[Step]] = {
                    "Towline": [partial(ask, agent)],
                    "boring-semantic-layer": blocking(ask_peer),
                    "DuckDB alone": blocking(
                        lambda: alone.execute(BY_REGION.format(*_bounds(inputs.sum_by_region()))).fetchall()
                    ),
                    "Towline, repeated": [partial(ask, agent, same)],
                }
                ours, theirs, floor, cached = (await in_turn(contenders, seconds=1)).values()
    work = "Filtered sum by group, 1,000,000 rows, over HTTP"
    return [
        Row(f"{work}, uncached", ours.median, theirs.median, 1 / 3),
        Row(f"{work}, uncached", ours.median, floor.median),
        Row(f"{work}, uncached, p99", ours.p99, theirs.p99),
        Row(f"{work}, cached", cached.median, theirs.median),
    ]


def _answer(tools: DataTools, request: Any) -> None:
    answer = tools.query_data(request)
    assert answer["status"] == "ok", answer


def _payment() -> dict[str, object]:
    arguments = [random.uniform(0.001, 0.01), 360, random.randrange(10**5, 10**6)]
    return {
        "version": "1",
        "kind": "computation",
        "spec": {"module": "finance", "function": "pmt", "args": arguments},
    }


async def in_process() -> list[Row]:
    with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
        with DataTools({"sales": inputs.sales(Path(folder), 12)}) as tools:
            # A file that changed a moment ago is checked more closely.
            await asyncio.sleep(3)
            same = inputs.sum_by_region()
            contenders = {
                "query": blocking(lambda: _answer(tools, inputs.sum_by_region())),
                "repeat": blocking(lambda: _answer(tools, same)),
                "computation": blocking(lambda: _answer(tools, _payment())),
            }
            query, repeat, computation = (await in_turn(contenders, seconds=0.5)).values()
        ours, theirs = Figure("Towline", "ms"), Figure("DuckDB alone", "ms")
        for _ in range(ROUNDS):
            path = inputs.sales(Path(folder), 1_000_000)
            started = time.perf_counter()
            with DataTools({"sales": path}, config={"query": {"cache_folder": folder}}) as tools:
                _answer(tools, same)
                ours.values.append(1000 * (time.perf_counter() - started))
            started = time.perf_counter()
            with _load_alone(path) as alone:
                alone.execute(BY_REGION.format(*_bounds(same))).fetchall()
                theirs.values.append(1000 * (time.perf_counter() - started))
    sqai = Figure("SQAI, an earlier run", "ms", [0.31])
    return [
        Row("A query on 12 rows, in-process, uncached", query.median, sqai, 1 / 0.31),
        Row("A query on 12 rows, in-process, cached", repeat.median, sqai, 0.15 / 0.31),
        Row(
            "A warm computation, in-process, uncached",
            computation.median,
            Figure("SQAI, as published", "ms", [0.83]),
            0.4 / 0.83,
        ),
        Row("First answer from a CSV of 1,000,000 rows", ours, theirs, 2),
    ]


async def leases_beside_a_query() -> list[Row]:
    with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
        async with servers.towline(config_for(inputs.sales(Path(folder), 5_000_000))) as towline:
            caller, *agents = await towline.agents(17)
            steps = [partial(lease_once, agent) for agent in agents]

            async def heavy() -> None:
                request: Any = inputs.sum_by_region()
                request["spec"] |= {"aggregation": "median", "group_by": "units"}
                await ask(caller, request)

            await heavy()
            busy, idle = Figure("Towline", "ms"), Figure("itself, idle", "ms")
            for _ in range(ROUNDS):
                idle.values.append(p99((await load(steps))[1]))
                (_, times), _ = await asyncio.gather(load(steps), load([heavy]))
                busy.values.append(p99(times))
    return [Row("Leases while a heavy query runs, 16 clients, p99", busy, idle, 3)]
