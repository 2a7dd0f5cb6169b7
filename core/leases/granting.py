"""Deciding a request: grant it, renew what is already held, queue it or refuse it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import bindparam, insert, select, update

from towline.core.base.clock import MINUTE, SECOND, to_datetime
from towline.core.base.errors import RateLimited
from towline.core.leases import queue
from towline.core.leases.config import LeasesConfig
from towline.core.leases.conflicts import Checkout, ConflictFinder, Holder, Request, is_lease, place_in_queue
from towline.core.leases.models import Acquire, Granted, LeaseHeld, LeaseInfo
from towline.core.leases.nearby import anchor_to_store
from towline.core.leases.priority import turn_of_newcomer
from towline.core.leases.resources import Comparer, fold, is_file, normalise
from towline.core.leases.rows import LeaseRow
from towline.core.leases.tables import leases
from towline.core.leases.wording import lease_info, refusal
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

AUTOMATIC_TTL = 2 * MINUTE
PERSON_TTL = 30 * MINUTE
STEPS_PER_LEASE = 2_000
STEPS_PER_CHAR = 20
"""Deciding a resource by itself takes as long as this many steps of a comparison."""

_c = leases.c
_ADD = Sql(insert(leases))
_EXTEND = Sql(
    update(leases)
    .where(_c.id == bindparam("lease_id"), is_lease)
    .values(ttl=bindparam("ttl"), expires_at=bindparam("until"), reason=bindparam("reason"))
)
_RESOURCES = Query(select(_c.resource).where(_c.id == bindparam("lease_id")), str)


def _request(
    tx: Tx, args: Acquire, resources: Sequence[str] = (), checkout: Checkout | None = None
) -> Request:
    names = _distinct(resources or args.resources or [args.resource or ""], args.files)
    requester = Holder(tx.caller.id, args.owner)
    return Request(requester, tuple(sorted(names)), args.files, args.mode, args.automatic, checkout=checkout)


def _distinct(resources: Sequence[str], files: bool) -> list[str]:
    if len(resources) == 1:
        return [normalise(resources[0], files)]
    names = [normalise(name, files) for name in resources]
    return list({fold(name): name for name in names}.values())


def look_around(tx: Tx, args: Acquire) -> None:
    """The read that `decide` begins with, for a request of one resource."""
    if args.resource:
        ConflictFinder(tx).around(_request(tx, args))


def in_the_way(tx: Tx, args: Acquire, resources: Sequence[str], checkout: Checkout | None) -> list[LeaseInfo]:
    """Leases for which the request, or one like it for `resources`, would be refused. It only reads."""
    request = _request(tx, args, resources, checkout)
    holders = ConflictFinder(tx, _one_allowance(request)).holders(request)
    return list(map(lease_info, dict.fromkeys(holders)))


def holders_of_files(tx: Tx, files: list[str], checkout: Checkout | None) -> Iterator[tuple[str, LeaseInfo]]:
    """Each file that another's lease would keep the caller from editing, with one such lease."""
    request = _request(tx, Acquire(resource=files[0], files=True, automatic=True), files, checkout)
    finder = ConflictFinder(tx)
    finder.expect_each_file(request)
    for file in request.resources:
        holders = finder.holders(replace(request, resources=(file,)))
        if others := [row for row in holders if row.holder != tx.caller.id]:
            yield file, lease_info(others[0])


def decide_each(
    tx: Tx, args: Acquire, resources: Sequence[str], checkout: Checkout | None
) -> Iterator[tuple[Acquire, Granted | LeaseHeld]]:
    """Ask for a lease like `args` on each resource, without waiting. For files it all takes one read."""
    if list(resources) == [args.resource]:
        yield args, decide(tx, args, checkout=checkout)
        return
    resources = _distinct(resources, args.files)
    request = _request(tx, args, resources, checkout)
    comparer, finder = _one_allowance(request), None
    if args.files and len(request.resources) > 1:
        finder = ConflictFinder(tx, comparer)
        finder.expect_each_file(request)
    for resource in resources:
        one = args.model_copy(update={"resource": resource, "resources": None})
        yield one, decide(tx, one, finder or ConflictFinder(tx, comparer), checkout)


def _one_allowance(request: Request) -> Comparer:
    """For all of a hook's resources, which may be more than a request for one lease can name."""
    comparer = Comparer()
    if not request.files:
        comparer.spend(sum(STEPS_PER_LEASE + STEPS_PER_CHAR * len(each) for each in request.resources))
    return comparer


def decide(
    tx: Tx, args: Acquire, finder: ConflictFinder | None = None, checkout: Checkout | None = None
) -> Granted | LeaseHeld:
    request, finder = _request(tx, args, checkout=checkout), finder or ConflictFinder(tx)
    requester = request.requester
    if not finder.around(request):
        return _grant(tx, args, request, None)

    place = queue.place_of(tx, tx.wait.ticket) if tx.wait else None
    if place and place.expires_at <= tx.now:
        queue.reprieve_peers(tx, place)
        finder = ConflictFinder(tx)
    if held := _already_held(request, finder.around(request)):
        if place:
            queue.leave(tx, place)
        return extend(tx, held, args.ttl_seconds, args.reason)

    request.place = place_in_queue(place) if place else (turn_of_newcomer(tx), 2**62)
    holders, ahead = finder.holders(request), finder.ahead(request)
    if not holders and not ahead:
        # The holder's other waits may now pass those who want this lease, or be deadlocked with them.
        tx.wake(requester.topic)
        return _grant(tx, args, request, place)
    if not tx.may_wait:
        if place:
            queue.give_up(tx, place)
        return refusal(tx, holders, ahead)

    if place is None:
        if len({row.id for row in finder.around(request) if row.ticket}) >= queue.MAX_QUEUE:
            raise RateLimited(f"The queue is at its limit of {queue.MAX_QUEUE} waiters. Try again later.")
        place = _join(tx, args, request, (holders or ahead)[0])
        if cycle := ConflictFinder(tx).cycle(request, joining=True):
            queue.leave(tx, place)
            return refusal(tx, holders, ahead, cycle)
        tx.emit("lease.queued", place.resource, mode=place.mode)
    elif cycle := finder.cycle(request, joining=False):
        queue.give_up(tx, place)
        return refusal(tx, holders, ahead, cycle)
    asked = queue.ask_to_yield(tx, place, holders)
    # All that is in the way must go, so it is enough to watch whichever is likely to go last.
    last = ahead[-1] if ahead else max(holders, key=lambda row: row.expires_at)
    retry_at = min(last.expires_at, queue.confirm(tx, place))
    tx.wait_for(requester.topic, *map(queue.topic, {last.id, *asked}), retry_at=retry_at)
    return refusal(tx, holders, ahead)


