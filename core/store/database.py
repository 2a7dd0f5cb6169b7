"""The little that differs between SQLite and PostgreSQL."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Protocol

from sqlalchemy import Engine

from towline.core.base.settings import Settings
from towline.core.store.sql import DialectName, EarlyRead

Counters = dict[str, int]

SAVEPOINT, UNDO, RELEASE = "SAVEPOINT work", "ROLLBACK TO SAVEPOINT work", "RELEASE SAVEPOINT work"


class Busy(Exception):
    """Another program holds the write lock. The connection is sound, and nothing was begun."""


class UnknownCulprit(Exception):
    """One of several statements that were sent together failed. Nothing was committed."""


class Database(Protocol):
    dialect: DialectName
    in_process: bool
    """Statements take microseconds and no other server writes, so they may run on the event loop."""
    failures: tuple[type[Exception], ...]
    """The driver's errors that mean the database is unwell, not that a statement is wrong."""

    def is_outage(self, error: Exception) -> bool:
        """Whether it is one of `failures`, and certainly no fault of the statement."""

    def lock(self) -> None:
        """Take whatever keeps out a server that must not share the database."""

    def unlock(self) -> None: ...

    def is_recovering(self) -> bool:
        """Whether it is running, but not yet taking connections."""

    def engine(self, *, writable: bool = True) -> Engine:
        """For migrations and copies. A transaction excludes other writers, or else reads one snapshot."""

    def prepare(self) -> None:
        """What a server does once, after the migrations."""

    def connect(self, *, writable: bool) -> Any:
        """Its cursors also have `send` and `send_many`, for statements whose answers nobody needs."""

    def begin(
        self, cursor: Any, *, writable: bool, known: Counters | None, early: Sequence[EarlyRead] = ()
    ) -> tuple[int, Counters]:
        """Open a transaction. Return the time and the counters, which may be the `known` ones."""

    def commit(self, cursor: Any, topics: Collection[str]) -> None: ...

    def cut(self, cursor: Any) -> None:
        """From another thread, make the statement that is running fail."""

    async def listen(self, publish: Callable[[Iterable[str]], None]) -> None:
        """Publish the topics of other servers' commits, until cancelled."""


def choose(settings: Settings) -> Database:
    if settings.database_url:
        from towline.core.store.postgres import Postgres

        return Postgres(settings.database_url.get_secret_value())
    from towline.core.store.sqlite import FILE_NAME, Sqlite

    return Sqlite(settings.data_dir / FILE_NAME)
