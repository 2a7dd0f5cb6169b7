"""Reads the built-in sources from Towline's database, on the engine process's own connections."""

import json
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import Any

from sqlalchemy import Select, bindparam, func, select, tuple_

from towline.core.caller import SYSTEM
from towline.core.clock import to_datetime
from towline.core.config import Config
from towline.core.errors import Unavailable
from towline.core.events.tables import events
from towline.core.leases.tables import leases
from towline.core.ledger.books import views
from towline.core.models import format_usd, to_usd
from towline.core.store.database import Database
from towline.core.store.sql import Sql
from towline.core.store.transaction import Batch, Row, Tx
from towline.core.tasks.lifecycle import as_of_now
from towline.core.tasks.tables import tasks
from towline.core.threads.channels import all_channels

Rows = Iterator[tuple[Any, ...]]

PAGE_ROWS = 10_000
LEASE_ENDINGS = ("lease.released", "lease.expired", "lease.broken")


class _Paged:
    """Reads in the order of an index, a page at a time, so that no table is ever in memory whole."""

    def __init__(self, rows: Select[*tuple[Any, ...]], *keys: str) -> None:
        columns = [rows.selected_columns[key] for key in keys]
        after = tuple_(*columns) > tuple_(*(bindparam(f"after_{key}") for key in keys))
        self._keys, self._page = keys, Sql(rows.where(after).order_by(*columns).limit(PAGE_ROWS))

    def __call__(self, tx: Tx, **parameters: Any) -> Iterator[Row]:
        after = {f"after_{key}": -(2**63) for key in self._keys}
        while rows := tx.all(self._page, **after, **parameters):
            yield from rows
            after = {f"after_{key}": getattr(rows[-1], key) for key in self._keys}


_spend_entries = _Paged(views.SPEND, "at", "entry_id")
_labour_entries = _Paged(views.LABOUR, "at", "entry_id")
_events = _Paged(select(events).where(events.c.kind == bindparam("kind")), "id")
_stored_tasks = _Paged(select(tasks), "id")
_PROMISES = Sql(views.PROMISES.order_by("task_id"))
_FIRST_EVENT = Sql(select(func.min(events.c.id)))
_LAST_EVENT = Sql(select(func.max(events.c.id)).where(events.c.kind == bindparam("kind")))
_HELD = Sql(select(leases.c.id).where(leases.c.expires_at > bindparam("now"), leases.c.ticket.is_(None)))
_LAPSED_LEASES = Sql(select(func.count()).where(leases.c.expires_at <= bindparam("now")))
_LAPSED_CLAIMS = Sql(select(func.count()).where(tasks.c.claim_expires_at <= bindparam("now")))


def _dollars(nanos: int) -> Decimal:
    return Decimal(format_usd(to_usd(nanos)))


def _seconds(micros: int | None) -> Decimal | None:
    return None if micros is None else Decimal(micros).scaleb(-6)


def _whose(row: Row) -> tuple[Any, ...]:
    return row.agent, row.identity, row.owner, row.project, row.task_id


def _name(identity: str) -> str | None:
    return identity.partition("@")[0] if "@" in identity else None


def _spend(tx: Tx) -> Rows:
    for row in _spend_entries(tx):
        what = row.kind, row.provider, row.model, row.input_tokens, row.output_tokens
        flags = bool(row.notional), bool(row.estimated)
        yield to_datetime(row.at), _dollars(row.usd_nanos), *_whose(row), *what, *flags


def _labour(tx: Tx) -> Rows:
    for row in _labour_entries(tx):
        yield to_datetime(row.at), _dollars(row.units_nanos), *_whose(row)


def _promises(tx: Tx) -> Rows:
    for row in tx.all(_PROMISES):
        yield (
            *map(_dollars, (row.usd_nanos, row.held_usd_nanos, row.estimate_usd_nanos)),
            *_whose(row),
            row.state,
        )


def _tasks(tx: Tx) -> Rows:
    places = {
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
    endings: dict[int, tuple[str, int | None]] = {row.id: ("held", None) for row in tx.all(_HELD, now=tx.now)}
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
    return tx.value(_FIRST_EVENT), *(tx.value(_LAST_EVENT, kind=kind) for kind in kinds)


_SOURCES: dict[str, tuple[Callable[[Tx], Rows], Callable[[Tx], Hashable]]] = {
    "spend": (_spend, lambda tx: tx.counter("ledger_entry")),
    "labour": (_labour, lambda tx: tx.counter("ledger_entry")),
    "promises": (_promises, lambda tx: (tx.counter("ledger_entry"), tx.counter("serial"))),
    "tasks": (
        _tasks,
        lambda tx: (tx.counter("serial"), tx.value(_LAPSED_CLAIMS, now=tx.now), *all_channels(tx)),
    ),
    "leases": (
        _leases,
        lambda tx: (_logged(tx, "lease.granted", *LEASE_ENDINGS), tx.value(_LAPSED_LEASES, now=tx.now)),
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
    def _snapshot(self, now: int) -> Iterator[Tx]:
        database = self._database
        try:
            with closing(database.connect(writable=False)) as connection:
                cursor = connection.cursor()
                _, counters = database.begin(cursor, writable=False, known=None)
                now = max(now, counters.get("now", 0))
                yield Tx(Batch(cursor, database.dialect, self._config, now, counters, writable=False), SYSTEM)
        except database.failures:
            raise Unavailable("The database is not available. Try again.") from None
