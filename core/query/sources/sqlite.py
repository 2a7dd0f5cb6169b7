"""A table or view of a SQLite file, opened read-only."""

import sqlite3
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection
from towline.core.query.sources.files import file_status, stamp
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.rows import stage_rows
from towline.core.query.sources.stage import Catalogue, RawColumn, Reader, Stage, only_table
from towline.core.query.sources.views import reads_the_clock

BUSY_SECONDS = 5

_TABLES = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
_VIEWS = "SELECT name, sql FROM sqlite_schema WHERE type = 'view'"
# A key may spell the other table's columns in another case, or leave them out to mean its primary key.
_FOREIGN_KEYS = """
    SELECT k.id, k."table", k."from", c.name
    FROM pragma_foreign_key_list(?) k, pragma_table_info(k."table") c
    WHERE c.name = k."to" COLLATE NOCASE OR (k."to" IS NULL AND c.pk = k.seq + 1)
    ORDER BY k.id DESC, k.seq
"""


class SqliteReader(Reader):
    def __init__(self, settings: Reading, path: Path) -> None:
        super().__init__(settings)
        self._path = path
        self._database: sqlite3.Connection | None = None
        self._stamp: Hashable = None
        self._seen: Hashable = None
        self._reads_the_clock = False

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._database = self._database or sqlite3.connect(
                f"{self._path.absolute().as_uri()}?mode=ro",
                uri=True,
                timeout=BUSY_SECONDS,
                check_same_thread=False,
            )
            yield self._database
        except sqlite3.Error as error:
            reason = getattr(error, "sqlite_errorname", "text that is not UTF-8")
            if reason.startswith("SQLITE_BUSY"):
                raise SourceError(
                    "Another program has the database locked. Try again.", code="timeout"
                ) from None
            raise SourceError(f"The file cannot be read as a SQLite database ({reason}).") from None

    def version(self) -> Hashable:
        self._seen = self._commits()
        return time.time_ns() if self._reads_the_clock else self._seen

    def can_read_again(self, version: Hashable) -> bool:
        return self._commits() == self._seen

    def _commits(self) -> Hashable:
        # SQLite counts commits, even those still in the write-ahead log, but cannot see its file replaced.
        current = stamp(file_status(self._path))
        if current != self._stamp:
            self.close()
            self._stamp = current
        with self._open() as database:
            return current, database.execute("PRAGMA data_version").fetchone()

    def stage(self, connection: Connection, folder: Path) -> Stage:
        with self._open() as database:
            table = self._table(database)
            self._reads_the_clock = reads_the_clock(table, database.execute(_VIEWS).fetchall())
            name = table.replace('"', '""')
            # A covering index would otherwise decide the order of the rows.
            cursor = database.execute(f'SELECT * FROM "{name}" NOT INDEXED')
            try:
                columns = [RawColumn(about[0]) for about in cursor.description]
                declared = dict(database.execute("SELECT name, type FROM pragma_table_info(?)", [table]))
                for column in columns:
                    if declared.get(column.name, "").upper().startswith("BOOL"):
                        column.type = "boolean"
                stage_rows(connection, folder, columns, cursor)
            finally:
                cursor.close()
        return Stage(columns)

    def _table(self, database: sqlite3.Connection) -> str:
        return only_table([name for (name,) in database.execute(_TABLES)], self.settings.table)

    def catalogue(self) -> Catalogue:
        with self._open() as database:
            tables = {name.lower(): name for (name,) in database.execute(_TABLES)}
            found: Catalogue = {}
            for name in sorted(tables.values()):
                keys: dict[int, tuple[str, dict[str, str]]] = {}
                for number, target, own, other in database.execute(_FOREIGN_KEYS, [name]):
                    keys.setdefault(number, (tables.get(target.lower(), target), {}))[1][own] = other
                found[name] = list(keys.values())
            return found

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None
