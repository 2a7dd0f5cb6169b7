"""Work that waits for the database. It is bounded, and tokens take turns, so that none starves another."""

import asyncio
import heapq
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from towline.core.base.caller import Caller
from towline.core.base.errors import Unavailable
from towline.core.store.sql import EarlyRead
from towline.core.store.transaction import Tx

MAX_QUEUED = 4_096
OWN_PER_FREE = 4
"""One caller may hold this many places for each that is still free: alone, four fifths of them."""

QuotaKey = int | str


def quota_key(caller: Caller) -> QuotaKey:
    """All the identities of a token count as one, since it can make as many as it likes."""
    return caller.id if caller.token_id is None else caller.token_id


class Quota:
    """A limited number of places, of which a caller that holds many leaves some for the others."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.taken = 0
        self._held = Counter[QuotaKey]()

    def has_room(self, key: QuotaKey) -> bool:
        free = self.limit - self.taken
        return free > 0 and self._held[key] <= OWN_PER_FREE * free

    def take(self, key: QuotaKey) -> None:
        self.taken += 1
        self._held[key] += 1

    def give_back(self, key: QuotaKey) -> None:
        self.taken -= 1
        self._held[key] -= 1


@dataclass(slots=True)
class Pending:
    work: Callable[[Tx], Any]
    caller: Caller
    answer: asyncio.Future[Any]
    turn: tuple[int, int]
    since: float
    place: QuotaKey | None
    early: EarlyRead | None = None
    first_read: Callable[[Tx], object] | None = None
    result: Any = None
    error: BaseException | None = None


class Backlog:
    """Each caller's work stays in order. A newcomer's goes ahead of what another has piled up."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._places = Quota(MAX_QUEUED)
        self._heap: list[tuple[tuple[int, int], Pending]] = []
        self._arrivals = itertools.count()
        self._round = 0
        self._last_round: dict[QuotaKey, int] = {}

    def __len__(self) -> int:
        return len(self._heap)

    def add(
        self,
        work: Callable[[Tx], Any],
        caller: Caller,
        *,
        admitted: bool,
        early: EarlyRead | None = None,
        first_read: Callable[[Tx], object] | None = None,
    ) -> asyncio.Future[Any]:
        key = quota_key(caller)
        if not admitted:
            if not self._places.has_room(key):
                raise Unavailable(
                    f"The server is overloaded: its limit is {self._places.limit} waiting {self._what}, "
                    "shared among tokens. Try again."
                )
            self._places.take(key)
        its_round = self._last_round[key] = max(self._round, self._last_round.get(key, 0)) + 1
        answer, turn = asyncio.get_running_loop().create_future(), (its_round, next(self._arrivals))
        place = None if admitted else key
        pending = Pending(work, caller, answer, turn, time.monotonic(), place, early, first_read)
        heapq.heappush(self._heap, (turn, pending))
        return answer

    def take(self, most: int) -> list[Pending]:
        """The next in turn whose callers still wait. Each must be finished or put back."""
        taken: list[Pending] = []
        while self._heap and len(taken) < most:
            _, pending = heapq.heappop(self._heap)
            if pending.answer.done():
                self.finish(pending)
            else:
                taken.append(pending)
        return taken

    def put_back(self, untouched: Iterable[Pending]) -> None:
        for pending in untouched:
            heapq.heappush(self._heap, (pending.turn, pending))

    def finish(self, pending: Pending) -> None:
        self._round = max(self._round, pending.turn[0])
        self._answer(pending)

    def turn_away(self, older_than_seconds: float) -> None:
        before = time.monotonic() - older_than_seconds
        stale = [pending for _, pending in self._heap if pending.since <= before]
        if stale:
            self._heap = [entry for entry in self._heap if entry[1].since > before]
            heapq.heapify(self._heap)
        for pending in stale:
            pending.error = Unavailable("The database is too slow, and nothing was done. Try again.")
            self._answer(pending)

    def _answer(self, pending: Pending) -> None:
        if pending.place is not None:
            self._places.give_back(pending.place)
        if pending.answer.done():
            return
        if pending.error is None:
            pending.answer.set_result(pending.result)
        else:
            pending.answer.set_exception(pending.error)
