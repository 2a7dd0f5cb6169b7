"""The little that differs between SQLite and PostgreSQL."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Protocol

from sqlalchemy import Engine

from towline.core.base.settings import Settings
from towline.core.store.sql import DialectName

Counters = dict[str, int]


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

    def connect(self, *, writable: bool) -> Any: ...

    def begin(self, cursor: Any, *, writable: bool, known: Counters | None) -> tuple[int, Counters]:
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
