"""SQLite: one file, one server, every commit synced."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import structlog
from filelock import FileLock, Timeout
from sqlalchemy import Engine, NullPool, create_engine, event

from towline.core.base.clock import system_clock
from towline.core.base.errors import CannotStart
from towline.core.store.database import Busy, Counters
from towline.core.store.sql import DialectName, EarlyRead

log = structlog.get_logger()

FILE_NAME = "towline.db"
READER_BUSY_SECONDS = 0.05
"""A reader is kept out only by a rare, exclusive lock. It waits on the event loop, so not for long."""
_INCREMENTAL = 2

_BEGIN = {True: "BEGIN IMMEDIATE", False: "BEGIN"}


class _Cursor(sqlite3.Cursor):
    """There is no round trip to save, so nothing is held back."""

    send = sqlite3.Cursor.execute
    send_many = sqlite3.Cursor.executemany


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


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

    def prepare(self) -> None:
        """Let the file shrink. For one that never could, this takes one rewrite of it."""
        with closing(self._open(writable=True)) as connection:
            try:
                if connection.execute("PRAGMA auto_vacuum").fetchall() != [(_INCREMENTAL,)]:
                    connection.executescript(f"PRAGMA auto_vacuum={_INCREMENTAL}; VACUUM")
            except sqlite3.OperationalError as error:
                log.warning("The database file cannot shrink. The next start tries again", cause=str(error))

    def connect(self, *, writable: bool) -> sqlite3.Connection:
        connection = self._open(writable, busy_seconds=0 if writable else READER_BUSY_SECONDS)
        # A lost commit could hand out a fencing token twice, hence FULL.
        writer = ["journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"]
        # Savepoints need no file. A reader's large sort does, or its memory grows with the table.
        writer += ["temp_store=MEMORY"]
        # A batch of usage changes pages all over the index of response ids. They should reach the log once
        # for each commit, and the file once for several. A cache that is always large slows small writes.
        writer += ["cache_spill=8000", "wal_autocheckpoint=4000"]
        # The log shrinks again after a long reader has made it grow.
        writer += [f"journal_size_limit={32 * 2**20}"]
        for pragma in writer if writable else ():
            connection.execute(f"PRAGMA {pragma}").close()
        return connection

    def _open(self, writable: bool, busy_seconds: float = 5) -> sqlite3.Connection:
        uri = f"{self.path.absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
        return sqlite3.connect(
            uri,
            uri=True,
            timeout=busy_seconds,
            factory=_Connection,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=1024,
        )

    def begin(
        self, cursor: Any, *, writable: bool, known: Counters | None, early: Sequence[EarlyRead] = ()
    ) -> tuple[int, Counters]:
        try:
            cursor.execute(_BEGIN[writable])
        except sqlite3.OperationalError as error:
            if writable and error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise Busy from None
            raise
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
