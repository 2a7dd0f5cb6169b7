"""PostgreSQL: replicas take turns through one advisory lock, and wake each other with NOTIFY."""

import asyncio
import json
import os
import secrets
import socket
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
import structlog
from psycopg.conninfo import conninfo_attempts, conninfo_to_dict, make_conninfo
from sqlalchemy import Engine, NullPool, create_engine

from towline.core.base.errors import CannotStart
from towline.core.store.database import Counters
from towline.core.store.hub import EVERYTHING
from towline.core.store.pipeline import PipelinedCursor, Spoilt
from towline.core.store.sql import DialectName, EarlyRead

log = structlog.get_logger()

T = TypeVar("T")

MAX_NOTIFY_BYTES = 7_900
RECONNECT_SECONDS = 0.5
POOL_PROBE_SECONDS = 3
FROZEN_SECONDS = 10
"""A replica that holds the lock and says nothing for this long is disconnected by one that waits."""

_KEY = int.from_bytes(b"towline")
_LOCK = f"SELECT set_config('lock_timeout', '1s', true), {{}}({_KEY}), set_config('lock_timeout', '0', true)"
_BEGIN = {
    # Under READ COMMITTED, each statement after the lock sees all that its last holder wrote.
    True: ["BEGIN ISOLATION LEVEL READ COMMITTED", _LOCK.format("pg_advisory_xact_lock")],
    False: ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"],
}
# PostgreSQL's own idle time-out misses a client that stops in the middle of a pipeline or of an answer.
_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {_KEY}
      AND datname = current_database() AND usename = session_user AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - make_interval(secs => %s)
"""
_WRITER = (
    # A statement prepared while its table was small would go on scanning it as it grows.
    "SET enable_seqscan = off",
    # For replicas that connect as different users, and so cannot disconnect each other.
    "SET idle_in_transaction_session_timeout = '20s'",
    # An answer promises that the commit is on disk.
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'",
)
_STATE = (
    "SELECT name, value FROM counters "
    "UNION ALL SELECT '', (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
)
_DEFAULTS = {
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
}


class Postgres:
    dialect: DialectName = "postgresql"
    in_process = False
    failures: tuple[type[Exception], ...] = (psycopg.OperationalError, psycopg.InternalError)

    def __init__(self, url: str) -> None:
        if not url.startswith(("postgresql://", "postgres://")):
            raise CannotStart("TOWLINE_DATABASE_URL must begin with postgresql://. Unset it to use SQLite.")
        try:
            options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url)}
        except psycopg.ProgrammingError:
            # The driver's message would repeat the URL, password and all.
            raise CannotStart("TOWLINE_DATABASE_URL is not a valid PostgreSQL URL.") from None
        self.conninfo = make_conninfo(**options)
        # Of several hosts in the URL, a server uses the one that is the primary when it connects.
        self._primary = make_conninfo(**{"target_session_attrs": "primary", **options})
        self._replica = secrets.token_hex(4)

    def is_outage(self, error: Exception) -> bool:
        return isinstance(error, self.failures)

    def lock(self) -> None:
        """Any number of servers may share the database."""

    def unlock(self) -> None:
        """Nothing was locked."""

    def is_recovering(self) -> bool:
        """Whether any of its hosts is. A ping of several gives only the last one's state."""
        with suppress(psycopg.Error):
            for host in conninfo_attempts(conninfo_to_dict(self.conninfo)):
                if psycopg.pq.PGconn.ping(make_conninfo("", **host).encode()) == psycopg.pq.Ping.REJECT:
                    return True
        return False

    def engine(self, *, writable: bool = True) -> Engine:
        def connect() -> psycopg.Connection[Any]:
            conninfo = self._primary if writable else self.conninfo
            connection = psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
            try:
                _require_unicode(connection)
                if writable:
                    _require_own_session(connection, conninfo)
                    lock = f"BEGIN; {_LOCK.format('pg_advisory_lock')}; COMMIT"
                    _in_turn(connection, lambda: connection.execute(lock))
            except BaseException:
                connection.close()
                raise
            connection.autocommit, connection.read_only = False, not writable
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            return connection

        return create_engine("postgresql+psycopg://", creator=connect, poolclass=NullPool)

    def prepare(self) -> None:
        """PostgreSQL reuses freed space by itself."""

    def connect(self, *, writable: bool) -> psycopg.Connection[Any]:
        connection = psycopg.connect(
            self._primary, autocommit=True, prepare_threshold=2, cursor_factory=PipelinedCursor
        )
        connection.prepared_max = 1024
        connection.execute("; ".join(("SET jit = off", *(_WRITER if writable else ()))))
        return connection

    def begin(
        self, cursor: Any, *, writable: bool, known: Counters | None, early: Sequence[EarlyRead] = ()
    ) -> tuple[int, Counters]:
        opening = [(text, None) for text in _BEGIN[writable]]
        reads = [(read.query.compiled(self.dialect).text, read.parameters) for read in early]
        answers = _in_turn(cursor.connection, lambda: cursor.execute_all([*opening, (_STATE, None), *reads]))
        state, *found = answers[len(opening) :]
        for read, answer in zip(early, found, strict=True):
            read.rows = answer.fetchall()
        counters = dict(state.fetchall())
        now = counters.pop("")
        if writable:
            cursor.start_remembering(others_wrote=counters != known)
        else:
            cursor.stop_remembering()
        return now, counters

    def commit(self, cursor: Any, topics: Collection[str]) -> None:
        if topics:
            payload = json.dumps([self._replica, *topics])
            if len(payload) > MAX_NOTIFY_BYTES:
                payload = json.dumps([self._replica, EVERYTHING])
            cursor.send("SELECT pg_notify('towline', %s)", [payload])
        # PostgreSQL answers a spoilt transaction's COMMIT with a quiet ROLLBACK.
        if cursor.execute("COMMIT").statusmessage != "COMMIT":
            raise Spoilt("a statement failed, so the transaction was rolled back")

    def cut(self, cursor: Any) -> None:
        with (
            suppress(psycopg.Error, OSError),
            socket.socket(fileno=os.dup(cursor.connection.fileno())) as line,
        ):
            line.shutdown(socket.SHUT_RDWR)

    async def listen(self, publish: Callable[[Iterable[str]], None]) -> None:
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(
                    self._primary, autocommit=True
                ) as connection:
                    # PostgreSQL keeps every notification until a frozen listener has read it or is dropped.
                    await connection.execute("SET tcp_user_timeout = '60s'; LISTEN towline")
                    publish([EVERYTHING])
                    async for notice in connection.notifies():
                        replica, *topics = json.loads(notice.payload)
                        if replica != self._replica:
                            publish(topics)
            except psycopg.Error as error:
                log.debug("Lost PostgreSQL's notifications; reconnecting", cause=str(error))
                await asyncio.sleep(RECONNECT_SECONDS)


