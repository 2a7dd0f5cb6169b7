"""Towline beside itself: small against large, on both databases, through every interface."""

import asyncio
import statistics
import sys
import time
from functools import partial

from benchmarks import fleet, interfaces
from benchmarks.coordination import lease_once, resource
from benchmarks.fleet import Installation
from benchmarks.measure import Figure, Row, Step, in_turn
from benchmarks.report import number

VIEWS = (
    "overview.get",
    "stats.get",
    "timeline.get",
    "audit.list",
    "spend.report",
    "ledger.entries",
    "leases.list",
    "tasks.list",
    "App Home",
)


async def _hand_over(place: Installation) -> float:
    """Milliseconds from sending a release to the waiter's having its answer."""
    name = resource()
    lease = await place.first.call("leases.acquire", resource=name)
    waiter = asyncio.create_task(place.second.call("leases.acquire", resource=name, wait_seconds=30))
    await asyncio.sleep(0.02)
    started = time.perf_counter()
    releasing = asyncio.create_task(place.first.call("leases.release", lease_id=lease["lease_id"]))
    grant = await waiter
    elapsed = 1000 * (time.perf_counter() - started)
    await asyncio.gather(releasing, place.second.call("leases.release", lease_id=grant["lease_id"]))
    return elapsed


async def _lease_a_glob(place: Installation) -> None:
    """It lies over all of the leased files, and matches none."""
    lease = await place.first.call("leases.acquire", resource="repo:acme/api/**/*.md")
    await place.first.call("leases.release", lease_id=lease["lease_id"])


def _steps(place: Installation) -> dict[tuple[str, float], Step]:
    return {
        ("Acquire and release, 100,000 live leases", 2): partial(lease_once, place.first),
        ("Acquire and release a glob, 100,000 live leases", 3): partial(_lease_a_glob, place),
        ("List leases, 100,000 live leases", 3): partial(place.first.call, "leases.list", limit=100),
        ("The overview, 100,000 live leases and 1,000 agents", 3): partial(place.admin.call, "overview.get"),
        ("The gate, 1,000,000 entries in the window", 1.5): partial(place.first.call, "gate.check"),
        ("A thread's context, 10,000 messages", 1.5): partial(
            place.first.call, "threads.context", thread=place.thread
        ),
    }


async def _growth(small: Installation, large: Installation) -> list[Row]:
    database, rows = large.name.partition(",")[0], []
    for ((work, target), on_large), on_small in zip(
        _steps(large).items(), _steps(small).values(), strict=True
    ):
        ours, theirs = (
            await in_turn({"Towline": [on_large], "itself, small": [on_small]}, seconds=0.5)
        ).values()
        rows.append(Row(f"{work}, {database}", ours.median, theirs.median, target))
    handed = Figure("Towline", "ms", [await _hand_over(large) for _ in range(50)])
    return [
        *rows,
        Row(f"From a release to the waiter's answer, {database}", handed, Figure("the limit", "ms", [10]), 1),
    ]


async def measure() -> tuple[list[Row], str]:
    """The rows that have targets, and a table of every timing."""
    async with fleet.installations() as places:
        rows = [*await _growth(*places[:2]), *await _growth(*places[2:])]
        timings = {}
        for place in places:
            print(f"Timing {place.name}", file=sys.stderr)
            timings[place.name] = await interfaces.time_all(place)
        peaks = [number(place.admin.memory_mb()) for place in places]
    for place in places[1::2]:
        views = [
            Figure(work, "ms", values)
            for (way, work), values in timings[place.name].items()
            if work in VIEWS and way in ("HTTP", "Slack")
        ]
        slowest = max(views, key=lambda figure: figure.median)
        work = f"The slowest view ({slowest.name}), 1,000,000 events, {place.name.partition(',')[0]}"
        rows.append(Row(work, slowest, Figure("the limit", "ms", [200]), 1))
        checked = Figure("Towline", "ms", timings[place.name]["HTTP", "ledger.check"])
        work = f"`ledger.check`, 1,000,000 entries, {place.name.partition(',')[0]}"
        rows.append(Row(work, checked, Figure("the limit", "ms", [5_000]), 1))
    lines = [f"| Interface | Work | {' | '.join(timings)} |", "|---|---|--:|--:|--:|--:|"]
    for key in sorted(timings[places[0].name]):
        medians = (number(statistics.median(each[key])) for each in timings.values())
        lines.append(f"| {key[0]} | {key[1]} | {' | '.join(medians)} |")
    lines.append(f"| | The server's peak memory in MB, without its query process | {' | '.join(peaks)} |")
    return rows, "\n".join(lines)
