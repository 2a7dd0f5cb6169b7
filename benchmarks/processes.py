"""Whole processes: the hook, and a server at rest."""

import asyncio
import json
import sys
import uuid
from collections.abc import Callable

from benchmarks import inputs, servers
from benchmarks.measure import ROUNDS, Figure, Row, blocking, in_turn, run
from benchmarks.servers import BIN, Server

IDLE_SECONDS = 20


def hook_call(agent: Server, megabytes: float) -> Callable[[], None]:
    """The hook after a tool, with one new response to book, in a session whose transcript has this size."""
    path = inputs.transcript(agent.folder / f"{uuid.uuid4()}.jsonl", megabytes)
    event = {"session_id": path.stem, "transcript_path": str(path), "cwd": str(agent.folder)}
    event |= {"hook_event_name": "PostToolUse", "tool_name": "Read"}
    responses = inputs.transcript(agent.folder / "more.jsonl", 5).read_text().splitlines(keepends=True)

    def call() -> None:
        with path.open("a") as file:
            file.writelines(responses.pop() for _ in range(3))
        output, _ = run([BIN / "towline-hook", "claude"], agent.environment, json.dumps(event).encode())
        assert b"systemMessage" not in output, output

    return call


async def hook() -> list[Row]:
    async with servers.towline() as towline:
        (agent,) = await towline.agents(1)
        bare = servers.bare_environment(towline.folder)
        contenders = {
            "with a new transcript": blocking(hook_call(agent, 0.01)),
            "with 100 MB": blocking(hook_call(agent, 100)),
            "agent-switchboard's start-up": blocking(
                lambda: run([servers.PEER_BIN / "switchboard", "--help"], bare)
            ),
            "a bare interpreter": blocking(lambda: run([sys.executable, "-c", "pass"], bare)),
        }
        new, long, peer, floor = (await in_turn(contenders, seconds=1)).values()
        booked = await towline.call("spend.report", period_seconds=40 * 86400)
        assert float(booked["total_usd"]) > 0
    return [
        Row("The whole hook process", new.median, peer.median, 0.5),
        Row("The whole hook process", new.median, floor.median),
        Row("The hook with a 100 MB transcript", long.median, new.median, 1.1),
    ]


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
