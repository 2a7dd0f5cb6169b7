"""Reads the built-in sources from Towline's database, on the engine process's own connections."""

import json
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Select, bindparam, func, select
from sqlalchemy.sql.util import ClauseAdapter

from towline.core.base.caller import SYSTEM
from towline.core.base.clock import to_datetime
from towline.core.base.config import Config
from towline.core.base.errors import Unavailable
from towline.core.base.services import Services
from towline.core.base.units import format_usd, to_usd
from towline.core.conversation.threads.channels import all_channels
from towline.core.leases.tables import leases
from towline.core.ledger.books import views
from towline.core.ledger.tables import entries as ledger_entries
from towline.core.query.sources.built_in import BUILT_IN
from towline.core.query.sources.journal import PAGE_POSITIONS, Entries
from towline.core.store.database import Database
from towline.core.store.rows import EventRow
from towline.core.store.sql import Query
from towline.core.store.tables import events
from towline.core.store.transaction import Batch, Tx
from towline.core.tasks.lifecycle import as_of_now
from towline.core.tasks.rows import TaskRow
from towline.core.tasks.tables import tasks

Rows = Iterator[tuple[Any, ...]]
Numbered = TypeVar("Numbered", EventRow, TaskRow)

PAGE_ROWS = 10_000
LEASE_ENDINGS = ("lease.released", "lease.expired", "lease.broken")


class _Promise(NamedTuple):
    task_id: int
    state: str
    agent: str | None
    identity: str | None
    owner: str | None
    project: str | None
    usd_nanos: int
    held_usd_nanos: int
    estimate_usd_nanos: int


class _SpendEntry(NamedTuple):
    entry_id: int
    at: int
    usd_nanos: int
    agent: str | None
    identity: str | None
    owner: str | None
    project: str | None
    task_id: int | None
    kind: str
    provider: str | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    notional: bool
    estimated: bool


class _LabourEntry(NamedTuple):
    entry_id: int
    at: int
    units_nanos: int
    agent: str | None
    identity: str | None
    owner: str | None
    project: str | None
    task_id: int | None


def _paged(rows: Select[*tuple[Any, ...]], row: type[Numbered]) -> Callable[..., Iterator[Numbered]]:
    """Reads in the order of the ids, a page at a time, so that no table is ever in memory whole."""
    key = rows.selected_columns["id"]
    page = Query(rows.where(key > bindparam("after")).order_by(key).limit(PAGE_ROWS), row)

    def read(tx: Tx, **parameters: Any) -> Iterator[Numbered]:
        after = 0
        while found := tx.all(page, after=after, **parameters):
            yield from found
            after = found[-1].id

    return read


def _book(source: str, view: Select[*tuple[Any, ...]], row: type[tuple[Any, ...]]) -> Query[tuple[Any, ...]]:
    """A stretch of a book's entries, with the source's columns in order."""
    ids = ledger_entries.c.id
    stretch = select(ledger_entries).where(ids > bindparam("after"), ids <= bindparam("until"))
    # Without a limit SQLite merges this into the view, and reads the whole book by its index.
    rows = ClauseAdapter(stretch.limit(PAGE_POSITIONS).subquery()).traverse(view)
    columns, kinds = rows.selected_columns, BUILT_IN[source].columns
    cells = (columns[f"{name}_nanos" if kind == "decimal" else name] for name, kind in kinds.items())
    return Query(rows.with_only_columns(columns.entry_id, *cells).order_by(columns.entry_id), row)


_BOOKS = {
    "spend": _book("spend", views.SPEND, _SpendEntry),
    "labour": _book("labour", views.LABOUR, _LabourEntry),
}
_events = _paged(select(events).where(events.c.kind == bindparam("kind")), EventRow)
_stored_tasks = _paged(select(tasks), TaskRow)
_PROMISES = Query(views.PROMISES.order_by("task_id"), _Promise)
_FIRST_EVENT = Query(select(func.min(events.c.id)), int)
_LAST_EVENT = Query(select(func.max(events.c.id)).where(events.c.kind == bindparam("kind")), int)
_HELD = Query(
    select(leases.c.id).where(leases.c.expires_at > bindparam("now"), leases.c.ticket.is_(None)), int
)
_LAPSED_LEASES = Query(select(func.count()).where(leases.c.expires_at <= bindparam("now")), int)
_LAPSED_CLAIMS = Query(select(func.count()).where(tasks.c.claim_expires_at <= bindparam("now")), int)


def _dollars(nanos: int) -> Decimal:
    return Decimal(format_usd(to_usd(nanos)))


