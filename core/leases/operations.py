"""The lease operations."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

from sqlalchemy import bindparam, delete, func, or_, select

from towline.core.base.caller import OPERATORS, TEAM
from towline.core.base.clock import to_micros
from towline.core.base.errors import Conflict, Forbidden, Invalid
from towline.core.base.models import Nothing
from towline.core.conversation.inbox.delivery import notify
from towline.core.leases import priority, queue, settled
from towline.core.leases.conflicts import is_lease, is_live, is_waiter
from towline.core.leases.ending import callers, deletion, ended, held
from towline.core.leases.granting import decide, extend, look_around
from towline.core.leases.models import (
    Acquire,
    BreakLease,
    Broken,
    CheckLease,
    Granted,
    LeaseHeld,
    Leases,
    LeaseValidity,
    ListLeases,
    NotHeld,
    Priorities,
    Released,
    ReleaseLease,
    RenewLease,
    SetPriority,
)
from towline.core.leases.nearby import Nearby, anchor_of
from towline.core.leases.resources import Comparer, fold, normalise
from towline.core.leases.rows import LeaseRow
from towline.core.leases.tables import leases
from towline.core.leases.wording import held_by, lease_info, waiter_info, what
from towline.core.registry import read, write
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx

LIST_ALLOWANCES = 20
"""A list holds up no other call, so it may compare this many times as much as a decision."""


def _is_this(parameters: dict[str, Any], row: LeaseRow) -> bool:
    return bool(row.id == parameters["lease_id"])


_c = leases.c
_this = _c.id == bindparam("lease_id")
_LEASE = Query(select(leases).where(_this, _c.position == 0, *held), LeaseRow, depends_on=_is_this)
_ROWS = Query(select(leases).where(_this, *held).order_by(_c.position), LeaseRow, depends_on=_is_this)
_NAMING = Query(select(leases).where(one_of(_c.anchor, "anchors"), *held), LeaseRow)
_REMOVE = Sql(delete(leases).where(_this, *held))
_TAKE_AWAY = deletion(_this, *held)

_listed = (is_live, or_(bindparam("holder") == "", callers))
_LISTED_NEAR = Nearby(*_listed)
_LEASES = Query(
    select(leases)
    .where(is_lease, *_listed)
    .order_by(_c.anchor, _c.id)
    .limit(bindparam("limit"))
    .offset(bindparam("offset")),
    LeaseRow,
)
_COUNT = Query(select(func.count()).select_from(leases).where(is_lease, *_listed), int)
# A glob's anchor is only its start.
_has_part = [name.like(bindparam("pattern"), escape="!") for name in (_c.anchor, func.lower(_c.resource))]
_CONTAINING = Query(select(leases).where(or_(*_has_part), *_listed), LeaseRow)
_WAITERS = Query(select(leases).where(is_waiter, *_listed), LeaseRow)


def _lease(tx: Tx, args: Granted | RenewLease | CheckLease) -> LeaseRow | None:
    return tx.first(_LEASE, lease_id=args.lease_id, now=tx.now)


def _rows_to_release(tx: Tx, args: ReleaseLease) -> list[LeaseRow]:
    return [] if args.lease_id is None else tx.all(_ROWS, lease_id=args.lease_id, now=tx.now)


def _still_granted(tx: Tx, answer: Granted) -> bool:
    lease = _lease(tx, answer)
    return lease is not None and lease.expires_at >= to_micros(answer.expires_at)


def _gone(lease_id: int) -> str:
    return f"Lease {lease_id} is not in force: it has expired, or was released or broken."


def _anothers(tx: Tx, lease: LeaseRow) -> Forbidden:
    return Forbidden(
        f"{held_by(tx, lease)} It is not yours; only an operator can break it.", code="not_holder"
    )


@write(
    "leases.acquire",
    TEAM,
    needs_identity=True,
    tool="acquireLease",
    recheck=_still_granted,
    abandon=queue.abandon,
    first_read=look_around,
)
def acquire(tx: Tx, args: Acquire) -> Granted | LeaseHeld:
    """Reserve a name, path or glob so that nobody else uses it meanwhile, or learn who has it and until when.

    Asking again for what you hold renews it. With `wait_seconds` you queue for it. Release it when done.
    """
    return decide(tx, args)


@write(
    "leases.renew", TEAM, needs_identity=True, tool="renewLease", recheck=_still_granted, first_read=_lease
)
def renew(tx: Tx, args: RenewLease) -> Granted:
    """Extend a lease of yours. If it has ended, this fails with `lease_lost`: stop using the resource."""
    lease = _lease(tx, args)
    if lease is None:
        raise Conflict(f"{_gone(args.lease_id)} Acquire it again.", code="lease_lost")
    if lease.holder != tx.caller.id:
        raise _anothers(tx, lease)
    return extend(tx, lease, args.ttl_seconds)


@write("leases.release", TEAM, needs_identity=True, tool="releaseLease", first_read=_rows_to_release)
def release(tx: Tx, args: ReleaseLease) -> Released | NotHeld:
    """Give up a lease of yours, by its id or by its resource. Releasing it twice is harmless."""
    if args.lease_id is None:
        return _release_resource(tx, args)
    if not (rows := _rows_to_release(tx, args)):
        return NotHeld(message=_gone(args.lease_id))
    if rows[0].holder != tx.caller.id:
        raise _anothers(tx, rows[0])
    tx.send(_REMOVE, rows, lease_id=args.lease_id, now=tx.now)
    return Released(resources=ended(tx, "lease.released", rows))


def _release_resource(tx: Tx, args: ReleaseLease) -> Released | NotHeld:
    resource = normalise(args.resource or "")
    anchors = [anchor_of(resource, files) for files in (False, True)]
    near = tx.all(_NAMING, anchors=anchors, now=tx.now)
    naming = [row for row in near if fold(row.resource) == fold(resource)]
    mine = [
        row.id for row in naming if row.holder == tx.caller.id and (args.any_owner or row.owner == args.owner)
    ]
    if naming and not mine:
        raise _anothers(tx, naming[0])
    rows = [row for each in mine for row in tx.all(_TAKE_AWAY, lease_id=each, now=tx.now)]
    if not rows:
        return NotHeld(message=f"You hold no lease that names `{resource}`.")
    return Released(resources=ended(tx, "lease.released", rows))


@write("leases.break", OPERATORS)
def break_lease(tx: Tx, args: BreakLease) -> Broken | NotHeld:
    """Take a lease away. It is logged, and its holder is told. A lease granted since has another id."""
    rows = tx.all(_TAKE_AWAY, lease_id=args.lease_id, now=tx.now)
    if not rows:
        return NotHeld(message=_gone(args.lease_id))
    lease = rows[0]
    resources = ended(tx, "lease.broken", rows, holder=lease.holder, reason=args.reason)
    if lease.holder != tx.caller.id:
        why = f" ({args.reason})" if args.reason else ""
        text = f"{tx.caller.label} broke your lease {lease.id} on {what(rows)}{why}. Stop using it."
        notify(tx, lease.holder, text)
    return Broken(holder=lease.holder, label=lease.label, resources=resources)


@read("leases.check", TEAM)
def check(tx: Tx, args: CheckLease) -> LeaseValidity:
    """Whether a lease is in force under this fencing token. A resource's guard asks before it acts."""
    lease = _lease(tx, args)
    return LeaseValidity(valid=lease is not None and lease.id == args.fencing_token)


