"""How leases end: released, broken or expired."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from sqlalchemy import ColumnElement, bindparam, delete, or_, select, update

from towline.core.base.clock import MINUTE
from towline.core.conversation.inbox.delivery import notify
from towline.core.leases import queue, settled
from towline.core.leases.conflicts import is_lease, is_live, is_waiter
from towline.core.leases.rows import LeaseRow
from towline.core.leases.tables import leases
from towline.core.leases.wording import what
from towline.core.registry import periodic
from towline.core.store.schema import flag
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx

MAX_TIDIED_AT_ONCE = 500
LAPSED_PLACE_KEPT = MINUTE
"""Its waiter may only have been cut off from the database, and gets its turn back if it returns."""

_c = leases.c
held = (is_lease, is_live)
callers = _c.holder == bindparam("holder")


def deletion(*conditions: ColumnElement[bool]) -> Query[LeaseRow]:
    return Query(delete(leases).where(*conditions).returning(leases), LeaseRow)


_automatic = (
    callers,
    flag(_c.automatic),
    *held,
    or_(bindparam("owner") == "", _c.owner == bindparam("owner")),
)
_kept = one_of(_c.resource, "kept")
_RELEASE_AUTOMATIC = deletion(*_automatic, ~_kept.self_group())
_KEEP_AUTOMATIC = Sql(
    update(leases)
    .where(*_automatic, _kept)
    .values(owner=bindparam("heir"), expires_at=bindparam("now") + _c.ttl)
)
_RENEW_AUTOMATIC = Sql(
    update(leases)
    .where(*_automatic, _c.expires_at - _c.ttl * 9 // 10 < bindparam("now"))
    .values(expires_at=bindparam("now") + _c.ttl)
)
_DUE = Query(
    select(leases)
    .where(_c.expires_at <= bindparam("now"), _c.position == 0)
    .where(~(is_waiter & (_c.expires_at > bindparam("lapsed_before"))))
    .order_by(_c.expires_at)
    .limit(MAX_TIDIED_AT_ONCE),
    LeaseRow,
)
_REMOVE = deletion(_c.id == bindparam("lease_id"))


def ended(tx: Tx, kind: str, rows: list[LeaseRow], **details: object) -> list[str]:
    """Log the end of each lease among deleted rows, wake who watched it, and return their resources."""
    rows.sort()
    settled.note_ended(tx, rows)
    for lease_id, group in groupby(rows, attrgetter("id")):
        row = next(group)
        lasted = min(tx.now, row.expires_at) - row.since
        tx.emit(kind, row.resource, lease_id=lease_id, lasted=lasted, **details)
        tx.wake(queue.topic(lease_id))
    return [row.resource for row in rows]


def renew_automatic(tx: Tx, owner: str | None = None) -> None:
    """Give the caller's automatic leases, or one owner's, their TTL again, once a tenth of it has gone."""
    tx.send(_RENEW_AUTOMATIC, holder=tx.caller.id, owner=owner or "", now=tx.now)


def release_automatic(tx: Tx, owner: str | None = None, *, kept: Sequence[str] = ()) -> list[str]:
    """Release all the caller's automatic leases, or one owner's, but for those on the `kept` resources."""
    rows = tx.all(_RELEASE_AUTOMATIC, holder=tx.caller.id, owner=owner or "", kept=list(kept), now=tx.now)
    return ended(tx, "lease.released", rows)


def keep_automatic(tx: Tx, owner: str, kept: Sequence[str], heir: str) -> None:
    """Renew an owner's automatic leases on some resources, and pass them to an owner that outlasts it."""
    tx.send(_KEEP_AUTOMATIC, holder=tx.caller.id, owner=owner, kept=list(kept), heir=heir, now=tx.now)


@periodic(every_seconds=2)
def tidy_expired(tx: Tx) -> None:
    for row in tx.all(_DUE, now=tx.now, lapsed_before=tx.now - LAPSED_PLACE_KEPT):
        if row.ticket:
            queue.give_up(tx, row)
            continue
        rows = tx.all(_REMOVE, lease_id=row.id)
        ended(tx, "lease.expired", rows, holder=row.holder)
        if not row.automatic:
            text = f"Your lease {row.id} on {what(rows)} has expired. Acquire it again if you still need it."
            notify(tx, row.holder, text)
