"""PostgreSQL: replicas take turns through one advisory lock, and wake each other with NOTIFY."""

import asyncio
import json
import secrets
from collections.abc import Callable, Collection, Iterable
from typing import Any

import psycopg
import structlog
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Engine, NullPool, create_engine, event

from towline.core.errors import CannotStart
from towline.core.store.database import Counters
from towline.core.store.hub import EVERYTHING
from towline.core.store.sql import DialectName

log = structlog.get_logger()

MAX_NOTIFY_BYTES = 7_900
RECONNECT_SECONDS = 0.5

_LOCK = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'towline')})"
# Under READ COMMITTED, each statement after the lock sees all that its last holder wrote.
_ISOLATION = {True: f"READ COMMITTED; {_LOCK}", False: "REPEATABLE READ READ ONLY"}
_STATE = (
    "SELECT name, value FROM counters "
    "UNION ALL SELECT '', (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
)
_DEFAULTS = {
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
        self._replica = secrets.token_hex(4)

    def claim(self) -> None:
        """Any number of servers may share the database."""

    def release(self) -> None:
        """Nothing was claimed."""

    def engine(self, *, writable: bool = True) -> Engine:
        engine = create_engine(
            "postgresql+psycopg://", creator=lambda: psycopg.connect(self.conninfo), poolclass=NullPool
        )
        opening = f"SET TRANSACTION ISOLATION LEVEL {_ISOLATION[writable]}"
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(opening))
        return engine

    def connect(self, *, writable: bool) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self.conninfo, autocommit=True, prepare_threshold=2)
        connection.prepared_max = 1024
        connection.execute("SET jit = off")
        if writable:
            # A statement prepared while its table was small would go on scanning it as it grows.
            connection.execute("SET enable_seqscan = off")
            # A replica that freezes mid-batch must not hold the others' lock for ever.
            connection.execute("SET idle_in_transaction_session_timeout = '20s'")
        return connection

    def begin(self, cursor: Any, *, writable: bool, known: Counters | None) -> tuple[int, Counters]:
        cursor.execute(f"BEGIN ISOLATION LEVEL {_ISOLATION[writable]}; {_STATE}", prepare=False)
        while cursor.nextset():
            pass
        counters = dict(cursor.fetchall())
        return counters.pop(""), counters

    def commit(self, cursor: Any, topics: Collection[str]) -> None:
        if topics:
            payload = json.dumps([self._replica, *topics])
            if len(payload) > MAX_NOTIFY_BYTES:
                payload = json.dumps([self._replica, EVERYTHING])
            cursor.execute("SELECT pg_notify('towline', %s)", [payload])
        # PostgreSQL answers a spoilt transaction's COMMIT with a quiet ROLLBACK.
        if cursor.execute("COMMIT").statusmessage != "COMMIT":
            raise psycopg.InternalError("a statement failed, so the transaction was rolled back")

    async def listen(self, publish: Callable[[Iterable[str]], None]) -> None:
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(
                    self.conninfo, autocommit=True
                ) as connection:
                    await connection.execute("LISTEN towline")
                    publish([EVERYTHING])
                    async for notice in connection.notifies():
                        replica, *topics = json.loads(notice.payload)
                        if replica != self._replica:
                            publish(topics)
            except psycopg.OperationalError as error:
                log.debug("Lost PostgreSQL's notifications; reconnecting", cause=str(error))
                await asyncio.sleep(RECONNECT_SECONDS)
