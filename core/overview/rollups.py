"""The event log added up by time, away from the operations that write it.

A reader adds the events past the roll-ups' cursor itself, so no answer depends on how far they have got.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import structlog
from sqlalchemy import bindparam, delete, func, select, tuple_, union_all

from towline.core.base.clock import DAY, MINUTE
from towline.core.base.errors import Unavailable
from towline.core.overview import measures
from towline.core.overview.grid import LEVELS, Grid
from towline.core.overview.measures import Tally
from towline.core.overview.tables import rollups
from towline.core.registry import periodic
from towline.core.store.config import LimitsConfig
from towline.core.store.sql import Query, Sql, one_of, total, upsert
from towline.core.store.store import Store
from towline.core.store.tables import counters, events
from towline.core.store.transaction import Tx

log = structlog.get_logger()

CURSOR = "rollups"
EVENTS_AT_ONCE = 2_000
PAUSE_SECONDS = 2
ALL_TIME = 0
"""The level with a single slot. Only measures with few keys have it."""

_FOR_ALL_TIME = (measures.EVENTS, measures.TRANSITIONS, measures.WAIT_LENGTHS)
_KEPT_FOR = {MINUTE: DAY, 10 * MINUTE: 4 * DAY}
_END = 2**62


class Total(NamedTuple):
    key: str
    times: int
    amount: int


class _Cell(NamedTuple):
    cell: int
    key: str
    times: int
    amount: int


_c = rollups.c
_sums = total(_c["count"]).label("times"), total(_c.amount).label("amount")
_measure = _c.measure == bindparam("measure")
_next = select(events.c.id).where(events.c.id > bindparam("after")).order_by(events.c.id)
_LAST_OF_NEXT = Query(select(func.max(_next.limit(EVENTS_AT_ONCE).subquery().c.id)), int)
_CURSOR = Query(select(counters.c.value).where(counters.c.name == CURSOR), int)
_LAST = Query(select(func.max(events.c.id)), int)
_ADD = upsert(rollups, lambda new: {name: _c[name] + new[name] for name in ("count", "amount")})
_cell = ((_c.start - bindparam("since")) // bindparam("step")).label("cell")
_CELLS = Query(
    select(_cell, _c.key, *_sums)
    .where(_c.level == bindparam("level"), _measure, _c.start >= bindparam("since"))
    .group_by(_cell, _c.key),
    _Cell,
)
_covered = union_all(
    *(
        select(rollups).where(
            _c.level == level, _measure, _c.start >= bindparam(f"since{n}"), _c.start < bindparam(f"until{n}")
        )
        for n, level in enumerate(LEVELS)
    )
).subquery()
_by_key = select(
    _covered.c.key, total(_covered.c["count"]).label("times"), total(_covered.c.amount).label("amount")
).group_by(_covered.c.key)
_LARGEST = Query(
    _by_key.order_by(total(_covered.c.amount).desc(), _covered.c.key).limit(bindparam("most")), Total
)
_OF_KEYS = Query(_by_key.where(one_of(_covered.c.key, "keys")), Total)
_key = tuple(rollups.primary_key)
_old = select(*_key).where(_c.level == bindparam("level"), _c.start < bindparam("before")).limit(5_000)
_FORGET = Sql(delete(rollups).where(tuple_(*_key).in_(_old)))


class Reading:
    """The measures in a grid's cells, on one snapshot."""

    def __init__(self, tx: Tx, grid: Grid) -> None:
        self._tx = tx
        self.grid = grid

    @classmethod
    def of_all_time(cls, tx: Tx) -> "Reading":
        return cls(tx, Grid(0, tx.now, _END, ALL_TIME))

    @cached_property
    def _tail(self) -> defaultdict[str, Tally]:
        grid, tx = self.grid, self._tx
        after = max(grid.since - 1, 0 if grid.level is None else _cursor(tx))
        return measures.measure(tx, after, tx.first(_LAST) or 0, grid.since, grid.step)

    def cells(self, measure: str) -> Tally:
        grid, tally = self.grid, measures.new_tally()
        tally.update({cell: sums.copy() for cell, sums in self._tail[measure].items()})
        if grid.level is not None:
            rows = self._tx.all(_CELLS, level=grid.level, measure=measure, since=grid.since, step=grid.step)
            for cell, key, times, amount in rows:
                measures.add(tally, grid.since + cell * grid.step, key, times, amount)
        return tally

    def totals(self, measure: str) -> dict[str, Total]:
        return _by_keys(self.cells(measure))

    def largest(self, measure: str, most: int, unlogged: Tally) -> list[Total]:
        """The keys with the largest amounts. It reads the coarsest slots that make up the period."""
        tail, since, cover = _by_keys(self._tail[measure], unlogged), self.grid.since, {}
        for n, coarser in enumerate((*LEVELS[1:], _END)):
            cover[f"since{n}"] = since
            cover[f"until{n}"] = since = since + -since % coarser
        rows = self._tx.all(_LARGEST, measure=measure, most=most, **cover)
        if tail:
            rows += self._tx.all(_OF_KEYS, measure=measure, keys=list(tail), **cover)
        tally = measures.new_tally()
        for key, times, amount in (*set(rows), *tail.values()):
            measures.add(tally, 0, key, times, amount)
        return sorted(_by_keys(tally).values(), key=lambda each: (-each.amount, each.key))[:most]


