"""From a reader's raw cells to a typed, hashed table."""

import hashlib
from pathlib import Path

from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.model import Field, FieldType, Table
from towline.core.query.sources.stage import Reader

_TYPES: list[tuple[FieldType, str, str]] = [
    ("integer", "BIGINT", r"-?\d+"),
    ("decimal", "DECIMAL(18,2)", r"-?\d+(\.\d\d?)?"),
    ("float", "DOUBLE", r"-?\d+(\.\d+)?"),
    ("date", "DATE", r"\d{4}[-/]\d\d[-/]\d\d"),
    ("timestamp", "TIMESTAMP", r"\d{4}-\d\d-\d\d[ T].*"),
    ("boolean", "BOOLEAN", "(?i)true|false"),
    ("text", "VARCHAR", "(?s).*"),
]


def load(name: str, sql: str, reader: Reader, connection: Connection, folder: Path) -> Table:
    fields = []
    for index, column in enumerate(reader.stage(connection, folder).columns):
        for kind, sql_type, pattern in _TYPES:
            misfit = f"FROM raw WHERE NOT regexp_full_match(nullif(c{index}, 'NA'), '{pattern}') LIMIT 1"
            if column.type in (None, kind) and not connection.execute(misfit).fetchall():
                fields.append(Field(column.name, kind, f"c{index}", sql_type, 2 * (kind == "decimal")))
                break
    casts = ", ".join(f"nullif({f.sql}, 'NA')::{f.sql_type} AS {f.sql}" for f in fields)
    [(count,)] = connection.execute(f"CREATE TABLE {sql} AS SELECT {casts} FROM raw").fetchall()
    connection.execute(f"COPY {sql} TO {literal(folder / 'typed.csv')}")
    return Table(
        name, sql, tuple(fields), count, hashlib.sha256((folder / "typed.csv").read_bytes()).hexdigest()
    )
