"""Taking timings, and the rows that they become."""

import asyncio
import os
import statistics
import subprocess
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

ROUNDS = 5
ROUND_SECONDS = 2.0

Step = Callable[[], Awaitable[object]]


@dataclass
class Figure:
    """One measurement, repeated."""

    name: str
    unit: str
    values: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.values)


@dataclass
class Row:
    """Towline's figure beside another. The ratio is ours over theirs, and `target` bounds it."""

    work: str
    ours: Figure
    theirs: Figure
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours.median / self.theirs.median

    @property
    def more_is_better(self) -> bool:
        return self.ours.unit.endswith("/s")

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        return self.ratio >= self.target if self.more_is_better else self.ratio <= self.target


def p99(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[98]


async def load(steps: Sequence[Step], seconds: float = ROUND_SECONDS) -> tuple[float, list[float]]:
    """Repeat each client's step for a time. Return steps a second, and each step's milliseconds."""
    times: list[float] = []
    began = time.perf_counter()

    async def repeat(step: Step) -> None:
        while (started := time.perf_counter()) < began + seconds or len(times) < 3:
            await step()
            times.append(1000 * (time.perf_counter() - started))

    await asyncio.gather(*map(repeat, steps))
    return len(times) / (time.perf_counter() - began), times


@dataclass
class Result:
    rate: Figure
    median: Figure
    p99: Figure
    cpu: Figure
    """The server's CPU time for each step, if `in_turn` was given a way to read it."""


async def in_turn(
    contenders: Mapping[str, Sequence[Step]],
    seconds: float = ROUND_SECONDS,
    rounds: int = ROUNDS,
    cpu_seconds: Mapping[str, Callable[[], float]] | None = None,
) -> dict[str, Result]:
    """Warm each contender, then give them rounds in turn, so that the machine's moods fall on all alike."""
    results = {
        name: Result(Figure(name, "/s"), Figure(name, "ms"), Figure(name, "ms"), Figure(name, "ms"))
        for name in contenders
    }
    for steps in contenders.values():
        await load(steps, seconds / 4)
    for _ in range(rounds):
        for name, steps in contenders.items():
            cpu_before = cpu_seconds[name]() if cpu_seconds else 0
            rate, times = await load(steps, seconds)
            if cpu_seconds:
                results[name].cpu.values.append(1000 * (cpu_seconds[name]() - cpu_before) / len(times))
            results[name].rate.values.append(rate)
            results[name].median.values.append(statistics.median(times))
            results[name].p99.values.append(p99(times))
    return results


def blocking(work: Callable[[], object]) -> list[Step]:
    async def step() -> None:
        work()

    return [step]


def run(command: Sequence[Any], environment: Mapping[str, str], given: bytes = b"") -> tuple[bytes, float]:
    """Run a whole process, which must succeed without a warning. Return its output and milliseconds."""
    started = time.perf_counter()
    done = subprocess.run(command, env=environment, input=given, capture_output=True, cwd=environment["HOME"])
    elapsed = 1000 * (time.perf_counter() - started)
    if done.returncode:
        raise RuntimeError(f"{os.fspath(command[0])} failed: {done.stderr.decode()}")
    return done.stdout, elapsed
