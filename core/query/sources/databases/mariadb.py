"""MariaDB."""

import ssl
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pymysql
from pymysql.constants import ER
from sqlalchemy import case, func, literal, literal_column, or_
from sqlalchemy.dialects.mysql.base import MySQLDialect

from towline.core.query.sources.databases import database
from towline.core.query.sources.databases.address import address_of
from towline.core.query.sources.databases.database import (
    CONNECT_SECONDS,
    CastTo,
    Column,
    Database,
    ForeignKey,
    Relation,
    Row,
    Sql,
)
from towline.core.query.sources.model import FieldType, SourceError

SORTED_BYTES = 16_384
"""MariaDB sorts text by only this much of it."""

# The empty mode keeps the server's own from changing what quotes, operators and empty text mean.
_SETTINGS = f"""
    SET SESSION sql_mode = '', time_zone = '+00:00', max_statement_time = %s, sql_select_limit = DEFAULT,
        lock_wait_timeout = {CONNECT_SECONDS}, max_sort_length = {SORTED_BYTES},
        sort_buffer_size = greatest(@@sort_buffer_size, {1_024 * SORTED_BYTES})
"""
_COLUMNS = """
    SELECT table_schema, column_name, data_type, column_type, numeric_scale, collation_name
    FROM information_schema.columns
    WHERE table_schema = coalesce(?, database()) AND table_name = ? AND privileges LIKE '%select%'
    ORDER BY ordinal_position
"""
_KEYS = """
    SELECT constraint_name, column_name, referenced_column_name,
        concat_ws('.', nullif(referenced_table_schema, database()), referenced_table_name)
    FROM information_schema.key_column_usage WHERE table_schema = ? AND table_name = ?
    ORDER BY constraint_name, ordinal_position
"""
_TABLES = """
    SELECT if(locate('.', table_name), concat(table_schema, '.', table_name), table_name)
    FROM information_schema.tables
    WHERE table_schema = database() AND table_type <> 'SEQUENCE' ORDER BY 1
"""
_TYPES: dict[str, FieldType] = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint", "year", "bit"), "integer"),
    "decimal": "decimal",
    "float": "float",
    "double": "float",
    "date": "date",
    "datetime": "timestamp",
    "timestamp": "timestamp",
}
_OPTIONS = ("ssl", "ssl_ca")
_STATEMENT_TIMEOUT, _UNKNOWN_VARIABLE, _OUT_OF_RANGE, _CONNECTION_KILLED = 1969, 1193, 1690, 1927
_READ_ONLY = 1792
_DRIVER_CODES = range(2_000, 3_000)
_SECONDS_BEFORE_1970 = 62_167_219_200
_ZERO: Sql = literal_column("0")


