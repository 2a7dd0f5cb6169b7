"""The locked-down DuckDB instance, and its private folder."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from towline.core.base.errors import TowlineError
from towline.core.query.sources.files import File
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.threads import Threads

if TYPE_CHECKING:
    from towline.core.query.sources.filesystem import HandedFiles

Connection = duckdb.DuckDBPyConnection
DAMAGE = (duckdb.Error, duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException)
"""The exact types of what DuckDB raises on a file that is not as its format says."""

LOAD_TIMEOUT_SECONDS = 600
MAX_SPILL_GB = 32
PARSED_STATEMENTS = 32
"""Kept by each thread, for queries that differ only in their parameters."""


def literal(text: object) -> str:
    """A string as SQL, for the places that take no parameter."""
    return "'" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


class Engine:
    def __init__(self, timeout_seconds: float, memory_mb: int, paths: Sequence[Path] = ()) -> None:
        """`paths` are files outside its own folder that it may open."""
        self._timeout_seconds = timeout_seconds
        self._memory_mb = memory_mb
        self._folder = Path(tempfile.mkdtemp(prefix="towline-data-")).resolve()
        self._remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._local = threading.local()
        self._handed: HandedFiles | None = None
        self._lock = threading.Lock()
        self._unused: list[str] = []
        self._database = duckdb.connect(
            config={
                "threads": 1,
                "memory_limit": f"{memory_mb}MiB",
                "temp_directory": str(self._folder / "spill"),
                "max_temp_directory_size": f"{MAX_SPILL_GB}GiB",
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "allow_community_extensions": False,
                "python_enable_replacements": False,
                "enable_external_file_cache": False,
            }
        )
        # DuckDB can open no path of the user's. A source is copied into the private folder, or handed to it.
        self._database.execute(f"""
            SET GLOBAL TimeZone = 'UTC';
            SET GLOBAL Calendar = 'gregorian';
            SET allowed_directories = [{literal(self._folder)}, 'towline://files/'];
            SET allowed_paths = [{", ".join(map(literal, paths))}];
            SET allowed_configs = ['max_execution_time', 'enable_progress_bar', 'threads'];
            SET GLOBAL parquet_metadata_cache = true;
            SET enable_external_access = false;
            SET lock_configuration = true;
        """)
        database = self._database
        self._threads = Threads(lambda count: database.execute(f"SET threads = {count}").fetchall())

    def _connect(self, timeout_seconds: float) -> Connection:
        connection = self._database.cursor()
        connection.execute(
            f"SET SESSION max_execution_time = {max(1, round(timeout_seconds * 1000))};"
            "SET enable_progress_bar = false"
        )
        return connection

    @contextmanager
    def loading(self, *, parallel: bool = False) -> Iterator[tuple[Connection, Path]]:
        """A connection that may write, and an empty folder that it may read. Both end with the block."""
        # A cleaner of old temporary files may have been by.
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with (
            self._threads.turn(parallel=parallel),
            tempfile.TemporaryDirectory(dir=self._folder) as folder,
            self._connect(LOAD_TIMEOUT_SECONDS) as connection,
        ):
            self._drop_unused(connection)
            try:
                yield connection, Path(folder)
            except duckdb.Error as error:
                self.raise_if_a_file_failed(error)
                raise

    def hand_over(self, owner: str, files: Sequence[File]) -> list[str]:
        """The URLs at which DuckDB can read these files, until `owner` is discarded."""
        from towline.core.query.sources.filesystem import HandedFiles

        with self._lock:
            if self._handed is None:
                self._handed = HandedFiles()
                with self._database.cursor() as connection:
                    connection.register_filesystem(self._handed)
            return self._handed.add(owner, files)

    def raise_if_a_file_failed(self, error: duckdb.Error) -> None:
        if self._handed and (failure := self._handed.failure_behind(error)):
            raise failure from None

    def drop(self, table: str) -> None:
        with self._database.cursor() as connection:
            connection.execute(f"DROP TABLE IF EXISTS {table}")

    def discard(self, owner: str) -> None:
        """The next load drops the table, schema or database of this name. Safe to call from a finalizer."""
        self._unused.append(owner)

    def _drop_unused(self, connection: Connection) -> None:
        with self._lock:
            while self._unused:
                owner = self._unused.pop()
                connection.execute(f"""
                    DETACH DATABASE IF EXISTS {owner};
                    DROP SCHEMA IF EXISTS {owner} CASCADE;
                    DROP TABLE IF EXISTS {owner}
                """)
                if self._handed:
                    self._handed.remove(owner)

    def twin(self, paths: Sequence[Path] = ()) -> "Engine":
        """Another engine with the same limits. It shares no table with this one, and no threads."""
        return Engine(self._timeout_seconds, self._memory_mb, paths)

    def select(self, sql: str, parameters: Sequence[Any], parallel: bool = False) -> list[tuple[Any, ...]]:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._connect(self._timeout_seconds)
            self._local.parse = lru_cache(PARSED_STATEMENTS)(self._local.connection.extract_statements)
        connection: Connection = self._local.connection
        statements = self._local.parse(sql)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise TowlineError("Only one SELECT can be run.", code="read_only")
        try:
            with self._threads.turn(parallel=parallel):
                return connection.execute(statements[0], parameters).fetchall()
        except duckdb.InterruptException:
            raise TooSlow(
                f"The query ran past the limit of {self._timeout_seconds:g} seconds. Narrow it."
            ) from None
        except duckdb.OutOfMemoryException:
            raise TowlineError(
                f"The query needs more than the limit of {self._memory_mb} MB. Narrow it.",
                code="memory_limit",
            ) from None
        except duckdb.DataError as error:
            # DuckDB's own message quotes cells, which the caller may not be allowed to see.
            raise TowlineError(
                "A value in this query is out of range for its type.", code="out_of_range"
            ) from error
        except duckdb.Error as error:
            self.raise_if_a_file_failed(error)
            if type(error) in DAMAGE and self._handed and self._handed.are_read_by(sql):
                raise SourceError("A file that this query reads is damaged. Write it again.") from error
            raise

    def close(self) -> None:
        self._database.close()
        self._remove()


class TooSlow(TowlineError):
    code = "timeout"
    retryable = True