def _in_turn(connection: psycopg.Connection[Any], begin: Callable[[], T]) -> T:
    """Run statements that begin a transaction and may wait for the lock."""
    while True:
        try:
            return begin()
        except psycopg.errors.LockNotAvailable:
            connection.execute("ROLLBACK")
            if connection.execute(_EVICT, [FROZEN_SECONDS]).fetchall():
                log.warning("Another replica froze in the middle of a write, and was disconnected")


def _require_own_session(connection: psycopg.Connection[Any], conninfo: str) -> None:
    """A pool that lends a session for one transaction at a time loses its locks and its notifications."""
    if connection.execute("SELECT pg_backend_pid()").fetchall() == [(connection.info.backend_pid,)]:
        return
    # There is a pool or a proxy in between. Only one that keeps the session passes a notification on.
    channel = f"towline_{secrets.token_hex(8)}"
    connection.execute(f"LISTEN {channel}")
    with psycopg.connect(conninfo, autocommit=True) as other:
        other.execute(f"NOTIFY {channel}")
    heard = list(connection.notifies(timeout=POOL_PROBE_SECONDS, stop_after=1))
    connection.execute(f"UNLISTEN {channel}")
    if not heard:
        raise CannotStart(
            "The database URL leads to a connection pool in transaction mode, where Towline's locks and "
            "notifications would be lost. Use PostgreSQL's own address, or a pool in session mode. "
            "Nothing was changed."
        )


def _require_unicode(connection: psycopg.Connection[Any]) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise CannotStart(
            f"The database's encoding is {encoding}, which cannot hold every message. "
            "Create one with ENCODING 'UTF8'."
        )
