"""A server at rest, and whole commands."""

import asyncio
from functools import partial

from benchmarks import servers
from benchmarks.hook import install_client
from benchmarks.measure import ROUNDS, Figure, Row, blocking, in_turn, run

IDLE_SECONDS = 20


async def at_rest() -> list[Row]:
    ready = Figure("Towline", "ms")
    for _ in range(ROUNDS):
        async with servers.towline() as towline:
            ready.values.append(towline.ready_ms)
    async with servers.towline() as towline:
        await asyncio.sleep(2)
        before = towline.cpu_seconds()
        await asyncio.sleep(IDLE_SECONDS)
        cpu = 100 * (towline.cpu_seconds() - before) / IDLE_SECONDS
        memory = towline.memory_mb("VmRSS")
    return [
        Row("First start, until ready", ready, Figure("the limit", "ms", [2000]), 1),
        Row("Idle server, memory", Figure("Towline", "MB", [memory]), Figure("the limit", "MB", [150]), 1),
        Row("Idle server, share of a core", Figure("Towline", "%", [cpu]), Figure("the limit", "%", [1]), 1),
    ]


async def commands() -> list[Row]:
    """Each version is in a clean install, and calls its own server."""
    rows = []
    async with servers.towline() as towline, servers.towline(released=True) as released:
        python, _ = install_client((await towline.agents(1))[0])
        versions = {"Towline": (python.parent, towline), servers.RELEASED: (servers.RELEASED_BIN, released)}
        for words in ("gate", "status", "lease run deploy -- true"):
            contenders = {
                name: blocking(partial(run, [programs / "towline", *words.split()], server.environment))
                for name, (programs, server) in versions.items()
            }
            ours, before = (result.median for result in (await in_turn(contenders, seconds=0.5)).values())
            rows.append(Row(f"`towline {words}`", ours, before, 1 / 3))
    return rows
