"""What is counted from the event log. Every measure is a count and an amount, and both simply add up.

Time in a state is kept as edges, so that an interval of any length touches two slots: its end counts 1 and
its beginning -1, and the amount is the same sum of their times. See `seconds_in_cells`.
"""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from towline.core.base.clock import SECOND
from towline.core.overview.grid import Grid
from towline.core.store.sql import Query
from towline.core.store.tables import events
from towline.core.store.transaction import Tx

EVENTS = "events"
"""By kind."""
TRANSITIONS = "transitions"
"""By `previous>state`. The amount is milliseconds spent in the previous state."""
EDGES = "edges"
"""By state, for the fleet. `edges_of` names the same for one agent."""
WAITS = "waits"
"""By resource. The amount is milliseconds."""
WAIT_LENGTHS = "wait_lengths"
"""The same waits, by their index in `WAIT_BOUNDS_SECONDS`."""

WAIT_BOUNDS_SECONDS = (0.01, 0.1, 1, 5, 15, 60, 300, 900, 3_600)
MILLISECOND = SECOND // 1000

Tally = defaultdict[tuple[int, str], list[int]]
"""`[count, amount]` by the start of a cell and a key."""


class _Count(NamedTuple):
    kind: str
    cell: int
    times: int


class _Logged(NamedTuple):
    at: int
    subject: str
    data: str


_c = events.c
_within = _c.id > bindparam("after"), _c.id <= bindparam("through")
_cells = select(_c.kind, ((_c.at - bindparam("origin")) // bindparam("step")).label("cell"))
_counted = _cells.where(*_within, _c.at >= bindparam("origin")).subquery()
_COUNTS = Query(
    select(_counted, func.count().label("times")).group_by(_counted.c.cell, _counted.c.kind), _Count
)
_of_kind = select(_c.at, _c.subject, _c.data).where(_c.kind == bindparam("kind"), *_within)
_OF_KIND = Query(_of_kind, _Logged)
_WAITED = Query(_of_kind.where(_c.data.like(bindparam("pattern"))), _Logged)


def edges_of(identity: str) -> str:
    return f"{EDGES}:{identity}"


def new_tally() -> Tally:
    return defaultdict(lambda: [0, 0])


def add(tally: Tally, start: int, key: str, count: int, amount: int) -> None:
    sums = tally[start, key]
    sums[0] += count
    sums[1] += amount


def add_interval(tally: Tally, origin: int, step: int, state: str, began: int, ended: int) -> None:
    for at, sign in ((began, -1), (ended, 1)):
        if at >= origin:
            add(tally, at - (at - origin) % step, state, sign, sign * (at // MILLISECOND))


def measure(tx: Tx, after: int, through: int, origin: int, step: int) -> defaultdict[str, Tally]:
    """Every measure of the events in a range of ids, in cells of `step` from `origin`."""
    tallies = defaultdict[str, Tally](new_tally)
    for kind, cell, times in tx.all(_COUNTS, after=after, through=through, origin=origin, step=step):
        add(tallies[EVENTS], origin + cell * step, kind, times, 0)
    for at, identity, text in tx.all(_OF_KIND, kind="agent.state", after=after, through=through):
        data = json.loads(text)
        previous, lasted = data["previous"], data["lasted"]
        if previous != data["state"] and at >= origin:
            change = f"{previous}>{data['state']}"
            add(tallies[TRANSITIONS], at - (at - origin) % step, change, 1, lasted // MILLISECOND)
            for name in (EDGES, edges_of(identity)):
                add_interval(tallies[name], origin, step, previous, at - lasted, at)
    for at, resource, waited in _waits(tx, after, through):
        if at >= origin:
            length = str(bisect_left(WAIT_BOUNDS_SECONDS, waited / SECOND))
            for name, key in ((WAITS, resource), (WAIT_LENGTHS, length)):
                add(tallies[name], at - (at - origin) % step, key, 1, waited // MILLISECOND)
    return tallies


def _waits(tx: Tx, after: int, through: int) -> Iterator[tuple[int, str, int]]:
    for kind in ("lease.granted", "lease.abandoned"):
        for at, resource, text in tx.all(
            _WAITED, kind=kind, pattern='%"waited"%', after=after, through=through
        ):
            data = json.loads(text)
            if (waited := data.get("waited")) is not None:
                yield at, data.get("waited_for", resource), waited


def seconds_in_cells(edges: Tally, grid: Grid, state: str) -> list[float]:
    """The time in a state after a moment is the sum, over later edges, of how much later they are."""
    count = amount = 0
    after = [0]
    for start in reversed(grid.starts):
        more = edges.get((start, state), (0, 0))
        count, amount = count + more[0], amount + more[1]
        after.append(amount - count * (start // MILLISECOND))
    return [(longer - shorter) / 1000 for longer, shorter in pairwise(reversed(after))]
