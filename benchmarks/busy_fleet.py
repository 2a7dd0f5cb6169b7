"""Thousands of hooked sessions on one server. A tenth make a tool call every 2 s, and the rest wait."""

import asyncio
import random
import time
from dataclasses import dataclass, field
from statistics import median

from benchmarks import latency, servers, sessions
from benchmarks.measure import Figure, Row, p99
from benchmarks.servers import Overloaded, Server
from benchmarks.sessions import Session
from tests.faults.relay import Relay
from towline.adapters.http.connections import raise_file_limit
from towline.sdk.hook.call import TIMEOUT_SECONDS

PAUSE_SECONDS = 2
WARMING_SECONDS = 6
MEASURED_SECONDS = 20


@dataclass
class _Events:
    milliseconds: list[float] = field(default_factory=list)
    failed_open: int = 0
    """Those that were refused or answered so late that a hook would have let its tool run unchecked."""


async def _work(session: Session, begin: float, events: _Events) -> None:
    """The tool calls keep to a timetable, unless the server is late. Those before `begin` do not count."""
    end = begin + MEASURED_SECONDS
    due = begin - WARMING_SECONDS + random.uniform(0, PAUSE_SECONDS)
    while max(due, time.perf_counter()) < end:
        await asyncio.sleep(due - time.perf_counter())
        due += PAUSE_SECONDS
        for send in session.next_events():
            started, was_refused = time.perf_counter(), False
            try:
                await send()
            except Overloaded:
                was_refused = True
            if (ended := time.perf_counter()) >= begin:
                events.milliseconds.append(1000 * (ended - started))
                events.failed_open += was_refused or ended - started > TIMEOUT_SECONDS


async def _run(towline: Server, count: int, database: str, relay: Relay | None = None) -> list[Row]:
    fleet, events, work = await sessions.started(towline, count), _Events(), f"{count:,} sessions, {database}"
    busy, idle = fleet[::10], [session for number, session in enumerate(fleet) if number % 10]
    async with sessions.waiting(idle):
        if relay:
            relay.delay_seconds = 0.001
        begin = time.perf_counter() + WARMING_SECONDS
        working = asyncio.gather(*(_work(session, begin, events) for session in busy))
        await asyncio.sleep(begin - time.perf_counter())
        cpu_before = towline.cpu_seconds()
        await working
        share = 100 * (towline.cpu_seconds() - cpu_before) / (time.perf_counter() - begin)

    def row(what: str, unit: str, ours: float, other: str, theirs: float, target: float | None) -> Row:
        return Row(f"{work}, {what}", Figure("Towline", unit, [ours]), Figure(other, unit, [theirs]), target)

    return [
        row("an event's median", "ms", median(events.milliseconds), "the limit", 50, None),
        row("an event's p99", "ms", p99(events.milliseconds), "the limit", 50, 1),
        row("hooks that failed open", "events", events.failed_open, "all", len(events.milliseconds), 0),
        row("peak memory", "MB", towline.memory_mb(), "the limit", 500, 1),
        row("the server's CPU", "%", share, "one core", 100, None),
    ]


async def on_sqlite(count: int = 10_000) -> list[Row]:
    raise_file_limit()
    async with servers.towline() as towline:
        await towline.call("budgets.set", limit_usd="1000000")
        return await _run(towline, count, "SQLite")


async def on_postgres(count: int = 2_000) -> list[Row]:
    raise_file_limit()
    with latency.postgres() as cluster:
        async with latency.behind_a_relay(cluster) as (towline, relay):
            return await _run(towline, count, "PostgreSQL at 1 ms", relay)
