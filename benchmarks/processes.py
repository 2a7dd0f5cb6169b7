"""A server at rest, and the command's start-up."""

import asyncio
import sys

from benchmarks import servers
from benchmarks.measure import ROUNDS, Figure, Row, run
from benchmarks.servers import BIN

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
        help_ms = [run([BIN / "towline", "--help"], towline.environment)[1] for _ in range(ROUNDS)]
        bare_ms = [run([sys.executable, "-c", "pass"], towline.environment)[1] for _ in range(ROUNDS)]
    return [
        Row("First start, until ready", ready, Figure("the limit", "ms", [2000]), 1),
        Row("Idle server, memory", Figure("Towline", "MB", [memory]), Figure("the limit", "MB", [150]), 1),
        Row("Idle server, share of a core", Figure("Towline", "%", [cpu]), Figure("the limit", "%", [1]), 1),
        Row(
            "`towline --help`", Figure("Towline", "ms", help_ms), Figure("a bare interpreter", "ms", bare_ms)
        ),
    ]
