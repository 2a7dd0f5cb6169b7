"""Following the event log from a cursor, and its retention."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import bindparam, delete, func, select

from towline.core.base.caller import TEAM, Role
from towline.core.base.clock import DAY, to_datetime
from towline.core.base.models import MAX_LIST_ITEMS, Id, Name, Output, Waitable
from towline.core.registry import periodic, read
from towline.core.store.config import LimitsConfig
from towline.core.store.rows import EventRow
from towline.core.store.sql import Query, Sql
from towline.core.store.tables import events
from towline.core.store.transaction import SWEEP_ROWS, Tx

OPEN_TO_ALL = ("agent.", "lease.", "task.", "budget.")
"""The kinds that agents and members may follow. Operators see the whole log."""

MAX_SCANNED = 5_000

_AFTER = Query(
    select(events).where(events.c.id > bindparam("cursor")).order_by(events.c.id).limit(bindparam("most")),
    EventRow,
)
_LAST = Query(select(func.max(events.c.id)), int)
_FORGET = Sql(
    delete(events).where(
        events.c.id.in_(select(events.c.id).where(events.c.id < bindparam("before")).limit(SWEEP_ROWS))
    )
)


class Follow(Waitable):
    cursor: Id | None = None
    """The last answer's cursor. 0 starts at the oldest event kept; without one, it starts now."""
    kinds: list[Name] = Field(default=[], max_length=100)
    """Only kinds that begin with one of these, such as `agent.state` or `lease.`."""
    limit: int = Field(default=100, ge=1, le=MAX_LIST_ITEMS)


class Event(Output):
    id: int
    at: datetime
    kind: str
    actor: str
    subject: str
    data: dict[str, Any]


class Events(Output):
    events: list[Event]
    cursor: int
    """Pass this back to continue. No event is missed or repeated, across restarts too."""


def visible(tx: Tx, kind: str) -> bool:
    return tx.caller.role in (Role.OPERATOR, Role.SYSTEM) or kind.startswith(OPEN_TO_ALL)


def to_event(row: EventRow) -> Event:
    return Event(**row._asdict() | {"at": to_datetime(row.at), "data": json.loads(row.data)})


def _after(tx: Tx, cursor: int, page: int) -> Iterator[EventRow]:
    """Up to `MAX_SCANNED` events, in pages that grow only for as long as more are wanted."""
    left = MAX_SCANNED
    while page := min(page, left):
        rows = tx.all(_AFTER, cursor=cursor, most=page)
        yield from rows
        if len(rows) < page:
            return
        cursor, left, page = rows[-1].id, left - page, page * 4


@read("events.list", TEAM, slow=True)
def follow(tx: Tx, args: Follow) -> Events:
    """Read the log of changes from a cursor, oldest first. With `wait_seconds`, wait for the next one."""
    cursor = (tx.first(_LAST) or 0) if args.cursor is None else args.cursor
    kinds, found = tuple(args.kinds) or ("",), list[Event]()
    scanned = 0
    for row in _after(tx, cursor, args.limit):
        cursor, scanned = row.id, scanned + 1
        if row.kind.startswith(kinds) and visible(tx, row.kind):
            found.append(to_event(row))
            if len(found) == args.limit:
                break
    if not found and scanned < MAX_SCANNED:
        # The next run goes on from here, so a long wait never reads an event twice.
        args.cursor = cursor
        tx.wait_for("events")
    return Events(events=found, cursor=cursor)


@periodic(every_seconds=60)
def forget_old_events(tx: Tx) -> None:
    tx.sweep(_FORGET, before=tx.trusted_now - tx.config[LimitsConfig].retention.events_days * DAY)
