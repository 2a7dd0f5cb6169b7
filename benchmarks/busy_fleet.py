"""Thousands of hooked sessions on one server. A tenth make a tool call every 2 s, and the rest wait."""

import asyncio
import itertools
import random
import time

from benchmarks import latency, servers, sessions
from benchmarks.measure import Figure, Row, p99
from benchmarks.servers import Server
from benchmarks.sessions import Session
from towline.adapters.http.connections import raise_file_limit
from towline.sdk.hook.call import TIMEOUT_SECONDS
from towline.sdk.hook.wake import WAIT_SECONDS

PAUSE_SECONDS = 2
MEASURED_SECONDS = 20


async def _work(session: Session, begin: float, times: list[float]) -> None:
    """Note each event's milliseconds. The tool calls keep to a timetable, and are late if the server is."""
    for due in itertools.count(begin + random.uniform(0, PAUSE_SECONDS), PAUSE_SECONDS):
        if due > begin + MEASURED_SECONDS:
            return
        await asyncio.sleep(due - time.perf_counter())
        for send in session.next_events():
            started = time.perf_counter()
            await send()
            times.append(1000 * (time.perf_counter() - started))
        if time.perf_counter() > begin + MEASURED_SECONDS:
            return


async def _run(towline: Server, fleet: list[Session], work: str) -> list[Row]:
    busy, idle = fleet[::10], [session for number, session in enumerate(fleet) if number % 10]
    times: list[float] = []
    async with sessions.waiting(idle):
        await asyncio.sleep(WAIT_SECONDS)
        began, cpu_before = time.perf_counter(), towline.cpu_seconds()
        await asyncio.gather(*(_work(session, began, times) for session in busy))
        share = 100 * (towline.cpu_seconds() - cpu_before) / (time.perf_counter() - began)
    # A hook that has no answer by then lets its tool run unchecked.
    patience = 1000 * TIMEOUT_SECONDS
    figures = (
        ("an event's p99", "ms", p99(times), "the limit", 50),
        ("the slowest event", "ms", max(times), "a hook's patience", patience),
        ("peak memory", "MB", towline.memory_mb(), "the limit", 500),
        ("the server's CPU", "%", share, "one core", 100),
    )
    return [
        Row(f"{work}, {what}", Figure("Towline", unit, [value]), Figure(bound, unit, [most]), 1)
        for what, unit, value, bound, most in figures
    ]


async def on_sqlite(count: int = 10_000) -> list[Row]:
    raise_file_limit()
    async with servers.towline() as towline:
        await towline.call("budgets.set", limit_usd="1000000")
        return await _run(towline, await sessions.started(towline, count), f"{count:,} sessions, SQLite")


async def on_postgres(count: int = 2_000) -> list[Row]:
    raise_file_limit()
    with latency.postgres() as cluster:
        async with latency.behind_a_relay(cluster) as (towline, relay):
            fleet = await sessions.started(towline, count)
            relay.delay_seconds = 0.001
            return await _run(towline, fleet, f"{count:,} sessions, PostgreSQL at 1 ms")
