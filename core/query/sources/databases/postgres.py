"""PostgreSQL, also through a pool."""

import math
import os
import socket
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import psycopg
from psycopg import errors, sql
from sqlalchemy import ARRAY, Double, Integer, Numeric, Text, and_, cast, func, literal, literal_column
from sqlalchemy.dialects.postgresql.base import PGDialect

from towline.core.query.sources.databases import database
from towline.core.query.sources.databases.database import (
    CONNECT_SECONDS,
    Column,
    Database,
    ForeignKey,
    Relation,
    Row,
    Sql,
)
from towline.core.query.sources.model import FieldType, SourceError

# Behind a pool the session goes to other programs next, so nothing may outlast the transaction.
_BEGIN = f"""
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = {{}};
    SET LOCAL lock_timeout = '{CONNECT_SECONDS}s'; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO';
    SET LOCAL extra_float_digits = 1
"""
# Each row is a column, after four facts about the table. The fourth is its version, if it has one:
# a view or a row security rule may read the clock, and a foreign table changes with no commit here.
_COLUMNS = """
    SELECT n.nspname, c.relname, c.relkind = 'r' AND c.relhassubclass,
        CASE WHEN c.relkind IN ('r', 'p', 'm') AND NOT c.relrowsecurity AND NOT EXISTS (
            SELECT FROM pg_inherits JOIN pg_class child ON child.oid = inhrelid WHERE child.relkind = 'f'
        ) THEN pg_postmaster_start_time() || ' ' || pg_current_snapshot()::text END,
        a.attname, coalesce(nullif(t.typbasetype, 0), t.oid)::regtype::text,
        greatest(a.atttypmod, t.typtypmod), coalesce(l.collisdeterministic, true),
        (SELECT array_position(conkey, a.attnum) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid
        LEFT JOIN pg_collation l ON l.oid = a.attcollation
    WHERE c.oid = coalesce(to_regclass($1), to_regclass($2)) AND a.attnum > 0 AND NOT a.attisdropped
        AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')
    ORDER BY a.attnum
"""
_TABLES = """
    SELECT n.nspname || '.' || c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'm', 'v', 'f') AND NOT c.relispartition
        AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY 1
"""
_FOREIGN_KEYS = """
    SELECT n.nspname || '.' || c.relname, json_object_agg(own.attname, other.attname)
    FROM pg_constraint k JOIN pg_class c ON c.oid = k.confrelid JOIN pg_namespace n ON n.oid = c.relnamespace
        CROSS JOIN unnest(k.conkey, k.confkey) pair(own_number, other_number)
        JOIN pg_attribute own ON (own.attrelid, own.attnum) = (k.conrelid, own_number)
        JOIN pg_attribute other ON (other.attrelid, other.attnum) = (k.confrelid, other_number)
    WHERE k.contype = 'f' AND k.conrelid = to_regclass($1) AND k.conparentid = 0
    GROUP BY k.conname, 1 ORDER BY k.conname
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
_PLAIN_TEXT = ("text", "character varying")
_NAN: Sql = literal_column("'NaN'")


def _column(name: str, stored_as: str, modifier: int, deterministic: bool, key_rank: int | None) -> Column:
    kind, scale = _TYPES.get(stored_as, "text"), None
    if kind != "decimal":
        scale = 0
    elif modifier >= 0:
        # The places are the low 11 bits, with a sign.
        scale = max(((modifier - 4) & 0x7FF ^ 0x400) - 0x400, 0)
    utc = stored_as == "timestamp with time zone"
    return Column(name, kind, stored_as if deterministic else f"collated {stored_as}", scale, utc, key_rank)


class Postgres(Database):
    dialect = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
    driver_errors = (psycopg.Error,)

    _connection: psycopg.Connection[Any] | None = None

    @property
    def connection(self) -> psycopg.Connection[Any]:
        """For use in a `working` block."""
        assert self._connection
        return self._connection

    def _connect(self) -> None:
        self._connection = psycopg.connect(
            self._url,
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.RawCursor,
            connect_timeout=CONNECT_SECONDS,
            tcp_user_timeout=1000 * CONNECT_SECONDS,
            client_encoding="utf8",
            application_name="towline",
        )
        self._is_unicode = self._connection.info.parameter_status("server_encoding") == "UTF8"

    def _begin(self) -> None:
        self.connection.execute(_BEGIN.format(math.ceil(self._timeout_seconds * 1000)))

    def _roll_back(self) -> None:
        self.connection.rollback()

    def _rows(self, sql: str, parameters: Sequence[Any]) -> Iterator[Row]:
        with self.connection.cursor() as cursor:
            yield from cursor.stream(sql, parameters)

    def _cancel(self) -> None:
        if self._connection:
            with socket.socket(fileno=os.dup(self._connection.fileno())) as line:
                try:
                    self._connection.cancel_safe(timeout=CONNECT_SECONDS)
                finally:
                    # A server that has frozen would leave the reader waiting.
                    line.shutdown(socket.SHUT_RDWR)

    def _end(self) -> None:
        if self._connection:
            try:
                # A pool would otherwise have to drop its connection to the server.
                self._roll_back()
            finally:
                self._connection.close()

    def _explain(self, error: Exception) -> SourceError:
        state = getattr(error, "sqlstate", None)
        if isinstance(error, errors.QueryCanceled | errors.LockNotAvailable):
            return database.too_slow()
        if isinstance(error, errors.UndefinedColumn | errors.UndefinedTable | errors.SerializationFailure):
            return database.changed()
        if isinstance(error, psycopg.DataError):
            return database.out_of_range()
        if isinstance(error, psycopg.OperationalError) and (not state or state[:2] in ("08", "57")):
            # A refused login has no code, only the server's words.
            if any(words in str(error) for words in ("authentication failed", "pg_hba", "no password")):
                return database.refused("the user or the password is wrong")
            if "does not exist" in str(error):
                return database.refused("the user or the database does not exist")
            return database.unreachable()
        return database.refused(type(error).__name__) if state else SourceError("Its URL is not valid.")

    def _describe(self, names: list[str]) -> Relation:
        names = [names[0], ".".join(names[1:])] if names[1:] else names
        spellings = [sql.Identifier(*each).as_string() for each in (names, map(str.lower, names))]
        if not (found := list(self.rows(_COLUMNS, spellings))):
            raise database.no_such_table()
        schema, name, has_heirs, version = found[0][:4]
        return Relation((schema, name), tuple(_column(*row[4:]) for row in found), version, has_heirs)

    def tables(self) -> list[str]:
        return [name for (name,) in self.rows(_TABLES)]

    def foreign_keys(self, relation: Relation) -> list[ForeignKey]:
        name = sql.Identifier(*relation.names).as_string()
        return [ForeignKey(to, on) for to, on in self.rows(_FOREIGN_KEYS, [name])]

    def value(self, column: Column, stored: Sql) -> Sql:
        match column.stored_as:
            case "money":
                return cast(stored, Numeric)
            case "real":
                # As it is written, so that 0.1 stays 0.1.
                return func.nullif(cast(cast(stored, Text), Double), _NAN)
            case "numeric" | "double precision":
                return func.nullif(stored, _NAN)
        if column.type == "text" and column.stored_as not in _PLAIN_TEXT:
            return cast(stored, Text).collate("C")
        return stored

    def is_indexable(self, column: Column) -> bool:
        return column.stored_as in ("numeric", "double precision")

    def count_empty(self, value: Sql) -> Sql:
        return func.count().filter(value.is_(None))

    def spoilt_sum(self, column: Column, stored: Sql) -> Sql | None:
        # Testing each cell for NaN would add a quarter to the time.
        return func.sum(stored) == _NAN if column.stored_as == "numeric" else None

    def in_order(self, text: Sql) -> Sql:
        return cast(text, Text).collate("C")

    def has_other_than(self, text: Sql, characters: str) -> Sql:
        if not self._is_unicode:
            return self.in_order(text).op("~", is_comparison=True)(literal("[^\x01-\x7f]"))
        # The first test is much the quicker, and few texts pass it.
        return and_(
            func.octet_length(text) > func.length(text),
            self.in_order(text).op("~", is_comparison=True)(literal(f"[^{characters}]")),
        )

    def contains(self, text: Sql, lower_case: str) -> Sql:
        return func.strpos(func.lower(self.in_order(text)), literal(lower_case)) > literal_column("0")

    def offset_at(self, moment: Sql, edges: Sequence[int], offsets: Sequence[int]) -> Sql:
        bins = ",".join(f"{datetime.fromtimestamp(edge, UTC):%Y-%m-%dT%H:%M:%S}" for edge in edges)
        values: Sql = literal_column(f"(ARRAY{list(offsets)})", ARRAY(Integer))
        return values[func.width_bucket(moment, literal_column(f"'{{{bins}}}'"))]

    def later(self, moment: Sql, seconds: Sql) -> Sql:
        return moment.op("+")(seconds.op("*")(literal_column("INTERVAL '1 second'")).self_group())

    def period(self, moment: Sql, grain: str) -> Sql:
        return func.date_trunc(literal_column(f"'{grain}'"), moment)
