"""The single writer with group commit, and readers that never wait for it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

import structlog

from towline.core.base.caller import SYSTEM, Caller
from towline.core.base.clock import Clock, system_clock
from towline.core.base.config import Config
from towline.core.base.errors import CannotStart, Unavailable
from towline.core.base.services import Services
from towline.core.store import migrate, timekeeping
from towline.core.store.backlog import Backlog, Pending
from towline.core.store.connections import Connections
from towline.core.store.database import Busy, Counters, Database, UnknownCulprit
from towline.core.store.hub import EVERYTHING, Hub
from towline.core.store.readers import Readers
from towline.core.store.sql import EarlyRead, bulk_insert, bulk_upsert
from towline.core.store.tables import counters, events
from towline.core.store.transaction import Batch, Tx
from towline.core.store.writer_thread import WriterThread

log = structlog.get_logger()

T = TypeVar("T")

MAX_BATCH = 128
BATCH_SECONDS = 0.1
"""After this long a batch commits what it has, so that heavy writes hold up light ones only briefly."""
TURNS_BETWEEN_BATCHES = 4
"""SQLite's batches hold the loop. In this many turns, answers go out and new requests join the next."""
PATIENCE_SECONDS = 20
"""How long work may wait in a queue, and how long a transaction may take."""
SLOW_READ_SECONDS = 600
STOPPING_SECONDS = 4
"""Replaces both once the server is shutting down."""
RECOVERY_SECONDS = 60
"""How long a starting server waits for a database that is itself starting."""
RETRY_SECONDS = 0.25
BUSY_SECONDS = 0.02
"""How soon the writer asks again for a lock that another program holds."""
WATCH_SECONDS = 1
COMPLAIN_SECONDS = 10

_LOG_EVENTS = bulk_insert(events)
_SAVE_COUNTERS = bulk_upsert(counters, lambda new: {"value": new.value})


def _passable(error: BaseException) -> Exception:
    """The error as a future can carry it. A StopIteration or a library's panic would leave all waiting."""
    if isinstance(error, KeyboardInterrupt):
        raise error
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    fault = RuntimeError(f"The work raised {type(error).__name__}")
    fault.__cause__ = error
    return fault


def _early_reads(writes: list[Pending]) -> list[EarlyRead]:
    """Of equal reads only the first is early, so that the others see what its write has done."""
    firsts: dict[object, EarlyRead] = {}
    for write in writes:
        if read := write.early:
            read.rows = None
            firsts.setdefault((read.query, *read.parameters.values()), read)
    return list(firsts.values())


def _expect_first_reads(batch: Batch, writes: list[Pending]) -> None:
    for write in writes:
        if write.first_read:
            tx = Tx(batch, write.caller)
            tx.expect(partial(write.first_read, tx))


