"""A waiter's place: keeping it alive, giving it up, and asking holders to yield."""

from sqlalchemy import bindparam, delete, select, update

from towline.core.base.clock import SECOND
from towline.core.conversation.inbox.delivery import notify, withdraw
from towline.core.leases.conflicts import is_waiter
from towline.core.leases.priority import priority_of
from towline.core.leases.rows import LeaseRow
from towline.core.leases.tables import leases, yield_requests
from towline.core.leases.wording import MAX_SHOWN
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

MAX_QUEUE = 500
PLACE_LASTS = 15 * SECOND
"""A place left behind by a killed server holds others back for at most this long."""
CONFIRM_EVERY = 7 * SECOND
GRACE = 2 * SECOND

_c = leases.c
_PLACE = Query(
    select(leases).where(
        _c.holder == bindparam("holder"), _c.ticket == bindparam("ticket"), _c.position == 0
    ),
    LeaseRow,
)
_PLACES = Query(select(leases).where(is_waiter, _c.position == 0), LeaseRow)
_CONFIRM = Sql(update(leases).where(_c.id == bindparam("waiter_id")).values(expires_at=bindparam("until")))
_REPRIEVE = Sql(
    update(leases)
    .where(is_waiter, _c.expires_at > bindparam("alive_at"), _c.expires_at <= bindparam("now"))
    .values(expires_at=bindparam("until"))
)
_LEAVE = Sql(delete(leases).where(_c.id == bindparam("waiter_id")))

_asked_by = yield_requests.c.waiter_id == bindparam("waiter_id")
_ASK = upsert(yield_requests)
_ASKED = Query(select(yield_requests.c.lease_id).where(_asked_by), int)
_UNASK = Sql(delete(yield_requests).where(_asked_by, yield_requests.c.lease_id == bindparam("lease_id")))


def topic(row_id: int) -> str:
    """Woken when a lease or a waiter goes, or its end is brought forward."""
    return f"lease:{row_id}"


def place_of(tx: Tx, ticket: str) -> LeaseRow | None:
    return tx.first(_PLACE, holder=tx.caller.id, ticket=ticket)


def reprieve_peers(tx: Tx, lapsed: LeaseRow) -> None:
    """A live waiter's place has lapsed, so the clock jumped or the database was away.

    The others' places lapsed for the same reason: give them a moment to return, so that the order holds.
    """
    tx.send(_REPRIEVE, alive_at=lapsed.expires_at - PLACE_LASTS, now=tx.now, until=tx.now + GRACE)


def confirm(tx: Tx, place: LeaseRow) -> int:
    """Keep a place from lapsing, writing only now and then. Return when to do so again."""
    due = place.expires_at - PLACE_LASTS + CONFIRM_EVERY
    if due > tx.now:
        return due
    tx.send(_CONFIRM, waiter_id=place.id, until=tx.now + PLACE_LASTS)
    return tx.now + CONFIRM_EVERY


def leave(tx: Tx, place: LeaseRow) -> None:
    tx.send(_LEAVE, waiter_id=place.id)
    ask_to_yield(tx, place, [])
    tx.wake(topic(place.id))


def give_up(tx: Tx, place: LeaseRow) -> None:
    leave(tx, place)
    tx.emit("lease.abandoned", place.resource, holder=place.holder, waited=tx.now - place.since)


def abandon(tx: Tx, ticket: str) -> None:
    if place := place_of(tx, ticket):
        give_up(tx, place)


def abandon_all(tx: Tx) -> None:
    for place in tx.all(_PLACES):
        give_up(tx, place)


def ask_to_yield(tx: Tx, place: LeaseRow, holders: list[LeaseRow]) -> set[int]:
    """Ask those of lower priority, once each, and withdraw the request from any no longer in the way.

    Return the leases whose holders stand asked.
    """
    in_the_way = {row.id: row for row in holders}
    asked = set(tx.all(_ASKED, waiter_id=place.id))
    for lease_id in asked - in_the_way.keys():
        tx.send(_UNASK, waiter_id=place.id, lease_id=lease_id)
        withdraw(tx, f"yield:{place.id}:{lease_id}")
    for lease in list(in_the_way.values())[:MAX_SHOWN]:
        if lease.id not in asked and priority_of(tx, lease.holder) < priority_of(tx, place.holder):
            tx.send(_ASK, waiter_id=place.id, lease_id=lease.id)
            # The waiter's reason and owner are left out: it may have no right to instruct this holder.
            text = (
                f"{place.label} has a higher priority and is waiting for `{lease.resource}`, which you hold "
                f"(lease {lease.id}). Please yield: release it as soon as you safely can."
            )
            notify(tx, lease.holder, text, key=f"yield:{place.id}:{lease.id}")
            asked.add(lease.id)
    return asked & in_the_way.keys()