@read("leases.list", TEAM, slow=True, tool="listLeases")
def list_leases(tx: Tx, args: ListLeases) -> Leases:
    """List the leases in force and who is waiting, everywhere or where they overlap one resource."""
    chosen = {"now": tx.now, "holder": args.holder or ""}
    if args.resource is None and args.search is None:
        page = tx.all(_LEASES, limit=args.limit, offset=args.offset, **chosen)
        total = tx.one(_COUNT, **chosen) if args.holder else settled.count_in_force(tx)
        waiters = tx.all(_WAITERS, **chosen)
    else:
        rows = (
            _search(tx, args.search, chosen) if args.search else _overlapping(tx, args.resource or "", chosen)
        )
        found = sorted((row for row in rows if not row.ticket), key=lambda row: (row.anchor, row.id))
        page, total = found[args.offset :][: args.limit], len(found)
        waiters = [row for row in rows if row.ticket]
    waiters.sort(key=lambda row: (row.turn, row.id, row.resource))
    return Leases(
        leases=[lease_info(row) for row in page],
        total=total,
        waiters=[waiter_info(row) for row in waiters[: args.limit]],
        total_waiters=len(waiters),
    )


def _overlapping(tx: Tx, name: str, chosen: dict[str, object]) -> list[LeaseRow]:
    resource, overlap = normalise(name), Comparer(LIST_ALLOWANCES).overlap
    rows = _LISTED_NEAR(tx, resource, False, most=2**62, **chosen)
    return [row for row in rows if overlap(resource, False, row.resource, row.files)]


def _search(tx: Tx, text: str, chosen: dict[str, object]) -> list[LeaseRow]:
    part = re.sub("[!%_]", r"!\g<0>", fold(unicodedata.normalize("NFC", text.strip())))
    rows = tx.all(_CONTAINING, pattern=f"%{part}%", **chosen)
    # Part of a name, such as `.`, need not be a name itself.
    with suppress(Invalid):
        rows += _overlapping(tx, text, chosen)
    return list(dict.fromkeys(rows))


@write("leases.set_priority", OPERATORS)
def set_priority(tx: Tx, args: SetPriority) -> Priorities:
    """Set the priority of an agent name, in place of the config's. It applies to waits that start later."""
    priority.choose(tx, args.name, args.priority)
    return Priorities(priorities=priority.in_force(tx))


@read("leases.priorities", TEAM)
def priorities(tx: Tx, args: Nothing) -> Priorities:
    """List the priorities in force, from the config and from operators."""
    return Priorities(priorities=priority.in_force(tx))
