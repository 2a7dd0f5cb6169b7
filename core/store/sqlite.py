"""SQLite: one file, one server, every commit synced."""

import sqlite3
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import Engine, NullPool, create_engine, event

from towline.core.base.clock import system_clock
from towline.core.base.errors import CannotStart
from towline.core.store.database import Counters
from towline.core.store.sql import DialectName

FILE_NAME = "towline.db"

_BEGIN = {True: "BEGIN IMMEDIATE", False: "BEGIN"}


class Sqlite:
    dialect: DialectName = "sqlite"
    in_process = True
    failures: tuple[type[Exception], ...] = (sqlite3.OperationalError,)

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path.with_suffix(".lock"), mode=0o600, thread_local=False)

    def is_outage(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode != sqlite3.SQLITE_ERROR

    def lock(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise CannotStart(
                f"Another Towline server is using {self.path}. Stop it, choose another --data-dir, "
                "or set TOWLINE_DATABASE_URL to run several on PostgreSQL."
            ) from None
        if not self.path.exists():
            self.path.touch(mode=0o600)

    def unlock(self) -> None:
        self._lock.release()

    def is_recovering(self) -> bool:
        return False

    def engine(self, *, writable: bool = True) -> Engine:
        engine = create_engine("sqlite://", creator=lambda: self._open(writable), poolclass=NullPool)
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(_BEGIN[writable]))
        return engine

    def connect(self, *, writable: bool) -> sqlite3.Connection:
        connection = self._open(writable)
        # A lost commit could hand out a fencing token twice, hence FULL.
        writer = ["journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"]
        # Savepoints need no file. A reader's large sort does, or its memory grows with the table.
        writer += ["temp_store=MEMORY"]
        # A batch of usage changes pages all over the index of response ids. They should reach the log once
        # for each commit, and the file once for several. A cache that is always large slows small writes.
        writer += ["cache_spill=8000", "wal_autocheckpoint=4000"]
        for pragma in writer if writable else ():
            connection.execute(f"PRAGMA {pragma}").close()
        return connection

    def _open(self, writable: bool) -> sqlite3.Connection:
        uri = f"{self.path.absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
        return sqlite3.connect(
            uri, uri=True, isolation_level=None, check_same_thread=False, cached_statements=1024
        )

    def begin(self, cursor: Any, *, writable: bool, known: Counters | None) -> tuple[int, Counters]:
        cursor.execute(_BEGIN[writable])
        if known is None:
            known = dict(cursor.execute("SELECT name, value FROM counters"))
        return system_clock(), known

    def commit(self, cursor: Any, topics: Collection[str]) -> None:
        cursor.execute("COMMIT")

    def cut(self, cursor: Any) -> None:
        with suppress(sqlite3.ProgrammingError):
            cursor.connection.interrupt()

    async def listen(self, publish: Callable[[Iterable[str]], None]) -> None:
        """No other server writes to this file."""
