"""Rows of Python values, from a caller or from a library that read a file."""

import csv
import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.stage import RawColumn, Reader, Stage, check_width, stage_csv

Row = Mapping[str, Any] | Sequence[Any]

_AS_THEY_ARE = frozenset({str, int, bool, date, datetime, time, type(None)})


def _spell(value: Any, column: RawColumn) -> Any:
    if isinstance(value, float | Decimal):
        column.decimal_mark = "."
        return None if value != value else value
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value


def stage_rows(
    connection: Connection, folder: Path, columns: list[RawColumn], rows: Iterable[Sequence[Any]]
) -> None:
    """Fill `raw` by way of a CSV file, which DuckDB reads a hundred times faster than parameters."""
    check_width(len(columns))
    path = folder / "rows.csv"
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for number, row in enumerate(rows, 1):
            if len(row) != len(columns):
                raise SourceError(f"Row {number} has {len(row)} values for {len(columns)} columns.")
            writer.writerow(
                [
                    value if type(value) in _AS_THEY_ARE else _spell(value, column)
                    for value, column in zip(row, columns, strict=True)
                ]
            )
    stage_csv(connection, path, len(columns), r"delim = ',', new_line = '\n'")


class RowsReader(Reader):
    def __init__(
        self, settings: Reading, rows: Callable[[], Iterable[Row]], version: Callable[[], Hashable]
    ) -> None:
        super().__init__(settings)
        self._rows = rows
        self._version = version

    def version(self) -> Hashable:
        return self._version()

    def stage(self, connection: Connection, folder: Path) -> Stage:
        rows, names = self._rows(), list(self.settings.types)
        if not names:
            rows = list(rows)
            if not all(isinstance(row, Mapping) for row in rows):
                raise SourceError("Give each row as a mapping from column names to values.")
            names = list(dict.fromkeys(key for row in rows for key in row))
        columns = [RawColumn(str(name), self.settings.types.get(name)) for name in names]
        ordered = ([row.get(name) for name in names] if isinstance(row, Mapping) else row for row in rows)
        stage_rows(connection, folder, columns, ordered)
        return Stage(columns)
