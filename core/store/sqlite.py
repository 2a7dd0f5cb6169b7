"""SQLite: one file, one server, every commit synced."""

import sqlite3
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import Engine, NullPool, create_engine, event

from towline.core.clock import system_clock
from towline.core.errors import CannotStart
from towline.core.store.database import Counters
from towline.core.store.sql import DialectName

FILE_NAME = "towline.db"


class Sqlite:
    dialect: DialectName = "sqlite"
    in_process = True
    failures: tuple[type[Exception], ...] = (sqlite3.OperationalError,)

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path.with_suffix(".lock"), mode=0o600, thread_local=False)

    def claim(self) -> None:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise CannotStart(
                f"Another Towline server is using {self.path}. Stop it, choose another --data-dir, "
                "or set TOWLINE_DATABASE_URL to run several on PostgreSQL."
            ) from None
        if not self.path.exists():
            self.path.touch(mode=0o600)

    def release(self) -> None:
        self._lock.release()

    def engine(self) -> Engine:
        engine = create_engine("sqlite://", creator=self._open, poolclass=NullPool)
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
        return engine

    def connect(self, *, writable: bool) -> sqlite3.Connection:
        connection = self._open()
        # A lost commit could hand out a fencing token twice, hence FULL.
        writer = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
        for pragma in (*(writer if writable else ("query_only=ON",)), "temp_store=MEMORY"):
            connection.execute(f"PRAGMA {pragma}").close()
        return connection

    def _open(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, isolation_level=None, check_same_thread=False, cached_statements=1024
        )

    def begin(self, cursor: Any, *, writable: bool, known: Counters | None) -> tuple[int, Counters]:
        cursor.execute("BEGIN IMMEDIATE" if writable else "BEGIN")
        if known is None:
            known = dict(cursor.execute("SELECT name, value FROM counters"))
        return system_clock(), known

    def commit(self, cursor: Any, topics: Collection[str]) -> None:
        cursor.execute("COMMIT")

    async def listen(self, publish: Callable[[Iterable[str]], None]) -> None:
        """No other server writes to this file."""
