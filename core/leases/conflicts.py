"""What stands in a request's way: leases, and waiters whose turn comes first."""

from bisect import bisect_left
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import bindparam, or_, select

from towline.core.leases.many_files import NearFiles
from towline.core.leases.nearby import Nearby
from towline.core.leases.resources import Comparer, fold
from towline.core.leases.rows import LeaseRow, Mode
from towline.core.leases.tables import leases
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

FIRST_PAGE = 32
QUEUE_PAGE = 2_048
NO_PLACE = (0, 0)

_c = leases.c
# Adding 0 keeps planners off the index on expiry, by which they would walk every live lease.
is_live = _c.expires_at + 0 > bindparam("now")
is_lease = _c.ticket.is_(None)
is_waiter = _c.ticket.is_not(None)

_NEAR = Nearby(
    or_(is_live, _c.ticket == bindparam("ticket")),
    or_(_c.mode == "exclusive", bindparam("mode") == "exclusive", _c.holder == bindparam("holder")),
)
_ROWS = Query(select(leases).where(_c.id == bindparam("id")).order_by(_c.position), LeaseRow)
_WAITS_OF = Query(
    select(leases).where(_c.holder == bindparam("holder"), is_waiter, is_live, _c.position == 0), LeaseRow
)


class Holder(NamedTuple):
    """Whoever acts as one: its own leases never keep it out."""

    holder: str
    owner: str | None

    @property
    def topic(self) -> str:
        """Woken when it gains a lease that others may be waiting for."""
        return f"lease:{self.holder}:{self.owner}"

    def holds(self, row: LeaseRow) -> bool:
        return row.ticket is None and (row.holder, row.owner) == self


class Checkout(NamedTuple):
    """The working copy that an automatic lease is for."""

    name: str
    branch: str | None

    def is_apart_from(self, row: LeaseRow) -> bool:
        """Whether the row is for another working copy, on another branch."""
        return row.checkout not in (None, self.name) and (self.branch is None or row.branch != self.branch)


@dataclass(slots=True)
class Request:
    requester: Holder
    resources: tuple[str, ...]
    files: bool
    mode: Mode
    automatic: bool
    place: tuple[int, int] = NO_PLACE
    """Its turn, then its id. Only set when there is someone to compare it with."""
    checkout: Checkout | None = None

    @property
    def neighbourhood(self) -> Hashable:
        """Requests with the same one overlap the same rows."""
        return self.resources, self.files, self.requester.holder if self.mode == "shared" else None

    def conflicts_with(self, row: LeaseRow) -> bool:
        """Whether it and a row that overlaps it cannot both be held."""
        if "exclusive" not in (self.mode, row.mode):
            return False
        if self.checkout and self.checkout.is_apart_from(row):
            return False
        if row.holder != self.requester.holder:
            return True
        if self.automatic != row.automatic:
            # What an agent leases for itself is also for the subagents whose edits the hook guards.
            explicit_owner = row.owner if self.automatic else self.requester.owner
            if explicit_owner is None:
                return False
        return row.owner != self.requester.owner


def place_in_queue(row: LeaseRow) -> tuple[int, int]:
    """Leases come before all waiters."""
    return row.turn or 0, row.id


