"""The connections to one database, which are kept for a while between requests."""

import threading
from time import monotonic
from typing import TYPE_CHECKING

from towline.core.query.sources.databases.connect import connect
from towline.core.query.sources.model import SourceError

if TYPE_CHECKING:
    from towline.core.query.sources.databases.database import Database

MAX_CONNECTIONS = 8
"""Further requests wait for their turn."""
KEPT_SECONDS = 60
"""An older connection gets no new request. So a changed password or address soon takes effect."""


class Pool:
    """Safe to use from several threads."""

    def __init__(self, url: str, timeout_seconds: float) -> None:
        self._url, self._timeout_seconds = url, timeout_seconds
        self._changed = threading.Condition()
        self._expiry: dict[Database, float] = {}
        """Every connection, with the moment until which it may be kept."""
        self._idle: dict[Database, threading.Timer] = {}
        """Those that are free, each with the timer that closes it."""
        self._ending: set[Database] = set()
        """Those that were given back, and whose transaction is not over yet."""
        self._closed = False

    def take(self) -> "Database":
        with self._changed:
            if not self._changed.wait_for(self._has_room, self._timeout_seconds):
                raise SourceError("The database is busy with other queries. Try again.", code="timeout")
            if self._idle:
                database, timer = self._idle.popitem()
                timer.cancel()
            else:
                database = connect(self._url, self._timeout_seconds)
                self._expiry[database] = monotonic() + KEPT_SECONDS
            return database

    def give_back(self, database: "Database") -> None:
        """The answer does not wait for the end of its transaction, but the program's exit does."""
        with self._changed:
            self._ending.add(database)
        threading.Thread(target=self._end_transaction, args=[database], daemon=False).start()

    def close(self) -> None:
        """A connection that is in use is closed when it is given back."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._ending)
            idle = list(self._idle)
        for database in idle:
            self._close_if_idle(database)

    def _has_room(self) -> bool:
        return bool(self._idle) or len(self._expiry) < MAX_CONNECTIONS

    def _end_transaction(self, database: "Database") -> None:
        is_kept = False
        try:
            is_kept = database.renew() and monotonic() < self._expiry[database] and not self._closed
            if not is_kept:
                database.close()
        finally:
            with self._changed:
                if is_kept:
                    seconds = self._expiry[database] - monotonic()
                    timer = self._idle[database] = threading.Timer(seconds, self._close_if_idle, [database])
                    timer.daemon = True
                    timer.start()
                else:
                    del self._expiry[database]
                self._ending.remove(database)
                self._changed.notify_all()

    def _close_if_idle(self, database: "Database") -> None:
        """With no transaction, closing does not wait for the database."""
        with self._changed:
            if database in self._idle:
                self._idle.pop(database).cancel()
                del self._expiry[database]
                database.close()