class Store:
    def __init__(
        self, database: Database, config: Config, services: Services, clock: Clock | None = None
    ) -> None:
        self.database = database
        self.config = config
        self.services = services
        self.hub = Hub()
        self._clock = clock
        self._latest = self._skew = 0
        self._counters: Counters | None = None
        self._connections = Connections(database)
        self._writes = Backlog("writes")
        self._write_thread = WriterThread()
        # Reports have threads of their own, so that the gate never waits for one.
        self._readers = {slow: Readers(partial(self._read, slow=slow)) for slow in (False, True)}
        self._draining: asyncio.Task[None] | None = None
        self._in_doubt = self._stopping = self._closed = False
        self._complain_at = 0.0

    @classmethod
    @asynccontextmanager
    async def open(
        cls, database: Database, config: Config, services: Services, clock: Clock | None = None
    ) -> AsyncIterator["Store"]:
        """Lock and migrate the database. Leaving the block finishes the writes already accepted."""
        database.lock()
        store = cls(database, config, services, clock)
        helpers = [asyncio.create_task(each) for each in (database.listen(store.hub.publish), store._watch())]
        try:
            await store._start()
            yield store
        finally:
            await store._close()
            for helper in helpers:
                helper.cancel()
            await asyncio.wait(helpers)
            database.unlock()

    def write(
        self,
        work: Callable[[Tx], T],
        caller: Caller = SYSTEM,
        *,
        admitted: bool = False,
        early: EarlyRead | None = None,
        first_read: Callable[[Tx], object] | None = None,
    ) -> asyncio.Future[T]:
        """Queue `work`, and answer once it is committed. If it raises, only its own changes are undone.

        Work that another limit has `admitted` is not refused by a full queue. If a statement of its batch
        fails, work may be undone and run a second time. The `first_read` of each write in a batch is
        expected before any of them runs, so that they share a round trip.
        """
        self._refuse_if_closed()
        answer = self._writes.add(work, caller, admitted=admitted, early=early, first_read=first_read)
        if self._draining is None:
            self._draining = asyncio.create_task(self._drain())
        return answer

    def write_soon(self, work: Callable[[Tx], None], caller: Caller = SYSTEM) -> None:
        """Queue `work` ahead of the caller's later writes and do not wait. Only for what is harmless to lose.

        It is queued again for as long as it sets `Tx.unfinished`.
        """

        def run(tx: Tx) -> bool:
            work(tx)
            return tx.unfinished

        def follow_up(answer: asyncio.Future[bool]) -> None:
            if (error := answer.exception()) is None:
                if answer.result():
                    self.write_soon(work, caller)
            elif not isinstance(error, Unavailable):
                log.error("A background write failed", exc_info=error)

        with suppress(Unavailable):
            self.write(run, caller).add_done_callback(follow_up)

    def last_known(self, counter: str) -> int:
        """A counter as of this server's last write. Another replica may have advanced it since."""
        return (self._counters or {}).get(counter, 0)

    def estimate_now(self) -> int:
        """The database's time without asking it, which replicas agree on. Decisions use `Tx.now`."""
        return self._clock() if self._clock else system_clock() + self._skew

    async def read(
        self, work: Callable[[Tx], T], caller: Caller = SYSTEM, *, slow: bool = False, admitted: bool = False
    ) -> T:
        """Run `work` on one snapshot. Say `slow` if it may take more than a few milliseconds."""
        self._refuse_if_closed()
        if self.database.in_process and not slow:
            return self._read(work, caller, slow=False)
        result: T = await self._readers[slow].run(work, caller, admitted=admitted)
        return result

    def hurry(self) -> None:
        """The server is shutting down: wait only briefly for the database, and give up if it fails."""
        self._stopping = True

    async def _start(self) -> None:
        deadline, excused = time.monotonic() + RECOVERY_SECONDS, not self.database.in_process
        while True:
            try:
                migrate.upgrade(self.database)
                self.database.prepare()
                return await self.write(lambda tx: None)
            except (CannotStart, Unavailable):
                # One failure with no recovery in sight is excused: the recovery may have just ended.
                recovering = self.database.is_recovering()
                if not (recovering or excused) or time.monotonic() > deadline:
                    raise
                excused = recovering
            await asyncio.sleep(RETRY_SECONDS)

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise Unavailable("The server is shutting down. Try again shortly.")

    def _read(self, work: Callable[[Tx], T], caller: Caller, *, slow: bool) -> T:
        try:
            batch = self._begin(writable=False, slow=slow)
            try:
                return work(Tx(batch, caller))
            except BaseException as error:
                raise _passable(error)  # noqa: B904
            finally:
                self._end_read(batch)
        except self.database.failures as error:
            raise self._unwell(error) from None

    async def _drain(self) -> None:
        while writes := self._writes.take(MAX_BATCH):
            try:
                batch, count = await self._commit_together(writes)
            except Busy:
                self._complain("Another program has locked the database file. Writes wait until it lets go")
                self._writes.put_back(writes)
                await asyncio.sleep(BUSY_SECONDS)
                continue
            except Exception as error:
                self._fail(writes, error)
                continue
            if batch.jump:
                timekeeping.report(batch.jump)
            if self._in_doubt or batch.jump:
                self._in_doubt = False
                batch.topics.add(EVERYTHING)
            if batch.topics:
                self.hub.publish(batch.topics)
            for write in writes[:count]:
                self._writes.finish(write)
            self._writes.put_back(writes[count:])
            for _ in range(TURNS_BETWEEN_BATCHES if self.database.in_process else 0):
                await asyncio.sleep(0)
        self._draining = None

    def _fail(self, writes: list[Pending], error: Exception) -> None:
        self._counters, failure = None, self._unwell(error)
        for write in writes:
            # A refusal is withdrawn too: it may rest on what an earlier write of this batch did.
            write.error = failure
            self._writes.finish(write)
        if self._stopping:
            self._closed = True
            self._writes.turn_away(0)

    async def _commit_together(self, writes: list[Pending]) -> tuple[Batch, int]:
        def both(one_by_one: bool) -> tuple[Batch, int]:
            batch, count = self._apply(writes, one_by_one=one_by_one)
            self._commit(batch)
            return batch, count

        if not self.database.in_process:
            try:
                return await self._write_thread.run(partial(both, one_by_one=False))
            except UnknownCulprit:
                # So that only the write whose statement it was is refused.
                return await self._write_thread.run(partial(both, one_by_one=True))
        # A thread would fight the loop for the interpreter at every statement; only the sync needs one.
        batch, count = self._apply(writes)
        if batch.wrote:
            await self._write_thread.run(partial(self._commit, batch))
        else:
            self._commit(batch)
        return batch, count

    def _apply(self, writes: list[Pending], *, one_by_one: bool = False) -> tuple[Batch, int]:
        """Run as many of the writes as there is time for, and say how many that was."""
        batch = self._begin(writable=True, early=() if self.database.in_process else _early_reads(writes))
        batch.cursor.holds_back = not one_by_one
        stored = batch.counters
        batch.counters = stored.copy()
        count, until = 0, time.monotonic() + BATCH_SECONDS
        try:
            if batch.jump:
                timekeeping.follow(Tx(batch, SYSTEM), batch.jump)
            if len(writes) > 1 and not self.database.in_process:
                _expect_first_reads(batch, writes)
            for write in writes:
                if count and time.monotonic() >= until:
                    break
                self._apply_one(batch, write, isolated=one_by_one)
                count += 1
            if batch.wrote:
                batch.counters[timekeeping.LAST_WRITE] = batch.now
                if not self.database.in_process:
                    # A replica that finds the counters as it left them then knows that no other has written.
                    batch.counters["commits"] = stored.get("commits", 0) + 1
                tx = Tx(batch, SYSTEM)
                if batch.events:
                    tx.run_in_bulk(_LOG_EVENTS, batch.events)
                tx.run_in_bulk(_SAVE_COUNTERS, list(batch.counters.items() - stored.items()))
        except Exception:
            self._abandon(batch)
            raise
        return batch, count

    def _apply_one(self, batch: Batch, write: Pending, *, isolated: bool) -> None:
        tx = Tx(batch, write.caller)
        mark, write.error = tx.enter(), None
        if isolated:
            # On PostgreSQL even a read that fails would spoil the others' writes.
            tx.open_savepoints()
        try:
            write.result = write.work(tx)
        except self.database.failures:
            raise
        except Exception as error:
            write.error = _passable(error)
            tx.leave(undo_to=mark)
        except BaseException as error:
            # It has passed by the work's own savepoints, so only the whole batch can be undone.
            raise _passable(error) from error
        else:
            tx.leave()

    def _commit(self, batch: Batch) -> None:
        try:
            self.database.commit(batch.cursor, batch.topics)
        except Exception:
            # Over a network it may have happened all the same, with nobody here woken for it.
            self._in_doubt |= batch.wrote and not self.database.in_process
            self._abandon(batch)
            raise
        self._counters = batch.counters
        self._connections.keep(batch.cursor, writable=True)

    def _begin(self, *, writable: bool, slow: bool = False, early: Sequence[EarlyRead] = ()) -> Batch:
        cursor, clock, known = self._connections.begin(
            writable=writable, slow=slow, known=self._counters, early=early
        )
        if self._clock:
            clock = self._clock()
        elif not self.database.in_process:
            self._skew = clock - system_clock()
        now, jump = timekeeping.read_clock(clock, known, self._latest, writable=writable)
        self._latest = now
        return Batch(
            cursor,
            self.database.dialect,
            self.config,
            self.services,
            now,
            known,
            writable,
            self.database.is_outage,
            jump=jump,
        )

    def _end_read(self, batch: Batch) -> None:
        try:
            # Not ROLLBACK, at which psycopg forgets its prepared statements.
            batch.cursor.execute("COMMIT")
        except self.database.failures:
            self._connections.discard(batch.cursor)
        else:
            self._connections.keep(batch.cursor, writable=False)

    def _abandon(self, batch: Batch) -> None:
        """The next batch connects afresh, since after a failover this connection may be to a standby."""
        with suppress(*self.database.failures):
            batch.cursor.execute("ROLLBACK")
        self._connections.discard(batch.cursor)

    def _complain(self, message: str, **details: str) -> None:
        if (now := time.monotonic()) >= self._complain_at:
            self._complain_at = now + COMPLAIN_SECONDS
            log.error(message, **details)

    def _unwell(self, error: Exception) -> Unavailable:
        self._complain(
            "The database failed. Check that it is running and that its disk has room", cause=str(error)
        )
        return Unavailable("The database is not available. Try again, with the same idempotency key.")

    async def _watch(self) -> None:
        """A database that hangs must give failures, as one that is down does."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            usual, slow = (STOPPING_SECONDS,) * 2 if self._stopping else (PATIENCE_SECONDS, SLOW_READ_SECONDS)
            self._connections.cut_older_than(usual, slow)
            for backlog in (self._writes, *(readers.backlog for readers in self._readers.values())):
                backlog.turn_away(usual)

    async def _close(self) -> None:
        self._stopping = self._closed = True
        await asyncio.gather(*(readers.aclose() for readers in self._readers.values()))
        if self._draining:
            await self._draining
        self._write_thread.close()
        self._connections.close()
