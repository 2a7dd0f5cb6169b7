"""A table or view of a PostgreSQL database, in read-only transactions."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors, sql

from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import LOAD_TIMEOUT_SECONDS, Connection
from towline.core.query.sources.model import FieldType, SourceError
from towline.core.query.sources.stage import RawColumn, Reader, Stage, check_staged, stage_csv

CONNECT_SECONDS = 5

# Behind a pool the session goes to other programs next, so nothing may outlast the transaction.
_BEGIN = f"""
    BEGIN READ ONLY; SET LOCAL statement_timeout = '{LOAD_TIMEOUT_SECONDS}s';
    SET LOCAL lock_timeout = '{CONNECT_SECONDS}s'; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO';
    SET LOCAL extra_float_digits = 1
"""
# A view or a row security rule may read the clock, and a foreign table changes with no commit here.
_RELATION = """
    SELECT n.nspname, c.relname, c.oid, c.relkind IN ('r', 'p', 'm') AND NOT c.relrowsecurity,
        pg_current_snapshot()::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = coalesce(to_regclass(%s), to_regclass(%s))
"""
_COLUMNS = """
    SELECT a.attname, coalesce(nullif(t.typbasetype, 0), t.oid)::regtype::text,
        (SELECT array_position(conkey, a.attnum) FROM pg_constraint
         WHERE conrelid = a.attrelid AND contype = 'p')
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = %s AND a.attnum > 0 AND NOT a.attisdropped
        AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')
    ORDER BY a.attnum
"""
_TYPES: dict[str, FieldType] = {
    "smallint": "integer",
    "integer": "integer",
    "bigint": "integer",
    "numeric": "decimal",
    "money": "decimal",
    "real": "float",
    "double precision": "float",
    "boolean": "boolean",
    "date": "date",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamp",
}


def _cell(name: str, type_name: str) -> sql.Composed:
    cast = "::numeric" if type_name == "money" else "" if type_name in _TYPES else '::text COLLATE "C"'
    return sql.Identifier(name) + sql.SQL(cast)


class PostgresReader(Reader):
    def __init__(self, settings: Reading, url: str) -> None:
        super().__init__(settings)
        self._url = url
        self._database: psycopg.Connection[Any] | None = None
        self._snapshot: Hashable = None
        self._version: Hashable = None
        self._columns: list[tuple[str, str, int | None]] = []
        self._select = sql.Composed([])

    @contextmanager
    def _open(self) -> Iterator[psycopg.Connection[Any]]:
        # The driver's messages hold hosts, user names and parts of the URL, so none is passed on.
        try:
            if self._database is None:
                self._database = psycopg.connect(
                    self._url,
                    autocommit=True,
                    prepare_threshold=None,
                    connect_timeout=CONNECT_SECONDS,
                    tcp_user_timeout=30_000,
                    client_encoding="utf8",
                    application_name="towline",
                )
            self._database.execute(_BEGIN)
            try:
                yield self._database
            except BaseException:
                self.close()
                raise
            self._database.execute("ROLLBACK")
        except psycopg.Error as error:
            self.close()
            if isinstance(error, errors.QueryCanceled | errors.LockNotAvailable):
                raise SourceError("The database took too long to answer.", code="timeout") from None
            if isinstance(error, psycopg.OperationalError):
                raise SourceError(
                    "Cannot connect to the database. Check that it is up, and the URL's host, database, user "
                    "and password.",
                    code="network_error",
                ) from None
            reason = type(error).__name__ if error.sqlstate else "the URL is not valid"
            raise SourceError(f"The table cannot be read ({reason}).", code="source_refused") from None

    def version(self) -> Hashable:
        was_open = self._database is not None
        try:
            return self._check()
        except SourceError as error:
            if was_open and error.code == "network_error":
                return self._check()  # The database may have restarted since the last query.
            raise

    def _check(self) -> Hashable:
        if not self.settings.table:
            raise SourceError("Set `table` to the table or view to read.")
        with self._open() as database:
            parts = self.settings.table.split(".", 1)
            spellings = [parts, [part.lower() for part in parts]]
            found = database.execute(
                _RELATION, [sql.Identifier(*s).as_string() for s in spellings]
            ).fetchone()
            if found is None:
                raise SourceError("The database has no such table or view. Check `table`.")
            schema, name, oid, changes_by_commit, snapshot = found
            if changes_by_commit and snapshot == self._snapshot:
                return self._version
            # Something in the cluster was written. A checksum made there says whether it was this table.
            self._columns = database.execute(_COLUMNS, [oid]).fetchall()
            if not self._columns:
                raise SourceError("The database user may read none of the table's columns.")
            self._select = sql.SQL("SELECT {} FROM {}").format(
                sql.SQL(", ").join(_cell(column, type_name) for column, type_name, _ in self._columns),
                sql.Identifier(schema, name),
            )
            checksum = sql.SQL("SELECT count(*), sum(hashtextextended(ROW(t.*)::text, 0)) FROM ({}) t")
            self._version = tuple(self._columns), database.execute(checksum.format(self._select)).fetchone()
            self._snapshot = snapshot
            return self._version

    def stage(self, connection: Connection, folder: Path) -> Stage:
        # A table has no order of its own, and an update moves a row.
        key = sorted((rank, position) for position, (*_, rank) in enumerate(self._columns, 1) if rank)
        order = [position for _, position in key] or range(1, len(self._columns) + 1)
        statement = sql.SQL("COPY ({} ORDER BY {}) TO STDOUT (FORMAT csv)").format(
            self._select, sql.SQL(", ").join(map(sql.Literal, order))
        )
        path = folder / "table.csv"
        with self._open() as database, path.open("wb") as file, database.cursor().copy(statement) as copy:
            size = 0
            for block in copy:
                size += file.write(block)
                check_staged(size)
        stage_csv(
            connection, path, len(self._columns), r"delim = ',', new_line = '\n', allow_quoted_nulls = false"
        )
        return Stage([RawColumn(name, _TYPES.get(kind, "text"), ".") for name, kind, _ in self._columns])

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = self._snapshot = None