class ConflictFinder:
    """One decision's view of the leases and the queue. It reads each neighbourhood once."""

    def __init__(self, tx: Tx, comparer: Comparer | None = None) -> None:
        self._tx = tx
        self._comparer = comparer or Comparer()
        self._around: dict[Hashable, list[LeaseRow]] = {}
        self._held: dict[Hashable, list[LeaseRow]] = {}
        self._rows: dict[int, list[LeaseRow]] = {}
        self._waits: dict[str, list[LeaseRow]] = {}

    def around(self, request: Request) -> list[LeaseRow]:
        """The rows that overlap a request. Once a lease is found to be in its way, some may be left out."""
        if (key := request.neighbourhood) not in self._around:
            found: list[LeaseRow] = []
            is_newcomer = request.place == NO_PLACE and not self._tx.wait
            if request.files and is_newcomer and len(request.resources) > 1:
                for rows in self._around_files(request).values():
                    found += rows
            else:
                for resource in request.resources:
                    found += self._overlapping(request, resource)
            self._around[key] = found
        return self._around[key]

    def expect_each_file(self, request: Request) -> None:
        """Prepare for a request's files to be decided one by one. Granting one file never affects another."""
        for file, rows in self._around_files(request).items():
            self._around[replace(request, resources=(file,)).neighbourhood] = rows

    def _around_files(self, request: Request) -> dict[str, list[LeaseRow]]:
        """For a newcomer that does not wait."""
        near = NearFiles(self._tx, list(request.resources), self._comparer)
        rows, named = near.rows, set(map(fold, request.resources))
        if nobody_waits := not any(row.ticket for row in rows):
            # The queue's rules need all the rows. Otherwise only obstacles matter, and what may be renewed.
            rows = [row for row in rows if fold(row.resource) in named or request.conflicts_with(row)]
        found: dict[str, list[LeaseRow]] = {}
        for file, overlapping in near.overlapping(rows):
            found[file] = []
            for row in overlapping:
                found[file].append(row)
                if nobody_waits and row.holder != request.requester.holder and request.conflicts_with(row):
                    break
        return found

    def _overlapping(self, request: Request, resource: str) -> list[LeaseRow]:
        tx, overlap = self._tx, self._comparer.overlap
        # One obstacle is enough to refuse a newcomer, but the queue's rules must see all of a waiter's.
        most = QUEUE_PAGE if tx.wait or request.place != NO_PLACE else FIRST_PAGE
        while True:
            page = _NEAR(
                tx,
                resource,
                request.files,
                most=most,
                now=tx.now,
                ticket=tx.wait.ticket if tx.wait else "",
                mode=request.mode,
                holder=request.requester.holder,
            )
            if not page:
                return []
            rows = [row for row in page if overlap(resource, request.files, row.resource, row.files)]
            if len(page) < most or any(row.ticket is None and request.conflicts_with(row) for row in rows):
                return rows
            most *= 16

    def holders(self, request: Request) -> list[LeaseRow]:
        return [row for row in self.around(request) if row.ticket is None and request.conflicts_with(row)]

    def ahead(self, request: Request) -> list[LeaseRow]:
        """The waiters that it must let go first, in order."""
        rows = {row.id: row for row in self.around(request) if self._goes_first(row, request)}
        return sorted(rows.values(), key=place_in_queue)

    def _goes_first(self, row: LeaseRow, request: Request) -> bool:
        if row.ticket is None or place_in_queue(row) >= request.place or not request.conflicts_with(row):
            return False
        # A waiter that is waiting for this very holder gains nothing by holding it back.
        waiter = self.request_of(row)
        return not any(map(waiter.conflicts_with, self._held_by(request.requester, waiter)))

    def _held_by(self, requester: Holder, near_to: Request) -> list[LeaseRow]:
        if (key := (requester, near_to.neighbourhood)) not in self._held:
            self._held[key] = list(filter(requester.holds, self.around(near_to)))
        return self._held[key]

    def request_of(self, row: LeaseRow) -> Request:
        if row.size > 1 and row.id not in self._rows:
            self._rows[row.id] = self._tx.all(_ROWS, id=row.id)
        resources = tuple(each.resource for each in self._rows.get(row.id, [row]))
        requester = Holder(row.holder, row.owner)
        return Request(requester, resources, row.files, row.mode, row.automatic, place_in_queue(row))

    def cycle(self, request: Request, *, joining: bool) -> list[LeaseRow] | None:
        """The chain of leases and waiters by which a request in the queue waits for itself.

        Once it has joined, only a chain that ends at a lease of its own counts. Every deadlock has such
        a waiter, and unlike one that merely stands in line, that one has something to give up.
        """
        seen: set[int] = set()
        unseen: dict[Hashable, list[LeaseRow]] = {}
        frontier: list[tuple[Request, list[LeaseRow]]] = [(request, [])]
        for waiter, chain in frontier:
            if (key := waiter.neighbourhood) not in unseen:
                unseen[key] = sorted(self.around(waiter), key=place_in_queue)
            for row in self._take_blockers(waiter, unseen[key]):
                if request.requester.holds(row) or (joining and row.id == request.place[1]):
                    return [*chain, row]
                if row.id not in seen:
                    seen.add(row.id)
                    frontier += [(self.request_of(wait), [*chain, row]) for wait in self._waits_behind(row)]
        return None

    def _take_blockers(self, request: Request, rows: list[LeaseRow]) -> list[LeaseRow]:
        """Remove them from rows in order of place, so that a queue is walked once and not once a waiter."""
        end = bisect_left(rows, request.place, key=place_in_queue)
        blockers, others = list[LeaseRow](), list[LeaseRow]()
        for row in rows[:end]:
            blocks = self._goes_first(row, request) if row.ticket else request.conflicts_with(row)
            (blockers if blocks else others).append(row)
        rows[:end] = others
        return blockers

    def _waits_behind(self, row: LeaseRow) -> list[LeaseRow]:
        """The requests that must be granted before a row can be expected to go."""
        if row.ticket:
            return [row]
        if row.holder not in self._waits:
            self._waits[row.holder] = self._tx.all(_WAITS_OF, holder=row.holder, now=self._tx.now)
        return [wait for wait in self._waits[row.holder] if wait.owner == row.owner]