def _cursor(tx: Tx) -> int:
    """From the table, so that it is of the same snapshot as the sums."""
    return tx.first(_CURSOR) or 0


def _by_keys(*tallies: Tally) -> dict[str, Total]:
    sums = measures.new_tally()
    for tally in tallies:
        for (_, key), (times, amount) in tally.items():
            measures.add(sums, 0, key, times, amount)
    return {key: Total(key, *both) for (_, key), both in sums.items()}


class _Step(NamedTuple):
    after: int
    through: int
    rows: list[dict[str, object]]


async def keep_up(store: Store) -> None:
    """Run for the life of a server. Replicas may all run it: each step takes effect once."""
    with store.hub.subscribe("events") as subscription:
        while True:
            try:
                await catch_up(store)
            except Unavailable:
                pass
            except Exception:
                log.exception("The event log could not be added up. Charts stay right, but grow slower")
            await subscription.wait()
            await asyncio.sleep(PAUSE_SECONDS)


async def catch_up(store: Store) -> None:
    """Add up every event logged so far. Only the storing of the sums takes the writer's time."""
    last = await store.read(lambda tx: tx.first(_LAST) or 0)
    while step := await store.read(partial(_next_step, last=last), slow=True):
        await store.write(partial(_take, step=step))


def _next_step(tx: Tx, last: int) -> _Step | None:
    after = _cursor(tx)
    if after >= last or (through := tx.first(_LAST_OF_NEXT, after=after)) is None:
        return None
    tallies = measures.measure(tx, after, through, 0, LEVELS[0])
    return _Step(after, through, [row for name, tally in tallies.items() for row in _rows(tx, name, tally)])


def _rows(tx: Tx, measure: str, by_minute: Tally) -> Iterator[dict[str, object]]:
    for level in (*LEVELS, ALL_TIME) if measure in _FOR_ALL_TIME else LEVELS:
        tally, kept_since = measures.new_tally(), _kept_since(tx, level) if level else 0
        for (start, key), (count, amount) in by_minute.items():
            if start >= kept_since:
                measures.add(tally, start - start % (level or _END), key, count, amount)
        for (start, key), (count, amount) in tally.items():
            yield dict(zip(_c.keys(), (level, measure, start, key, count, amount), strict=True))


def _take(tx: Tx, step: _Step) -> None:
    if tx.counter(CURSOR) == step.after:
        tx.run_many(_ADD, step.rows)
        tx.set_counter(CURSOR, step.through)


def _kept_since(tx: Tx, level: int) -> int:
    kept_for = _KEPT_FOR.get(level) or (tx.config[LimitsConfig].retention.events_days + 6) * DAY
    return (tx.trusted_now - kept_for) // DAY * DAY


@periodic(every_seconds=60)
def forget_old_slots(tx: Tx) -> None:
    for level in LEVELS:
        tx.run(_FORGET, level=level, before=_kept_since(tx, level))
