"""A source whose rows are only ever added. Each query loads just those that are new."""

import csv
import hashlib
import io
import itertools
import json
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from towline.core.query.sources.engine import Engine
from towline.core.query.sources.model import Field, FieldType, Table
from towline.core.query.sources.stage import stage_csv

PAGE_POSITIONS = 50_000
LEAST_PLACES, MOST_PLACES = 2, 9

_STORED: dict[FieldType, tuple[str, str]] = {
    "text": ("VARCHAR", "nfc_normalize({})"),
    "integer": ("BIGINT", "{}::BIGINT"),
    "decimal": ("BIGINT", "{}::BIGINT"),
    "boolean": ("BOOLEAN", "{}::BOOLEAN"),
    "timestamp": ("TIMESTAMP", "make_timestamp({}::BIGINT)"),
}
_serials = itertools.count()


class Entries(NamedTuple):
    """A journal's rows as they are at one moment."""

    end: int
    """No row has a later position, and every row to come will."""
    between: Callable[[int, int], Sequence[Sequence[Any]]]
    """The rows after one position and up to another, in order: each one's position, then its cells.

    A timestamp is microseconds in UTC, and a decimal is billionths, which are never null.
    """


class Journal:
    def __init__(
        self,
        engine: Engine,
        name: str,
        columns: Mapping[str, FieldType],
        entries: Callable[[], AbstractContextManager[Entries]],
    ) -> None:
        self._engine, self._name, self._columns, self._entries = engine, name, columns, entries
        self._lock = threading.Lock()
        self._start()

    def _start(self) -> None:
        self._sql = f"journal{next(_serials)}"
        self._table: Table | None = None
        self._read_to = self._row_count = 0
        self._last: Sequence[Any] = (0,)
        # The hash runs on over each row's bytes, so it does not depend on how many came at a time.
        self._hash = hashlib.sha256(json.dumps(dict(self._columns)).encode())
        decimals = (index for index, kind in enumerate(self._columns.values()) if kind == "decimal")
        self._units = dict.fromkeys(decimals, 10 ** (MOST_PLACES - LEAST_PLACES))
        """For each decimal column, the most billionths that all of its values are a multiple of."""

    def table(self) -> Table:
        with self._lock, self._entries() as entries:
            if self._was_rewound(entries):
                with self._engine.loading() as (connection, _):
                    connection.execute(f"DROP TABLE IF EXISTS {self._sql}")
                self._start()
            while self._read_to < entries.end:
                until = min(self._read_to + PAGE_POSITIONS, entries.end)
                if rows := entries.between(self._read_to, until):
                    self._append(rows)
                self._read_to = until
            self._table = self._table or self._version()
            return self._table

    def _was_rewound(self, entries: Entries) -> bool:
        """A database that was restored from a backup gives its positions to other rows."""
        position = self._last[0]
        return entries.end < self._read_to or bool(
            position and list(entries.between(position - 1, position)) != [self._last]
        )

    def _create(self) -> str:
        columns = (f"c{index} {_STORED[kind][0]}" for index, kind in enumerate(self._columns.values()))
        return f"CREATE TABLE IF NOT EXISTS {self._sql} (position BIGINT, {', '.join(columns)})"

    def _append(self, rows: Sequence[Sequence[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
        data = text.getvalue().encode()
        kinds: list[FieldType] = ["integer", *self._columns.values()]
        cells = ", ".join(_STORED[kind][1].format(f"c{index}") for index, kind in enumerate(kinds))
        with self._engine.loading() as (connection, folder):
            (path := folder / "rows.csv").write_bytes(data)
            stage_csv(connection, path, len(kinds), r"delim = ',', new_line = '\n', parallel = false")
            connection.execute(f"{self._create()}; INSERT INTO {self._sql} SELECT {cells} FROM raw")
        self._hash.update(data)
        self._table, self._last, self._row_count = None, rows[-1], self._row_count + len(rows)
        for index, unit in self._units.items():
            self._units[index] = math.gcd(unit, *(row[index + 1] for row in rows))

    def _version(self) -> Table:
        """A view up to the last row, which stays the same while later queries add more."""
        if not self._row_count:
            with self._engine.loading() as (connection, _):
                connection.execute(self._create())
        fields, cells = [], []
        for index, (name, kind) in enumerate(self._columns.items()):
            sql, sql_type, scale = f"c{index}", _STORED[kind][0], 0
            if unit := self._units.get(index):
                scale = next(n for n in itertools.count(LEAST_PLACES) if unit % 10 ** (MOST_PLACES - n) == 0)
                sql_type = f"DECIMAL(18,{scale})"
                sql = f"({sql} // {10 ** (MOST_PLACES - scale)})::DECIMAL(18,0) * {10**-scale:.{scale}f}"
            fields.append(Field(name, kind, f"c{index}", sql_type, scale, utc=kind == "timestamp"))
            cells.append(f"{sql} AS c{index}")
        rows = f"FROM {self._sql} WHERE position <= {self._last[0]:d}"
        view = f"(SELECT {', '.join(cells)}, position AS rowid {rows})"
        return Table(self._name, view, tuple(fields), self._row_count, self._hash.hexdigest())
