"""Rows of Python values, from a caller or from a library that read a file."""

import csv
import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.stage import RawColumn, Reader, Stage, check_staged, check_width, stage_csv

Row = Mapping[str, Any] | Sequence[Any]

_AS_THEY_ARE = frozenset({str, int, bool, date, datetime, time})
# A noncharacter, which Unicode sets aside for such use, keeps null apart from empty text.
_NULL = "\ufdd0"


def _spell(value: Any, column: RawColumn) -> Any:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return _NULL
    if isinstance(value, float | Decimal):
        column.decimal_mark = "."
        return _NULL if value != value else str(value)
    if isinstance(value, bytes):
        column.type = "text"
        return value.hex()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_json_value)
    return value


def _json_value(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else str(value)


def stage_rows(
    connection: Connection, folder: Path, columns: list[RawColumn], rows: Iterable[Sequence[Any]]
) -> None:
    """Fill `raw` by way of a CSV file, which DuckDB reads far faster than parameters.

    `columns` may grow while `rows` is read; earlier rows are null in the new ones.
    """
    path = folder / "rows.csv"
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        size = 0
        not_text: set[int] = set()
        shapes: set[tuple[type, ...]] = set()
        for number, row in enumerate(rows, 1):
            if len(row) != len(columns):
                raise SourceError(f"Row {number} has {len(row)} values for {len(columns)} columns.")
            if (shape := tuple(map(type, row))) not in shapes:
                shapes = {shape, *shapes} if len(shapes) < 100 else {shape}
                not_text.update(place for place, kind in enumerate(shape) if kind not in (str, type(None)))
            cells = [
                value if type(value) in _AS_THEY_ARE else _spell(value, column)
                for value, column in zip(row, columns, strict=True)
            ]
            size += writer.writerow(cells or [_NULL])
            check_staged(size)
    for place, column in enumerate(columns):
        column.all_text = place not in not_text
    options = rf"delim = ',', new_line = '\n', nullstr = {literal(_NULL)}, null_padding = true"
    stage_csv(connection, path, len(columns), f"{options}, parallel = false")


def stage_mappings(connection: Connection, folder: Path, rows: Iterable[Any]) -> list[RawColumn]:
    """Fill `raw` with a column for each key that any row has."""
    keys: dict[Any, None] = {}
    columns: list[RawColumn] = []

    def ordered() -> Iterator[list[Any]]:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise SourceError(f"Row {number} is not a mapping from column names to values.")
            if not row.keys() <= keys.keys():
                columns.extend(RawColumn(str(key)) for key in row if key not in keys)
                keys.update(dict.fromkeys(row))
                check_width(len(columns))
            yield list(map(row.get, keys))

    stage_rows(connection, folder, columns, ordered())
    return columns


class RowsReader(Reader):
    def __init__(
        self, settings: Reading, rows: Callable[[], Iterable[Row]], version: Callable[[], Hashable]
    ) -> None:
        super().__init__(settings)
        self._types = settings.types
        self._rows = rows
        self._version = version

    def version(self) -> Hashable:
        return self._version()

    def stage(self, connection: Connection, folder: Path) -> Stage:
        types = self._types
        if not types:
            # A caller's strings are often a CSV reader's, and so declare nothing.
            found = stage_mappings(connection, folder, self._rows())
            return Stage([replace(column, all_text=False) for column in found])
        columns = [RawColumn(name, kind, ".") for name, kind in types.items()]
        rows = (list(map(row.get, types)) if isinstance(row, Mapping) else row for row in self._rows())
        stage_rows(connection, folder, columns, rows)
        return Stage(columns)
