"""A table or view of a DuckDB file. It is open only while it is copied, so that its owner can write to it."""

import time
from collections.abc import Hashable
from contextlib import closing
from pathlib import Path

import duckdb

from towline.core.query.sources.cache import LARGE_BYTES, Key
from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection, Engine, literal
from towline.core.query.sources.files import being_written, file_status, is_settled, stamp
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.parquet import as_text
from towline.core.query.sources.stage import Catalogue, RawColumn, Reader, Stage, check_width, only_table
from towline.core.query.sources.views import reads_the_clock

_RESERVED = ("memory", "main", "system", "temp")
_DEFINITIONS = """
    SELECT view_name, sql FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT function_name, macro_definition FROM duckdb_functions()
    WHERE NOT internal AND macro_definition IS NOT NULL
"""


def is_duckdb(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _spelt(schema: str, table: str) -> str:
    return table if schema == "main" else f"{schema}.{table}"


def _tables(theirs: Connection) -> dict[str, tuple[str, str, str]]:
    """The schema, name and kind of each table and view, by the name that a config gives it."""
    listed = theirs.execute("""
        SELECT table_schema, table_name, table_type FROM information_schema.tables
        WHERE table_catalog = current_database() ORDER BY ALL
    """).fetchall()
    return {_spelt(schema, name): (schema, name, kind) for schema, name, kind in listed}


class DuckdbReader(Reader):
    def __init__(self, settings: Reading, path: Path, engine: Engine) -> None:
        super().__init__(settings)
        self._path, self._engine = path, engine
        self._seen: Hashable = None
        self._settled = False
        self._reads_the_clock = False

    def _files(self) -> list[Path]:
        """The database, and the log that holds its latest commits."""
        real = self._path.resolve()
        return [real, real.with_name(f"{real.name}.wal")]

    def _stamps(self) -> tuple[Hashable, bool]:
        database, log = self._files()
        statuses = [file_status(database), *([log.stat()] if log.exists() else [])]
        return tuple(map(stamp, statuses)), all(map(is_settled, statuses))

    def version(self) -> Hashable:
        self._seen, self._settled = self._stamps()
        return self._seen if self._settled and not self._reads_the_clock else time.time_ns()

    def can_read_again(self, version: Hashable) -> bool:
        return self._stamps()[0] == self._seen

    def check_unchanged(self) -> None:
        if self._stamps()[0] != self._seen:
            raise being_written()

    def cache_key(self) -> Key | None:
        if not self._settled or self._reads_the_clock or self._path.stat().st_size < LARGE_BYTES:
            return None
        return Key(f"{self._path} {self.settings.as_json()}", repr(self._seen))

    def stage(self, connection: Connection, folder: Path) -> Stage:
        # A view is a program, so it runs in an engine that can see no other source.
        copy = folder / "rows.parquet"
        with closing(self._engine.twin([*self._files(), copy])) as twin, twin.loading() as (theirs, _):
            self._attach(theirs)
            try:
                columns = self._copy(theirs, copy)
            except (duckdb.PermissionException, duckdb.CatalogException, duckdb.BinderException):
                raise SourceError(
                    "The view needs something outside its database, such as a file or an extension. "
                    "Make a table of it, or name that file as the source."
                ) from None
        connection.execute(f"CREATE TEMP TABLE raw AS FROM read_parquet({literal(copy)})")
        return Stage(columns)

    def catalogue(self) -> Catalogue:
        with closing(self._engine.twin(self._files())) as twin, twin.loading() as (theirs, _):
            self._attach(theirs)
            found: Catalogue = {name: [] for name in _tables(theirs)}
            keys = theirs.execute("""
                SELECT schema_name, table_name, referenced_table, constraint_column_names,
                    referenced_column_names
                FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY'
            """).fetchall()
        for schema, table, target, own, other in keys:
            found[_spelt(schema, table)].append((_spelt(schema, target), dict(zip(own, other, strict=True))))
        return found

    def _attach(self, theirs: Connection) -> None:
        # Its views may call the database by the name of its file.
        name = _quoted("source" if self._path.stem in _RESERVED else self._path.stem)
        try:
            theirs.execute(
                f"ATTACH {literal(self._files()[0])} AS {name} (TYPE duckdb, READ_ONLY); USE {name}"
            )
        except duckdb.Error as error:
            if "lock" in str(error).replace(str(self._path.resolve()), "").split():
                raise SourceError(
                    "Another program has the database open for writing. Ask again when it has closed it.",
                    code="source_changing",
                ) from None
            raise SourceError("The file is not a DuckDB database, or is damaged or encrypted.") from None

    def _copy(self, theirs: Connection, copy: Path) -> list[RawColumn]:
        tables = _tables(theirs)
        wanted = self.settings.table and self.settings.table.removeprefix("main.")
        schema, name, kind = tables[only_table(tables, wanted)]
        definitions = theirs.execute(_DEFINITIONS).fetchall() if kind == "VIEW" else []
        self._reads_the_clock = reads_the_clock(name, definitions)
        table = f"{_quoted(schema)}.{_quoted(name)}"
        described = theirs.execute(f"DESCRIBE FROM {table}").fetchall()
        check_width(len(described))
        read = [as_text(row[1], f"#{position}") for position, row in enumerate(described, 1)]
        cells = ", ".join(f"{sql} AS c{index}" for index, (_, sql) in enumerate(read))
        theirs.execute(f"COPY (SELECT {cells} FROM {table}) TO {literal(copy)} (USE_TMP_FILE false)")
        return [RawColumn(row[0], kind, ".") for row, (kind, _) in zip(described, read, strict=True)]
