"""`towline spend import` beside ccusage. Both must count the same tokens."""

import asyncio
import json
import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from benchmarks import inputs, servers
from benchmarks.measure import Figure, Row, run
from benchmarks.servers import BIN, Server

ROUNDS = 9
"""More than elsewhere, since ccusage's time varies by half."""
FILE_MB = 2
WORDINESS = {"short rows": 0.05, "medium rows": 1, "long rows": 4}


def add_transcripts(folder: str, megabytes: float, kind: str) -> None:
    for _ in range(max(1, round(megabytes / FILE_MB))):
        path = Path(folder, "projects", "api", f"{uuid.uuid4()}.jsonl")
        inputs.transcript(path, min(megabytes, FILE_MB), WORDINESS[kind])
    # Or Towline's first sync would wait for these files to be written out.
    os.sync()


@contextmanager
def transcripts(megabytes: float, kind: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
        add_transcripts(folder, megabytes, kind)
        yield folder


def command(folder: str) -> list[object]:
    return [BIN / "towline", "spend", "import", folder, "--json"]


def side_by_side(agent: Server, folder: str, row: Row, booked_before: int = 0) -> int:
    """Returns the number of tokens in the folder."""
    booked, ours = run(command(folder), agent.environment)
    environment = servers.bare_environment(Path(folder)) | {"CLAUDE_CONFIG_DIR": folder}
    report, theirs = run([servers.CCUSAGE, "claude", "daily", "--offline", "--json"], environment)
    tokens: int = json.loads(report)["totals"]["totalTokens"]
    assert booked_before + json.loads(booked)["added_tokens"] == tokens
    row.ours.values.append(ours)
    row.theirs.values.append(theirs)
    return tokens


def timings(work: str, target: float | None = None) -> Row:
    return Row(work, Figure("Towline", "ms"), Figure("ccusage", "ms"), target)


async def warm_agent(towline: Server) -> Server:
    (agent,) = await towline.agents(1)
    with transcripts(0.05, "medium rows") as folder:
        run(command(folder), agent.environment)
    return agent


async def into_a_new_ledger(kind: str) -> Row:
    first = timings(f"Importing 100 MB, {kind}", 2)
    for _ in range(ROUNDS):
        async with servers.towline() as towline:
            agent = await warm_agent(towline)
            with transcripts(100, kind) as folder:
                side_by_side(agent, folder, first)
    return first


async def peak_memory_mb(agent: Server, megabytes: int) -> float:
    """Of the command and the server together."""
    with transcripts(megabytes, "short rows") as folder:
        arguments = list(map(str, command(folder)))
        process = subprocess.Popen(arguments, env=agent.environment, stdout=subprocess.DEVNULL)
        peak = 0.0
        while process.poll() is None:
            # It may have ended since.
            with suppress(AssertionError):
                peak = replace(agent, pid=process.pid).memory_mb()
            await asyncio.sleep(0.02)
        assert process.returncode == 0
    return peak + agent.memory_mb()


async def into_a_large_ledger() -> list[Row]:
    late = timings("Importing 100 MB, medium rows, after 1,100 MB of short ones")
    async with servers.towline() as towline:
        agent = await warm_agent(towline)
        small, large = [await peak_memory_mb(agent, megabytes) for megabytes in (100, 1_000)]
        for _ in range(ROUNDS):
            with transcripts(100, "medium rows") as folder:
                side_by_side(agent, folder, late)
    memory = Figure("Towline", "MB", [large]), Figure("itself, 100 MB", "MB", [small])
    return [late, Row("Importing 1,000 MB, peak memory of command and server", *memory, 1.5)]


async def again() -> list[Row]:
    row = timings("Importing 1,000 MB again, with 1% new", 0.2)
    async with servers.towline() as towline:
        agent = await warm_agent(towline)
        with transcripts(1_000, "medium rows") as folder:
            tokens = side_by_side(agent, folder, timings("The first import"))
            for _ in range(ROUNDS):
                add_transcripts(folder, 10, "medium rows")
                tokens = side_by_side(agent, folder, row, tokens)
    return [row]


async def measure() -> list[Row]:
    rows = [await into_a_new_ledger(kind) for kind in WORDINESS]
    return rows + await into_a_large_ledger()
