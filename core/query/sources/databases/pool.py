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
        """Ends its transaction."""
        is_kept = False
        try:
            is_kept = database.renew()
        finally:
            if is_kept:
                self._keep(database)
            else:
                self._discard(database)

    def close(self) -> None:
        """A connection that is in use is closed when it is given back."""
        with self._changed:
            self._closed = True
            for database in list(self._idle):
                self._close_if_idle(database)

    def _has_room(self) -> bool:
        return bool(self._idle) or len(self._expiry) < MAX_CONNECTIONS

    def _keep(self, database: "Database") -> None:
        with self._changed:
            seconds = self._expiry[database] - monotonic()
            if self._closed or seconds <= 0:
                self._discard(database)
                return
            timer = self._idle[database] = threading.Timer(seconds, self._close_if_idle, [database])
            timer.daemon = True
            timer.start()
            self._changed.notify()

    def _close_if_idle(self, database: "Database") -> None:
        """With no transaction, closing does not wait for the database."""
        with self._changed:
            if database in self._idle:
                self._idle.pop(database).cancel()
                self._discard(database)

    def _discard(self, database: "Database") -> None:
        try:
            database.close()
        finally:
            with self._changed:
                del self._expiry[database]
                self._changed.notify()
