"""Trino, and through it the warehouses and lakes that it has connectors for."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import requests
import trino
from sqlalchemy import case, func, literal, literal_column
from sqlalchemy.engine.default import DefaultDialect
from trino import constants, exceptions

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

_TYPES: dict[str, FieldType] = {
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint"), "integer"),
    "decimal": "decimal",
    "real": "float",
    "double": "float",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "timestamp with time zone": "timestamp",
}
_OPTIONS = ("ssl", "ssl_ca")
_TABLES = """
    SELECT table_cat, table_schem, table_name FROM system.jdbc.tables
    WHERE table_cat <> 'system' AND table_schem <> 'information_schema' {} ORDER BY 1, 2, 3
"""
_NOT_FOUND = ("TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND", "CATALOG_NOT_FOUND")
_NOT_NAMED = ("MISSING_SCHEMA_NAME", "MISSING_CATALOG_NAME")
_BUSY = ("SERVER_STARTING_UP", "SERVER_SHUTTING_DOWN", "NO_NODES_AVAILABLE", "QUERY_QUEUE_FULL")


class _Transaction(requests.Session):
    """Keeps to the transaction that Trino starts. The driver does so only for one that may write."""

    id: str | None = None

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if self.id:
            request.headers[constants.HEADER_TRANSACTION] = self.id
        response = super().send(request, **options)
        self.id = response.headers.get(constants.HEADER_STARTED_TRANSACTION, self.id)
        return response


def _column(name: str, spelt: str) -> Column:
    nested = spelt.startswith(("array", "map", "row"))
    stored_as = "nested" if nested else re.sub(r"\(.*\)", "", spelt)
    scale = int(spelt.rstrip(")").rpartition(",")[2]) if stored_as == "decimal" else 0
    return Column(
        name, _TYPES.get(stored_as, "text"), stored_as, scale, stored_as.endswith("stamp with time zone")
    )


class Trino(Database):
    dialect = DefaultDialect(paramstyle="qmark", supports_native_boolean=True)
    driver_errors = (exceptions.Error, exceptions.HttpError, requests.RequestException)

    _cursor: Any = None
    """The driver has no type annotations."""

    def _connect(self) -> None:
        address = address_of(self._url, _OPTIONS)
        asked = address.options.get("ssl", "false").lower() != "false" or "ssl_ca" in address.options
        secure = asked or bool(address.password) or address.port == constants.DEFAULT_TLS_PORT
        catalog, schema = [*address.path, None, None][:2]
        self._http = _Transaction()
        self._http.verify = address.options.get("ssl_ca", True)
        self._cursor = trino.dbapi.connect(  # type: ignore[no-untyped-call]
            host=f"[{address.host}]" if ":" in address.host else address.host,
            port=address.port,
            user=address.user,
            auth=trino.auth.BasicAuthentication(address.user, address.password) if address.password else None,
            http_scheme=constants.HTTPS if secure else constants.HTTP,
            http_session=self._http,
            catalog=catalog,
            schema=schema,
            source="towline",
            timezone="UTC",
            session_properties={"query_max_run_time": f"{math.ceil(self._timeout_seconds)}s"},
            request_timeout=(CONNECT_SECONDS, self._timeout_seconds + CONNECT_SECONDS),
            max_attempts=1,
            legacy_prepared_statements=False,
            encoding=None,
        ).cursor(stats_callback=self._stop_if_given_up)

    def _begin(self) -> None:
        list(self._rows("START TRANSACTION READ ONLY", ()))

    def _rows(self, sql: str, parameters: Sequence[Any]) -> Iterator[Row]:
        self._cursor.execute(sql, list(parameters))
        yield from iter(self._cursor.fetchone, None)
        if self._given_up:
            # The driver ends a cancelled query's rows as if they were whole.
            raise database.too_slow()

    def _stop_if_given_up(self, _: object) -> None:
        """Trino can cancel a statement only once it has answered it, which may be after `_cancel`."""
        if self._given_up:
            self._cancel()
            raise database.too_slow()

    def _cancel(self) -> None:
        if self._cursor:
            self._cursor.cancel()

    def _end(self) -> None:
        if self._cursor:
            with self._http:
                self._roll_back()

    def _roll_back(self) -> None:
        if self._cursor and self._http.id:
            try:
                self._cursor.connection.cursor().execute("ROLLBACK").fetchall()
            finally:
                self._http.id = None

    def _explain(self, error: Exception) -> SourceError:
        if not isinstance(error, exceptions.TrinoQueryError):
            if isinstance(error, exceptions.HttpError) and re.match(r"error 40[13]", str(error)):
                return database.refused("the user or the password is wrong")
            return database.unreachable()
        name = error.error_name or "an unknown error"
        if name in ("EXCEEDED_TIME_LIMIT", "USER_CANCELED"):
            return database.too_slow()
        if name in _NOT_FOUND:
            return database.no_such_table()
        if name in _NOT_NAMED:
            return SourceError("Write `table` as catalog.schema.table, or end the URL with /catalog/schema.")
        if name == "COLUMN_NOT_FOUND":
            return database.changed()
        if name == "NUMERIC_VALUE_OUT_OF_RANGE":
            return database.out_of_range()
        if name in _BUSY or error.error_type == "EXTERNAL":
            return SourceError(f"Trino cannot reach the data now ({name}). Try again.", code="network_error")
        return database.refused(name)

    def _describe(self, names: list[str]) -> Relation:
        quoted = ".".join(map(self.dialect.identifier_preparer.quote_identifier, names))
        with self.working():
            try:
                list(self._rows(f"SELECT * FROM {quoted} LIMIT 0", ()))
                found = [(column.name, str(column.type_code)) for column in self._cursor.description]
            except exceptions.TrinoUserError as error:
                if error.error_name != "PERMISSION_DENIED":
                    raise
                # The user may be allowed some of the columns. Listing those takes three times as long.
                self._roll_back()
                self._begin()
                found = [(name, spelt) for name, spelt, *_ in self._rows(f"SHOW COLUMNS FROM {quoted}", ())]
        return Relation(tuple(names), tuple(_column(*column) for column in found))

    def tables(self) -> list[str]:
        """Those of the URL's schema, or else of its catalog, or else of every catalog."""
        named = [name.lower() for name in address_of(self._url, _OPTIONS).path[:2]]
        only = " ".join(["AND table_cat = ?", "AND table_schem = ?"][: len(named)])
        return [".".join(names[len(named) :]) for names in self.rows(_TABLES.format(only), named)]

    def foreign_keys(self, relation: Relation) -> list[ForeignKey]:
        """Trino knows of none."""
        return []

    def value(self, column: Column, stored: Sql) -> Sql:
        match column.stored_as:
            case "real" | "double":
                # A real is read as it is written, so that 0.1 stays 0.1.
                wide = CastTo(CastTo(stored, "varchar"), "double") if column.stored_as == "real" else stored
                return case((~func.is_nan(stored), wide))
            case "timestamp with time zone":
                return CastTo(func.at_timezone(stored, literal_column("'UTC'")), "timestamp(6)")
            case "timestamp":
                return CastTo(stored, "timestamp(6)")
            case "char":
                return func.rtrim(CastTo(stored, "varchar"), literal_column("' '"))
            case "nested" | "json":
                return func.json_format(CastTo(stored, "json"))
            case "varbinary":
                return func.lower(func.to_hex(stored))
        return (
            CastTo(stored, "varchar") if column.type == "text" and column.stored_as != "varchar" else stored
        )

    def is_indexable(self, column: Column) -> bool:
        return column.stored_as in ("double", "timestamp with time zone")

    def summable(self, column: Column, value: Sql) -> Sql:
        return CastTo(value, "decimal(19, 0)") if column.stored_as == "bigint" else value

    def as_summable_integer(self, whole_float: Sql) -> Sql:
        return CastTo(CastTo(whole_float, "bigint"), "decimal(19, 0)")

    def offset_at(self, moment: Sql, edges: Sequence[int], offsets: Sequence[int]) -> Sql:
        # Trino plans one JSON text far sooner than an array of many numbers.
        bins = CastTo(literal_column(f"JSON '{json.dumps(edges)}'"), "array(double)")
        values = CastTo(literal_column(f"JSON '{json.dumps([None, *offsets])}'"), "array(bigint)")
        return func.element_at(
            values, func.width_bucket(func.to_unixtime(moment), bins) + literal_column("1")
        )

    def has_other_than(self, text: Sql, characters: str) -> Sql:
        return func.regexp_like(text, literal(f"[^{characters}]"))

    def contains(self, text: Sql, lower_case: str) -> Sql:
        return func.strpos(func.lower(text), literal(lower_case)) > literal_column("0")

    def later(self, moment: Sql, seconds: Sql) -> Sql:
        return func.date_add(literal_column("'second'"), seconds, moment)

    def period(self, moment: Sql, grain: str) -> Sql:
        return func.date_trunc(literal_column(f"'{grain}'"), moment)