def extend(tx: Tx, lease: LeaseRow, ttl_seconds: float | None, reason: str | None = None) -> Granted:
    ttl = round(ttl_seconds * SECOND) if ttl_seconds else lease.ttl
    changed = [lease] if lease.size == 1 else None
    tx.send(_EXTEND, changed, lease_id=lease.id, ttl=ttl, until=tx.now + ttl, reason=reason or lease.reason)
    resources = tx.all(_RESOURCES, lease_id=lease.id) if lease.size > 1 else [lease.resource]
    if tx.now + ttl < lease.expires_at:
        tx.wake(queue.topic(lease.id))
    return _granted(tx, lease.id, ttl, sorted(resources), renewed=True)


def _already_held(request: Request, rows: list[LeaseRow]) -> LeaseRow | None:
    """The holder's lease, of the same kind, that names all that is asked for. The smallest, if several do."""
    kind = (*request.requester, request.mode, request.files, request.automatic)
    wanted = set(map(fold, request.resources))
    mine = {
        (row.id, fold(row.resource)): row
        for row in rows
        if row.ticket is None
        and (row.holder, row.owner, row.mode, row.files, row.automatic) == kind
        and (row.checkout, row.branch) == (request.checkout or (None, None))
        and fold(row.resource) in wanted
    }
    named = Counter(lease_id for lease_id, _ in mine)
    whole = (row for row in mine.values() if named[row.id] == len(request.resources))
    return min(whole, key=lambda row: (row.size, row.id), default=None)


def _grant(tx: Tx, args: Acquire, request: Request, place: LeaseRow | None) -> Granted:
    lease_id, ttl = tx.serial(), _ttl(tx, args)
    _store(tx, args, request, lease_id, ttl, tx.now + ttl)
    details: dict[str, object] = {"lease_id": lease_id, "mode": request.mode}
    if len(request.resources) > 1:
        details["resources"] = request.resources
    if place:
        queue.leave(tx, place)
        details["waited"] = tx.now - place.since
        if place.resource != request.resources[0]:
            details["waited_for"] = place.resource
    tx.emit("lease.granted", request.resources[0], **details)
    return _granted(tx, lease_id, ttl, list(request.resources), renewed=False)


def _join(tx: Tx, args: Acquire, request: Request, obstacle: LeaseRow) -> LeaseRow:
    """A wait is logged under the waiter's first row, so a resource that is in the way goes first."""
    assert tx.wait
    turn, waiter_id = request.place = (request.place[0], tx.serial())
    overlap = Comparer().overlap
    resources = sorted(
        request.resources,
        key=lambda each: not overlap(each, request.files, obstacle.resource, obstacle.files),
    )
    waiter = replace(request, resources=tuple(resources))
    _store(tx, args, waiter, waiter_id, _ttl(tx, args), tx.now + queue.PLACE_LASTS, tx.wait.ticket, turn)
    place = queue.place_of(tx, tx.wait.ticket)
    assert place is not None
    return place


def _store(
    tx: Tx,
    args: Acquire,
    request: Request,
    row_id: int,
    ttl: int,
    until: int,
    ticket: str | None = None,
    turn: int | None = None,
) -> None:
    checkout, branch = request.checkout or (None, None)
    for position, resource in enumerate(request.resources):
        anchor = anchor_to_store(tx, resource, request.files)
        row = LeaseRow(
            id=row_id,
            position=position,
            size=len(request.resources),
            resource=resource,
            anchor=anchor,
            depth=anchor.count("/"),
            leaf=is_file(resource, request.files),
            files=request.files,
            mode=request.mode,
            holder=tx.caller.id,
            label=tx.caller.label,
            owner=args.owner,
            automatic=args.automatic,
            reason=args.reason,
            since=tx.now,
            ttl=ttl,
            expires_at=until,
            ticket=ticket,
            turn=turn,
            checkout=checkout,
            branch=branch,
            ending=None,
        )
        tx.send(_ADD, [row], **row._asdict())


def _ttl(tx: Tx, args: Acquire) -> int:
    if args.ttl_seconds:
        return round(args.ttl_seconds * SECOND)
    if args.automatic:
        return AUTOMATIC_TTL
    return PERSON_TTL if tx.caller.slack_user else tx.config[LeasesConfig].leases.ttl_seconds * SECOND


def _granted(tx: Tx, lease_id: int, ttl: int, resources: list[str], *, renewed: bool) -> Granted:
    # A lease's id is a serial, which is all that a fencing token has to be.
    return Granted(
        lease_id=lease_id,
        fencing_token=lease_id,
        expires_at=to_datetime(tx.now + ttl),
        ttl_seconds=ttl / SECOND,
        resources=resources,
        renewed=renewed,
    )
