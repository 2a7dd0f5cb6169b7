"""How much slower a real agent is: Claude Code's edits against an instant model, with Towline and without."""

import asyncio
import contextlib
import io
import subprocess
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from benchmarks import servers
from benchmarks.measure import ROUNDS, Figure, Row
from benchmarks.servers import BIN, Server
from tests.hooks import real_clis
from tests.hooks.mock_model import MockModel

EDITS = 50
TARGET_MS = 25


def claude(model: Any, agent: Server, folder: Path, *, connected: bool) -> Any:
    def connect(cli: Any) -> None:
        if connected:
            command = [str(BIN / "towline"), "connect", "claude", "--url", agent.url, "--token", agent.token]
            subprocess.run(command, env=cli.environment, check=True, stdout=subprocess.DEVNULL)

    subprocess.run(["git", "init", "--quiet", folder / "repository"], check=True)
    server = SimpleNamespace(settings=SimpleNamespace(port=int(agent.url.rpartition(":")[2])))
    return real_clis.Claude(server, model, folder / "home", folder / "repository", connect=connect)


def milliseconds_for_each_edit(cli: Any, turn: int) -> float:
    """The median time from one request to the model to the next. It leaves out the CLI's start."""
    asked_at: list[float] = []

    def edit() -> Any:
        asked_at.append(time.perf_counter())
        return cli.write(f"{turn}-{len(asked_at)}.txt")

    with contextlib.redirect_stdout(io.StringIO()):
        cli.run(*[edit] * EDITS)
    assert len(list(cli.cwd.glob(f"{turn}-*.txt"))) == EDITS
    return 1000 * median(later - earlier for earlier, later in pairwise(asked_at))


async def measure() -> list[Row]:
    real_clis.install()
    ours, alone = Figure("Towline", "ms"), Figure("Claude Code alone", "ms")
    async with servers.towline() as towline:
        await towline.call("budgets.set", limit_usd=1_000)
        (agent,) = await towline.agents(1)
        with contextlib.closing(MockModel()) as model, TemporaryDirectory() as folder:
            with_us = claude(model, agent, Path(folder, "connected"), connected=True)
            without = claude(model, agent, Path(folder, "alone"), connected=False)
            for turn in range(ROUNDS):
                ours.values.append(await asyncio.to_thread(milliseconds_for_each_edit, with_us, turn))
                alone.values.append(await asyncio.to_thread(milliseconds_for_each_edit, without, turn))
        assert (await towline.call("spend.report"))["responses"] >= ROUNDS * EDITS
    added = Figure("Towline", "ms", [a - b for a, b in zip(ours.values, alone.values, strict=True)])
    return [
        Row(f"Each edit in a Claude Code turn of {EDITS}", ours, alone),
        Row("The time that Towline adds to each", added, Figure("the limit", "ms", [TARGET_MS]), 1),
    ]
