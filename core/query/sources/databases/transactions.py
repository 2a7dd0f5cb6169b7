"""The databases of a config, and the transactions that one request has on them."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.databases.connect import engine_of
from towline.core.query.sources.databases.pool import Pool
from towline.core.query.sources.databases.tables import UNCOUNTED, RemoteTable, can_run_in_place, fields_of
from towline.core.query.sources.model import SourceError

if TYPE_CHECKING:
    from towline.core.query.sources.databases.database import Database, Relation

T = TypeVar("T")

CHECKS_AT_ONCE = 4


class Databases:
    """Safe to use from several threads."""

    def __init__(self, sources: Mapping[str, SourceConfig], timeout_seconds: float) -> None:
        self.sources = {name: config for name, config in sources.items() if config.path is None}
        self._timeout_seconds = timeout_seconds
        self.in_use: dict[int, Transactions] = {}
        """By the thread that runs the request."""
        self.before_waiting: Callable[[], None] = lambda: None
        """Called by a request's thread before it connects, and so may have to wait for long."""
        self._pools: dict[tuple[int, str], Pool] = {}
        """By process and URL, so that a fork never uses a connection of its parent's."""
        self._latest: dict[str, RemoteTable] = {}
        self._serials = itertools.count()

    @contextmanager
    def for_one_request(self) -> Iterator["Transactions"]:
        transactions = self.in_use[threading.get_ident()] = Transactions(self)
        try:
            yield transactions
        finally:
            del self.in_use[threading.get_ident()]
            transactions.close()

    def pool(self, url: str) -> Pool:
        return self._pools.setdefault((os.getpid(), url), Pool(url, self._timeout_seconds))

    def close(self) -> None:
        for (process, _), pool in list(self._pools.items()):
            if process == os.getpid():
                pool.close()

    def table(self, name: str, url: str, relation: "Relation") -> RemoteTable:
        """The same object for as long as the engine vouches that nothing has changed."""
        latest = self._latest.get(name)
        if latest is None or relation.version is None or (latest.url, latest.relation) != (url, relation):
            fields, version = fields_of(relation, self.sources[name]), f"remote{next(self._serials)}"
            latest = RemoteTable(name, version, fields, UNCOUNTED, "", url=url, relation=relation)
            self._latest[name] = latest
        return latest

    def last_seen(self, name: str, url: str) -> "Relation | None":
        latest = self._latest.get(name)
        return latest.relation if latest and latest.url == url else None

    def is_still(self, name: str, url: str, relation: "Relation") -> bool:
        """Asks on a connection of its own whether a source has the same columns. If not, forgets them."""
        with suppress(SourceError):
            database = self.pool(url).take()
            try:
                if database.describe(self.sources[name].table or "") == relation:
                    return True
            finally:
                self.pool(url).give_back(database)
        self._latest.pop(name, None)
        return False


class Transactions:
    """One request has one on each database that it reads, so that its statements see the same data."""

    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._open: dict[str, Database] = {}
        self._lock = threading.Lock()
        """Keeps a cancellation from reaching a connection that has gone back to its pool."""
        self._copied: set[str] = set()
        self._given_up = self._may_guess = False
        self._checker: ThreadPoolExecutor | None = None
        self._checks: list[Future[bool]] = []
        """For each table whose columns were guessed, whether they were right."""

    def run(self, work: Callable[[], T]) -> T:
        """Does the work with some tables' last columns, and again if one of those has changed."""
        self._may_guess = True
        try:
            outcome = work()
            if self._guessed_right():
                return outcome
        except Exception:
            failures = [database.failure.code for database in self._open.values() if database.failure]
            if self._given_up or "timeout" in failures or self._guessed_right():
                raise
        self._may_guess = False
        return work()

    def _guessed_right(self) -> bool:
        # A check may be waiting for a connection.
        self._give_all_back()
        return all(check.result() for check in self._checks)

    def runs_in_place(self, source: str) -> bool:
        config = self._databases.sources.get(source)
        return config is not None and source not in self._copied and can_run_in_place(config)

    def read_from_a_copy(self, source: str) -> None:
        """For this request, if the source is one that can be copied."""
        config = self._databases.sources.get(source)
        if config and engine_of(config.address or "") == "postgresql":
            self._copied.add(source)

    def table(self, source: str) -> RemoteTable:
        config = self._databases.sources[source]
        if not config.table:
            raise SourceError("Set `table` to the table or view to read.")
        url = config.address or ""
        database = self.on(url)
        if (
            self._may_guess
            and database.is_slow_to_describe
            and (guess := self._databases.last_seen(source, url))
        ):
            self._checker = self._checker or ThreadPoolExecutor(CHECKS_AT_ONCE)
            self._checks.append(self._checker.submit(self._databases.is_still, source, url, guess))
            return self._databases.table(source, url, guess)
        return self._databases.table(source, url, database.describe(config.table))

    def on(self, url: str) -> "Database":
        database = self._open.get(url)
        # What one table was refused ends the transaction, but should not fail the next table.
        if database and database.failure and not database.failure.retryable:
            self._give_back(url)
        if url not in self._open:
            self._databases.before_waiting()
            self._open[url] = self._databases.pool(url).take()
            if self._given_up:
                self._open[url].give_up()
        return self._open[url]

    def give_up(self) -> None:
        """Any thread may call it."""
        self._given_up = True
        with self._lock:
            for database in list(self._open.values()):
                database.give_up()

    def close(self) -> None:
        self._give_all_back()
        if self._checker:
            self._checker.shutdown(wait=False, cancel_futures=True)

    def _give_all_back(self) -> None:
        for url in list(self._open):
            self._give_back(url)

    def _give_back(self, url: str) -> None:
        with self._lock:
            self._databases.pool(url).give_back(self._open.pop(url))
