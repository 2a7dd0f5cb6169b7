"""The single writer with group commit, and readers that never wait for it."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import structlog
from sqlalchemy import insert

from towline.core.caller import SYSTEM, Caller
from towline.core.clock import Clock, system_clock
from towline.core.config import Config
from towline.core.errors import Unavailable
from towline.core.events.tables import events
from towline.core.store import migrate
from towline.core.store.database import Counters, Database
from towline.core.store.hub import Hub
from towline.core.store.schema import counters
from towline.core.store.sql import Sql, upsert
from towline.core.store.transaction import Batch, Tx

log = structlog.get_logger()

T = TypeVar("T")

MAX_BATCH = 128
MAX_QUEUED_WRITES = 4_096
READER_THREADS = 4

_LOG_EVENT = Sql(insert(events))
_SAVE_COUNTER = upsert(counters, lambda new: {"value": new.value})


@dataclass(slots=True)
class _Write:
    work: Callable[[Tx], Any]
    caller: Caller
    answer: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Store:
    def __init__(self, database: Database, config: Config, clock: Clock | None = None) -> None:
        self.database = database
        self.config = config
        self.hub = Hub()
        self._clock = clock
        self._latest = 0
        self._counters: Counters | None = None
        self._queue: deque[_Write] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._closed = False
        self._idle: dict[bool, list[Any]] = {True: [], False: []}
        self._write_thread = ThreadPoolExecutor(1, "towline-writer")
        self._read_threads = ThreadPoolExecutor(READER_THREADS, "towline-reader")

    @classmethod
    @asynccontextmanager
    async def open(
        cls, database: Database, config: Config, clock: Clock | None = None
    ) -> AsyncIterator["Store"]:
        """Claim and migrate the database. Leaving the block finishes the writes already accepted."""
        database.claim()
        store = cls(database, config, clock)
        listener = asyncio.create_task(database.listen(store.hub.publish))
        try:
            migrate.upgrade(database)
            await store.write(lambda tx: None)
            yield store
        finally:
            listener.cancel()
            await asyncio.wait([listener])
            await store._close()
            database.release()

    def write(self, work: Callable[[Tx], T], caller: Caller = SYSTEM) -> asyncio.Future[T]:
        """Queue `work`, and answer once it is committed. If it raises, only its own changes are undone."""
        if self._closed:
            raise Unavailable("The server is shutting down. Try again shortly.")
        if len(self._queue) >= MAX_QUEUED_WRITES:
            raise Unavailable(f"The server is overloaded: {MAX_QUEUED_WRITES} writes are waiting. Try again.")
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(_Write(work, caller, answer))
        if self._draining is None:
            self._draining = asyncio.create_task(self._drain())
        return answer

    def write_soon(self, work: Callable[[Tx], None], caller: Caller = SYSTEM) -> None:
        """Queue `work` ahead of all later writes and do not wait. Only for what is harmless to lose."""
        with suppress(Unavailable):
            self.write(work, caller).add_done_callback(_log_a_bug)

    def last_known(self, counter: str) -> int:
        """A counter as of this server's last write. Another replica may have advanced it since."""
        return (self._counters or {}).get(counter, 0)

    def estimate_now(self) -> int:
        """The time by this process's clock, for pacing. Decisions use `Tx.now`."""
        return (self._clock or system_clock)()

    async def read(self, work: Callable[[Tx], T], caller: Caller = SYSTEM, *, slow: bool = False) -> T:
        """Run `work` on one snapshot. Say `slow` if it may take more than a few milliseconds."""
        if self.database.in_process and not slow:
            return self._read(work, caller)
        return await asyncio.get_running_loop().run_in_executor(self._read_threads, self._read, work, caller)

    def _read(self, work: Callable[[Tx], T], caller: Caller) -> T:
        try:
            batch = self._begin(writable=False)
            try:
                return work(Tx(batch, caller))
            finally:
                self._abandon(batch)
        except self.database.failures as error:
            raise _unwell(error) from None

    async def _drain(self) -> None:
        while self._queue:
            writes = [self._queue.popleft() for _ in range(min(len(self._queue), MAX_BATCH))]
            try:
                batch = await self._commit_together([write for write in writes if not write.answer.done()])
            except Exception as error:
                self._counters = None
                failure = _unwell(error)
                for write in writes:
                    write.error = write.error or failure
            else:
                if batch.topics:
                    self.hub.publish(batch.topics)
            for write in writes:
                if write.answer.done():
                    continue
                if write.error is None:
                    write.answer.set_result(write.result)
                else:
                    write.answer.set_exception(write.error)
        self._draining = None

    async def _commit_together(self, writes: list[_Write]) -> Batch:
        loop = asyncio.get_running_loop()
        if not self.database.in_process:
            return await loop.run_in_executor(self._write_thread, lambda: self._commit(self._apply(writes)))
        # A thread would fight the loop for the interpreter at every statement; only the sync needs one.
        batch = self._apply(writes)
        if not batch.wrote:
            return self._commit(batch)
        return await loop.run_in_executor(self._write_thread, self._commit, batch)

    def _apply(self, writes: list[_Write]) -> Batch:
        batch = self._begin(writable=True)
        stored = batch.counters
        batch.counters = stored.copy()
        try:
            for write in writes:
                tx = Tx(batch, write.caller)
                mark = tx.enter()
                try:
                    write.result = write.work(tx)
                except self.database.failures:
                    raise
                except Exception as error:
                    write.error = error
                    tx.leave(undo_to=mark)
                else:
                    tx.leave()
            if batch.wrote:
                batch.counters["now"] = batch.now
                changed = batch.counters.items() - stored.items()
                tx = Tx(batch, SYSTEM)
                tx.run_many(_LOG_EVENT, batch.events)
                tx.run_many(_SAVE_COUNTER, [{"name": name, "value": value} for name, value in changed])
        except Exception:
            self._abandon(batch)
            raise
        return batch

    def _commit(self, batch: Batch) -> Batch:
        try:
            self.database.commit(batch.cursor, batch.topics)
        except Exception:
            self._abandon(batch)
            raise
        self._counters = batch.counters
        self._idle[True].append(batch.cursor)
        return batch

    def _begin(self, *, writable: bool) -> Batch:
        """Open a transaction, passing over kept connections that have died since their last use."""
        while True:
            try:
                cursor, kept = self._idle[writable].pop(), True
            except IndexError:
                cursor, kept = self.database.connect(writable=writable).cursor(), False
            try:
                now, known = self.database.begin(cursor, writable=writable, known=self._counters)
            except self.database.failures:
                cursor.connection.close()
                if kept:
                    continue
                raise
            self._latest = now = max(self._clock() if self._clock else now, known.get("now", 0), self._latest)
            return Batch(cursor, self.database.dialect, self.config, now, known, writable)

    def _abandon(self, batch: Batch) -> None:
        try:
            # A reader commits: psycopg forgets its prepared statements at every ROLLBACK.
            batch.cursor.execute("ROLLBACK" if batch.writable else "COMMIT")
        except self.database.failures:
            batch.cursor.connection.close()
        else:
            self._idle[batch.writable].append(batch.cursor)

    async def _close(self) -> None:
        self._closed = True
        if self._draining:
            await self._draining
        self._write_thread.shutdown()
        self._read_threads.shutdown(cancel_futures=True)
        # The writer closes last, because the last connection checkpoints.
        for cursor in (*self._idle[False], *self._idle[True]):
            with suppress(*self.database.failures):
                cursor.connection.close()


def _unwell(error: Exception) -> Unavailable:
    log.error("The database failed. Check that it is running and that its disk has room", cause=str(error))
    return Unavailable("The database is not available. Try again, with the same idempotency key.")


def _log_a_bug(answer: asyncio.Future[None]) -> None:
    if (error := answer.exception()) and not isinstance(error, Unavailable):
        log.error("A background write failed", exc_info=error)