def _seconds(micros: int | None) -> Decimal | None:
    return None if micros is None else Decimal(micros).scaleb(-6)


def _whose(row: _Promise) -> tuple[Any, ...]:
    return row.agent, row.identity, row.owner, row.project, row.task_id


def _name(identity: str) -> str | None:
    return identity.partition("@")[0] if "@" in identity else None


def _promises(tx: Tx) -> Rows:
    for row in tx.all(_PROMISES):
        yield (
            *map(_dollars, (row.usd_nanos, row.held_usd_nanos, row.estimate_usd_nanos)),
            *_whose(row),
            row.state,
        )


def _tasks(tx: Tx) -> Rows:
    places: dict[str | None, tuple[str | None, str | None]] = {
        channel.id: (None, None) if channel.team else (channel.id, channel.name)
        for channel in all_channels(tx)
    }
    for stored in _stored_tasks(tx):
        task = as_of_now(tx, stored)
        times = to_datetime(task.created_at), task.ended_at and to_datetime(task.ended_at)
        people = task.assignee, None if task.state in ("waiting", "ready") else task.taken_by, task.creator
        place = places.get(task.channel, (task.channel, None))
        yield (
            task.id,
            *times,
            _dollars(task.estimate_nanos),
            task.title,
            task.state,
            task.project,
            *people,
            *place,
        )


def _leases(tx: Tx) -> Rows:
    endings: dict[int, tuple[str, int | None]] = dict.fromkeys(tx.all(_HELD, now=tx.now), ("held", None))
    for kind in LEASE_ENDINGS:
        for event in _events(tx, kind=kind):
            data = json.loads(event.data)
            endings[data["lease_id"]] = kind.removeprefix("lease."), data["lasted"]
    for event in _events(tx, kind="lease.granted"):
        data = json.loads(event.data)
        state, lasted = endings.get(data["lease_id"], ("expired", None))
        what = event.subject, event.actor, _name(event.actor), data["mode"], state
        yield (
            data["lease_id"],
            to_datetime(event.at),
            *what,
            _seconds(data.get("waited", 0)),
            _seconds(lasted),
        )


def _transitions(tx: Tx) -> Rows:
    for event in _events(tx, kind="agent.state"):
        data = json.loads(event.data)
        if data["state"] != data["previous"]:
            change = data["state"], data["previous"], data["reason"], _seconds(data["lasted"])
            yield to_datetime(event.at), event.subject, _name(event.subject), *change


def _logged(tx: Tx, *kinds: str) -> Hashable:
    return tx.first(_FIRST_EVENT), *(tx.first(_LAST_EVENT, kind=kind) for kind in kinds)


_SOURCES: dict[str, tuple[Callable[[Tx], Rows], Callable[[Tx], Hashable]]] = {
    "promises": (_promises, lambda tx: (tx.counter("ledger_entry"), tx.counter("serial"))),
    "tasks": (
        _tasks,
        lambda tx: (tx.counter("serial"), tx.one(_LAPSED_CLAIMS, now=tx.now), *all_channels(tx)),
    ),
    "leases": (
        _leases,
        lambda tx: (_logged(tx, "lease.granted", *LEASE_ENDINGS), tx.one(_LAPSED_LEASES, now=tx.now)),
    ),
    "transitions": (_transitions, lambda tx: _logged(tx, "agent.state")),
}
"""Each source's rows, and something cheap that is different whenever they may be."""


class Records:
    def __init__(self, database: Database, config: Config) -> None:
        self._database, self._config = database, config

    def rows(self, source: str, now: int) -> Rows:
        with self._snapshot(now) as tx:
            yield from _SOURCES[source][0](tx)

    def version(self, source: str, now: int) -> Hashable:
        with self._snapshot(now) as tx:
            return _SOURCES[source][1](tx)

    @contextmanager
    def entries(self, source: str, now: int) -> Iterator[Entries]:
        with self._snapshot(now) as tx:
            yield Entries(
                tx.counter("ledger_entry"),
                lambda after, until: tx.all(_BOOKS[source], after=after, until=until),
            )

    @contextmanager
    def _snapshot(self, now: int) -> Iterator[Tx]:
        database = self._database
        try:
            with closing(database.connect(writable=False)) as connection:
                cursor = connection.cursor()
                _, counters = database.begin(cursor, writable=False, known=None)
                now = max(now, counters.get("now", 0))
                yield Tx(
                    Batch(
                        cursor,
                        database.dialect,
                        self._config,
                        Services(),
                        now,
                        counters,
                        False,
                        database.is_outage,
                    ),
                    SYSTEM,
                )
        except database.failures:
            raise Unavailable("The database is not available. Try again.") from None
