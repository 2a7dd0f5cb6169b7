"""A table or view of a SQLite file, opened read-only."""

import sqlite3
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection
from towline.core.query.sources.files import file_status, stamp
from towline.core.query.sources.model import Remark, SourceError, shown
from towline.core.query.sources.rows import stage_rows
from towline.core.query.sources.stage import RawColumn, Reader, Stage

BUSY_SECONDS = 5


class SqliteReader(Reader):
    def __init__(self, settings: Reading, path: Path) -> None:
        super().__init__(settings)
        self._path = path
        self._database: sqlite3.Connection | None = None
        self._stamp: Hashable = None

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
        # SQLite counts commits, even those still in the write-ahead log, but cannot see its file replaced.
        current = stamp(file_status(self._path))
        if current != self._stamp:
            self.close()
            self._stamp = current
        with self._open() as database:
            return current, database.execute("PRAGMA data_version").fetchone()

    def stage(self, connection: Connection, folder: Path) -> Stage:
        with self._open() as database:
            name = self._table(database).replace('"', '""')
            # A covering index would otherwise decide the order of the rows.
            cursor = database.execute(f'SELECT * FROM "{name}" NOT INDEXED')
            try:
                columns = [RawColumn(about[0]) for about in cursor.description]
                declared = dict(
                    database.execute("SELECT name, type FROM pragma_table_info(?)", [self._table(database)])
                )
                for column in columns:
                    if declared.get(column.name, "").upper().startswith("BOOL"):
                        column.type = "boolean"
                stage_rows(connection, folder, columns, cursor)
            finally:
                cursor.close()
        return Stage(columns)

    def _table(self, database: sqlite3.Connection) -> str:
        listed = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        names: list[str] = sorted(name for (name,) in database.execute(listed))
        wanted = self.settings.table
        matches = [name for name in names if wanted is None or name.lower() == wanted.lower()]
        if len(matches) == 1:
            return matches[0]
        if not names:
            raise SourceError("The database has no tables.")
        start = "The database has " + ("no such table" if wanted else "several tables")
        raise SourceError(
            Remark(
                f"{start}. Set `table` to one of {', '.join(map(shown, names[:20]))}.",
                f"{start}. Set `table`.",
            ),
            code="source_ambiguous",
        )

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None
