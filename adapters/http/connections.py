"""Bounds on open connections, so that those without a token, or idle ones, never keep a caller out."""

import asyncio
import resource
import time
from contextlib import suppress
from itertools import islice
from typing import Any

import structlog
from aiohttp import web

log = structlog.get_logger()

OTHER_FILES = 256
"""Kept for the database, the sources and Slack."""
MAX_STRANGERS = 256
STRANGER_SECONDS = 10
"""Of the connections that have shown no token for this long, only `MAX_STRANGERS` are kept."""
IDLE_CLOSED_AT_ONCE = 32
COMPLAIN_SECONDS = 60

_FILE_LIMITS = (1_048_576, 65_536, 10_240)


def raise_file_limit() -> None:
    """The usual limit is 1,024, and each waiting agent holds a file. Some systems refuse the largest."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _FILE_LIMITS:
        with suppress(ValueError, OSError):
            allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
            return


class Connections:
    def __init__(self) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.limit = files - min(OTHER_FILES, files // 4)
        self.room_for_waiters = self.limit * 3 // 4
        self._strangers: dict[Connection, float] = {}
        """When each was made, oldest first."""
        self._known: dict[Connection, asyncio.Task[Any] | None] = {}
        """The task that served, or still serves, each one's last request with a token."""
        self._complain_at = 0.0

    def add(self, newcomer: "Connection") -> None:
        now = time.monotonic()
        if len(self._strangers) + len(self._known) >= self.limit:
            self._close(self._least_needed() or [newcomer], "The limit of open files is reached")
        if newcomer.transport is not None:
            self._strangers[newcomer] = now
        while len(self._strangers) > MAX_STRANGERS:
            oldest, since = next(iter(self._strangers.items()))
            if now - since < STRANGER_SECONDS:
                break
            self._close([oldest], "Many connections have shown no token")

    def remove(self, connection: "Connection") -> None:
        self._strangers.pop(connection, None)
        self._known.pop(connection, None)

    def note_token(self, connection: "Connection") -> None:
        if connection.transport is not None:
            self._strangers.pop(connection, None)
            self._known[connection] = asyncio.current_task()

    def _least_needed(self) -> list["Connection"]:
        """A few strangers are most likely callers whose first request is on its way."""
        oldest_stranger = list(islice(self._strangers, 1))
        if len(self._strangers) > self.limit // 8:
            return oldest_stranger
        idle = (connection for connection, task in self._known.items() if task and task.done())
        return list(islice(idle, IDLE_CLOSED_AT_ONCE)) or oldest_stranger

    def _close(self, connections: list["Connection"], why: str) -> None:
        for connection in connections:
            self.remove(connection)
            connection.force_close()
        if (now := time.monotonic()) >= self._complain_at:
            self._complain_at = now + COMPLAIN_SECONDS
            log.warning(f"{why}, so the least needed connections are being closed", limit=self.limit)


class Connection(web.RequestHandler):
    def __init__(self, server: web.Server, among: Connections) -> None:
        options: dict[str, Any] = {"access_log": None, "auto_decompress": False}
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self.among = among

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.among.add(self)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.among.remove(self)
        super().connection_lost(exc)


def note_token(request: web.BaseRequest) -> None:
    """The request's token was accepted."""
    if isinstance(connection := request.protocol, Connection):
        connection.among.note_token(connection)