class MariaDb(Database):
    dialect = MySQLDialect(paramstyle="qmark", is_mariadb=True)
    driver_errors = (pymysql.Error,)

    _connection: "pymysql.Connection[Any] | None" = None

    def _open(self, timeout_seconds: float) -> "pymysql.Connection[Any]":
        address = address_of(self._url, _OPTIONS)
        verified = address.options.get("ssl", "false").lower() != "false" or "ssl_ca" in address.options
        try:
            context = ssl.create_default_context(cafile=address.options.get("ssl_ca")) if verified else None
        except OSError:
            raise SourceError("The file that its URL gives as `ssl_ca` cannot be read.") from None
        return pymysql.connect(
            host=address.host,
            port=address.port or 3306,
            user=address.user,
            password=address.password.encode(),
            database=next(iter(address.path), None),
            ssl=context,
            charset="utf8mb4",
            connect_timeout=CONNECT_SECONDS,
            read_timeout=timeout_seconds,
            cursorclass=pymysql.cursors.SSCursor,
            program_name="towline",
        )

    def _connect(self) -> None:
        self._connection = self._open(self._timeout_seconds + CONNECT_SECONDS)
        with self._connection.cursor() as cursor:
            cursor.execute(_SETTINGS, [self._timeout_seconds])
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    def _begin(self) -> None:
        assert self._connection
        # A connection learns that its rights to a database have changed only when it chooses that again.
        if path := address_of(self._url, _OPTIONS).path:
            self._connection.select_db(path[0])
        self._connection.query("START TRANSACTION READ ONLY")

    def _roll_back(self) -> None:
        assert self._connection
        self._connection.rollback()

    def _rows(self, sql: str, parameters: Sequence[Any]) -> Iterator[Row]:
        assert self._connection
        # The driver would write the values into the statement. This way the server binds them.
        using = f" USING {', '.join(['%s'] * len(parameters))}" if parameters else ""
        with self._connection.cursor() as cursor:
            cursor.execute(f"EXECUTE IMMEDIATE %s{using}", [sql, *parameters])
            yield from cursor

    def _cancel(self) -> None:
        if self._connection:
            with self._open(CONNECT_SECONDS) as other, other.cursor() as cursor:
                cursor.execute("KILL %s", [self._connection.thread_id()])  # type: ignore[no-untyped-call]

    def _end(self) -> None:
        if self._connection:
            self._connection.close()

    def _explain(self, error: Exception) -> SourceError:
        code = error.args[0] if error.args else 0
        if code in (_STATEMENT_TIMEOUT, ER.LOCK_WAIT_TIMEOUT, ER.QUERY_INTERRUPTED):
            return database.too_slow()
        if code in (ER.BAD_FIELD_ERROR, ER.NO_SUCH_TABLE, ER.TABLE_DEF_CHANGED):
            return database.changed()
        if code == _OUT_OF_RANGE:
            return database.out_of_range()
        if code == _UNKNOWN_VARIABLE:
            return SourceError("The server is not MariaDB. Reach MySQL through Trino.")
        if code == _READ_ONLY:
            return database.refused("the transaction is read-only")
        if code == ER.ACCESS_DENIED_ERROR:
            return database.refused("the user or the password is wrong")
        if code in _DRIVER_CODES or code in (0, ER.CON_COUNT_ERROR, ER.SERVER_SHUTDOWN, _CONNECTION_KILLED):
            return database.unreachable()
        names = (name for name, number in vars(ER).items() if number == code)
        return database.refused(next(names, f"error {code}" if isinstance(code, int) else "a driver error"))

    def _describe(self, names: list[str]) -> Relation:
        schema, name = (names[0], ".".join(names[1:])) if names[1:] else (None, names[0])
        if not (found := list(self.rows(_COLUMNS, [schema, name]))):
            raise database.no_such_table()
        schema = found[0][0]
        key = [row[1] for row in self.rows(_KEYS, [schema, name]) if row[0] == "PRIMARY"]
        columns = []
        for _, column, stored_as, spelt, scale, collation in found:
            # BOOLEAN is only another name for this type.
            kind = "boolean" if spelt in ("tinyint(1)", "bit(1)") else _TYPES.get(stored_as, "text")
            rank = key.index(column) + 1 if column in key else None
            places = scale if kind == "decimal" else 0
            columns.append(Column(column, kind, stored_as, places, stored_as == "timestamp", rank, collation))
        return Relation((schema, name), tuple(columns))

    def tables(self) -> list[str]:
        return [name for (name,) in self.rows(_TABLES)]

    def foreign_keys(self, relation: Relation) -> list[ForeignKey]:
        pairs = [row for row in self.rows(_KEYS, relation.names) if row[2]]
        return [
            ForeignKey(to, {own: other for _, own, other, _ in rows})
            for (_, to), rows in groupby(pairs, key=lambda row: (row[0], row[3]))
        ]

    def value(self, column: Column, stored: Sql) -> Sql:
        if column.type == "boolean":
            return stored != _ZERO
        if column.type in ("date", "timestamp"):
            # A day or a month of 0 is how MariaDB writes a date that it does not know.
            return case((func.to_days(stored) > _ZERO, stored))
        if column.stored_as in ("bit", "year"):
            return stored + _ZERO
        if column.stored_as == "float":
            # As it is written, so that 0.1 stays 0.1.
            return CastTo(CastTo(stored, "CHAR"), "DOUBLE")
        if column.type != "text":
            return stored
        if column.stored_as.endswith(("binary", "blob")):
            stored = func.lower(func.hex(stored))
        # The usual collations ignore case, accents and trailing spaces.
        return CastTo(stored, "CHAR CHARACTER SET utf8mb4").collate("utf8mb4_nopad_bin")

    def is_indexable(self, column: Column) -> bool:
        return column.stored_as in ("date", "datetime", "timestamp", "char", "varchar", "text")

    def sorted(self, value: Sql, direction: str) -> list[Sql]:
        return [value.desc()] if direction == "desc" else [value.is_(None), value]

    def as_summable_integer(self, whole_float: Sql) -> Sql:
        return CastTo(whole_float, "SIGNED")

    def has_other_than(self, text: Sql, characters: str) -> Sql:
        too_long = func.length(text) > literal_column(f"{SORTED_BYTES // 4 - 1:d}")
        return or_(too_long, text.op("REGEXP", is_comparison=True)(literal(f"[^{characters}]")))

    def contains(self, text: Sql, lower_case: str) -> Sql:
        return func.instr(func.lower(text), literal(lower_case)) > _ZERO

    def offset_at(self, moment: Sql, edges: Sequence[int], offsets: Sequence[int]) -> Sql:
        bins = ", ".join(f"{_SECONDS_BEFORE_1970 + edge:d}" for edge in edges)
        place = func.interval(func.to_seconds(moment), literal_column(bins))
        return CastTo(func.elt(place, literal_column(", ".join(map(str, offsets)))), "SIGNED")

    def later(self, moment: Sql, seconds: Sql) -> Sql:
        return func.timestampadd(literal_column("SECOND"), seconds, moment)

    def period(self, moment: Sql, grain: str) -> Sql:
        if grain == "week":
            return func.yearweek(moment, literal_column("3"))
        if grain == "quarter":
            return func.year(moment) * literal_column("4") + func.quarter(moment)
        spellings = {"hour": "%Y%m%d%H", "day": "%Y%m%d", "month": "%Y%m", "year": "%Y"}
        return func.date_format(moment, literal_column(f"'{spellings[grain]}'"))
