"""What stands in a request's way: leases, and waiters whose turn comes first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import bindparam, or_, select

from towline.core.leases.nearby import Nearby
from towline.core.leases.resources import Comparer
from towline.core.leases.tables import leases
from towline.core.store.sql import Sql
from towline.core.store.transaction import Row, Tx

FIRST_PAGE = 32
QUEUE_PAGE = 2_048

_c = leases.c
# Adding 0 keeps planners off the index on expiry, by which they would walk every live lease.
is_live = _c.expires_at + 0 > bindparam("now")
is_lease = _c.ticket.is_(None)
is_waiter = _c.ticket.is_not(None)

_NEAR = Nearby(
    or_(is_live, _c.ticket == bindparam("ticket")),
    or_(_c.mode == "exclusive", bindparam("mode") == "exclusive", _c.holder == bindparam("holder")),
)
_ROWS = Sql(select(leases).where(_c.id == bindparam("id")).order_by(_c.position))
_WAITS_OF = Sql(select(leases).where(_c.holder == bindparam("holder"), is_waiter, is_live, _c.position == 0))


class Party(NamedTuple):
    """Whoever acts as one: its own leases never keep it out."""

    holder: str
    owner: str | None


@dataclass(slots=True)
class Request:
    party: Party
    resources: tuple[str, ...]
    files: bool
    mode: str
    automatic: bool
    place: tuple[int, int] = (0, 0)
    """Its turn, then its id. Only set when there is someone to compare it with."""

    def conflicts_with(self, row: Row) -> bool:
        """Whether it and a row that overlaps it cannot both be held."""
        if "exclusive" not in (self.mode, row.mode):
            return False
        if row.holder != self.party.holder:
            return True
        if self.automatic != bool(row.automatic):
            # What an agent leases for itself is also for the subagents whose edits the hook guards.
            explicit_owner = row.owner if self.automatic else self.party.owner
            if explicit_owner is None:
                return False
        return bool(row.owner != self.party.owner)


class Survey:
    """One decision's view of the leases and the queue. It reads each neighbourhood once."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self._comparer = Comparer()
        self._around: dict[tuple[object, ...], list[Row]] = {}
        self._held: dict[tuple[object, ...], list[Row]] = {}
        self._rows: dict[int, list[Row]] = {}
        self._waits: dict[str, list[Row]] = {}

    def around(self, request: Request) -> list[Row]:
        """The rows that overlap a request. Once a lease is found to be in its way, some may be left out."""
        sharer = request.party.holder if request.mode == "shared" else None
        key = (request.resources, request.files, sharer)
        if key not in self._around:
            self._around[key] = [
                row for each in request.resources for row in self._overlapping(request, each)
            ]
        return self._around[key]

    def _overlapping(self, request: Request, resource: str) -> list[Row]:
        tx, overlap = self._tx, self._comparer.overlap
        most = QUEUE_PAGE if tx.wait else FIRST_PAGE
        while True:
            page = _NEAR(
                tx,
                resource,
                request.files,
                most,
                now=tx.now,
                ticket=tx.wait.ticket if tx.wait else "",
                mode=request.mode,
                holder=request.party.holder,
            )
            rows = [row for row in page if overlap(resource, request.files, row.resource, bool(row.files))]
            if len(page) < most or any(row.ticket is None and request.conflicts_with(row) for row in rows):
                return rows
            most *= 16

    def holders(self, request: Request) -> list[Row]:
        return [row for row in self.around(request) if row.ticket is None and request.conflicts_with(row)]

    def ahead(self, request: Request) -> list[Row]:
        """The waiters that it must let go first, in order."""
        rows = {row.id: row for row in self.around(request) if self._goes_first(row, request)}
        return sorted(rows.values(), key=lambda row: (row.turn, row.id))

    def _goes_first(self, row: Row, request: Request) -> bool:
        if row.ticket is None or (row.turn, row.id) >= request.place or not request.conflicts_with(row):
            return False
        # A waiter that is waiting for this very party gains nothing by holding it back.
        waiter = self.request_of(row)
        return not any(waiter.conflicts_with(held) for held in self._held_by(request.party, waiter))

    def _held_by(self, party: Party, near_to: Request) -> list[Row]:
        key = (party, near_to.resources, near_to.files, near_to.mode)
        if key not in self._held:
            rows = self.around(near_to)
            self._held[key] = [row for row in rows if row.ticket is None and (row.holder, row.owner) == party]
        return self._held[key]

    def request_of(self, row: Row) -> Request:
        if row.size > 1 and row.id not in self._rows:
            self._rows[row.id] = self._tx.all(_ROWS, id=row.id)
        resources = tuple(each.resource for each in self._rows.get(row.id, [row]))
        party = Party(row.holder, row.owner)
        return Request(party, resources, bool(row.files), row.mode, bool(row.automatic), (row.turn, row.id))

    def cycle(self, request: Request) -> list[Row] | None:
        """The chain of leases and waiters by which a request that joined the queue would wait for itself."""
        seen: set[int] = set()
        frontier: list[tuple[Request, list[Row]]] = [(request, [])]
        for waiter, chain in frontier:
            for row in self._unseen_blockers(waiter, seen):
                if row.id == request.place[1] or (
                    row.ticket is None and (row.holder, row.owner) == request.party
                ):
                    return [*chain, row]
                frontier += [(self.request_of(wait), [*chain, row]) for wait in self._waits_behind(row)]
        return None

    def _unseen_blockers(self, request: Request, seen: set[int]) -> Iterator[Row]:
        for row in self.around(request):
            if row.id not in seen and (
                self._goes_first(row, request) if row.ticket else request.conflicts_with(row)
            ):
                seen.add(row.id)
                yield row

    def _waits_behind(self, row: Row) -> list[Row]:
        """The requests that must be granted before a row can be expected to go."""
        if row.ticket:
            return [row]
        if row.holder not in self._waits:
            self._waits[row.holder] = self._tx.all(_WAITS_OF, holder=row.holder, now=self._tx.now)
        return [wait for wait in self._waits[row.holder] if wait.owner == row.owner]
