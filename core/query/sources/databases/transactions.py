"""The databases of a config, and the transactions that one request has on them."""

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.databases.connect import engine_of
from towline.core.query.sources.databases.pool import Pool
from towline.core.query.sources.databases.tables import UNCOUNTED, RemoteTable, can_run_in_place, fields_of
from towline.core.query.sources.model import SourceError

if TYPE_CHECKING:
    from towline.core.query.sources.databases.database import Database, Relation


def _close(pools: Mapping[tuple[int, str], Pool]) -> None:
    for (process, _), pool in list(pools.items()):
        if process == os.getpid():
            pool.close()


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
        self.close = weakref.finalize(self, _close, self._pools)
        """A program that makes many of these and closes none must not use up its database's connections."""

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

    def table(self, name: str, url: str, relation: "Relation") -> RemoteTable:
        """The same object for as long as the engine vouches that nothing has changed."""
        latest = self._latest.get(name)
        if latest is None or relation.version is None or (latest.url, latest.relation) != (url, relation):
            fields, version = fields_of(relation, self.sources[name]), f"remote{next(self._serials)}"
            latest = RemoteTable(name, version, fields, UNCOUNTED, "", url=url, relation=relation)
            self._latest[name] = latest
        return latest


class Transactions:
    """One request has one on each database that it reads, so that its statements see the same data."""

    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._open: dict[str, Database] = {}
        self._lock = threading.Lock()
        """Keeps a cancellation from reaching a connection that has gone back to its pool."""
        self._copied: set[str] = set()
        self._given_up = False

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
        return self._databases.table(source, url, self.on(url).describe(config.table))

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
        for url in list(self._open):
            self._give_back(url)

    def _give_back(self, url: str) -> None:
        with self._lock:
            database = self._open.pop(url)
        self._databases.pool(url).give_back(database)
