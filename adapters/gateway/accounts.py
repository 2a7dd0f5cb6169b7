"""This server's requests in flight: getting each its turn, keeping its reservation alive, and booking it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import structlog

from towline.core.base.caller import Caller
from towline.core.base.errors import TowlineError, Unavailable
from towline.core.gateway.admission import Bounds, Verdict, admit, admit_unreserved
from towline.core.gateway.settling import SETTLED, Settlement, renew, settle
from towline.core.store.store import Store
from towline.core.store.transaction import Tx

log = structlog.get_logger()

WRITE_SECONDS = 10
READ_SECONDS = 2
"""After these, the database counts as away, and the request goes through."""
LOOK_AGAIN_SECONDS = 1
UPKEEP_SECONDS = 5
RETRIED_AT_ONCE = 500
IDS_REMEMBERED = 20_000


class Accounts:
    def __init__(self, store: Store, folder: Path) -> None:
        """Bookings that the database did not take wait in `folder`, so that they outlast a restart."""
        self._store, self._folder = store, folder
        self._in_flight: set[str] = set()
        self._writing: set[asyncio.Future[None]] = set()
        self._unbooked: dict[str, Settlement] = {}
        self._seen_ids: dict[str, None] = {}
        self._turns: dict[str, asyncio.Lock] = {}
        self._waiting = Counter[str]()
        for path in folder.glob("*.json"):
            try:
                self._unbooked[path.stem] = Settlement.model_validate_json(path.read_bytes())
            except (ValueError, OSError):
                log.error("A waiting booking cannot be read, and is left where it is", path=str(path))

    async def admit(self, caller: Caller, request: Settlement, bounds: Bounds) -> Verdict:
        """Wait until the request may go or is refused. Unless it is refused, `settle` must follow."""
        self._in_flight.add(request.reservation)
        verdict = await self._ask(caller, request, bounds, first_for=None)
        while scope := verdict.waits_for:
            # Only the first in line asks again, so a thousand waiters cost no more than one.
            async with self._turn(scope):
                with self._store.hub.subscribe(SETTLED, "budget") as changes:
                    while (verdict := await self._ask(caller, request, bounds, scope)).waits_for == scope:
                        await changes.wait(LOOK_AGAIN_SECONDS)
        if verdict.refusal:
            self._in_flight.discard(request.reservation)
        return verdict

    async def check(self, caller: Caller, request: Settlement) -> Verdict:
        try:
            async with asyncio.timeout(READ_SECONDS):
                return await self._store.read(
                    partial(admit_unreserved, request=request), caller, admitted=True
                )
        except Exception as error:
            _raise_if_a_refusal(error)
            return Verdict()

    def settle(self, settlement: Settlement) -> None:
        """The client does not wait for this. Until it is committed, the reservation stands for it."""
        if settlement.reservation in self._in_flight:
            self._write(self._without_repeated_ids(settlement))

    async def keep_up(self) -> None:
        while True:
            for name in list(self._unbooked)[:RETRIED_AT_ONCE]:
                self._write(self._unbooked.pop(name), was_kept=True)
            if self._in_flight:
                self._store.write_soon(partial(renew, ids=list(self._in_flight)))
            await asyncio.sleep(UPKEEP_SECONDS)

    async def aclose(self) -> None:
        await asyncio.gather(*self._writing, return_exceptions=True)

    def _without_repeated_ids(self, settlement: Settlement) -> Settlement:
        """Some servers give every answer the same id, and the books would take them for one."""
        if len(self._seen_ids) > IDS_REMEMBERED:
            self._seen_ids = dict.fromkeys(list(self._seen_ids)[IDS_REMEMBERED // 2 :])
        new = [name for name in settlement.ids if name not in self._seen_ids]
        self._seen_ids |= dict.fromkeys(new)
        return settlement.model_copy(update={"ids": new})

    async def _ask(
        self, caller: Caller, request: Settlement, bounds: Bounds, first_for: str | None
    ) -> Verdict:
        # The first in one line yields to no other line, or two could wait for each other.
        queued = () if first_for else set(self._waiting)
        request.at = self._store.estimate_now()
        try:
            async with asyncio.timeout(WRITE_SECONDS):
                work = partial(admit, request=request, bounds=bounds, queued=queued)
                return await self._decide(work, caller)
        except Exception as error:
            _raise_if_a_refusal(error)
        return await self.check(caller, request)

    async def _decide(self, work: Callable[[Tx], Verdict], caller: Caller) -> Verdict:
        """A request that may go does not wait for the disk, as it would also go if the commit failed.

        Every later decision sees its reservation, since they all come after this one in the writer's order.
        """
        loop = asyncio.get_running_loop()
        may_go: asyncio.Future[Verdict] = loop.create_future()

        def let_go(verdict: Verdict) -> None:
            if not may_go.done():
                may_go.set_result(verdict)

        def decide(tx: Tx) -> Verdict:
            verdict = work(tx)
            if verdict.reserved:
                loop.call_soon_threadsafe(let_go, verdict)
            return verdict

        committed = self._store.write(decide, caller, admitted=True)
        try:
            await asyncio.wait([may_go, committed], return_when=asyncio.FIRST_COMPLETED)
            return may_go.result() if may_go.done() else committed.result()
        finally:
            # This withdraws only a write that has not begun.
            committed.cancel()

    @asynccontextmanager
    async def _turn(self, scope: str) -> AsyncIterator[None]:
        self._waiting[scope] += 1
        try:
            async with self._turns.setdefault(scope, asyncio.Lock()):
                yield
        finally:
            self._waiting[scope] -= 1
            if not self._waiting[scope]:
                del self._waiting[scope], self._turns[scope]

    def _write(self, settlement: Settlement, *, was_kept: bool = False) -> None:
        path = self._folder / f"{settlement.reservation}.json"

        def keep() -> None:
            self._unbooked[settlement.reservation] = settlement
            # On a full disk it is still kept in memory.
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                path.with_suffix(".part").write_text(settlement.model_dump_json())
                path.with_suffix(".part").replace(path)

        def follow_up(written: asyncio.Future[None]) -> None:
            self._writing.discard(written)
            if (error := written.exception()) is None:
                self._in_flight.discard(settlement.reservation)
                if was_kept:
                    path.unlink(missing_ok=True)
                return
            if not isinstance(error, Unavailable):
                self._in_flight.discard(settlement.reservation)
                if not was_kept:
                    log.error("A response could not be booked. It is tried again", exc_info=error)
            keep()

        try:
            writing = self._store.write(partial(settle, settlement=settlement), admitted=True)
        except Unavailable:
            return keep()
        self._writing.add(writing)
        return writing.add_done_callback(follow_up)


def _raise_if_a_refusal(error: Exception) -> None:
    """A revoked token is refused. Any other failure lets the request through."""
    if isinstance(error, Unavailable | TimeoutError):
        return
    if isinstance(error, TowlineError):
        raise error
    log.error("The budget check failed, so a request goes through unchecked", exc_info=error)
