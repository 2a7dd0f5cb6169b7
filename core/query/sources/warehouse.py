"""Sources by name: loaded on first use, and again when they change."""

import errno
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import duckdb

from towline.core.base.errors import NotFound
from towline.core.query.sources import parquet
from towline.core.query.sources.cache import Cache
from towline.core.query.sources.config import Reading, SourceConfig
from towline.core.query.sources.engine import LOAD_TIMEOUT_SECONDS, Connection, Engine
from towline.core.query.sources.file_reader import FileReader
from towline.core.query.sources.files import being_written, unreadable
from towline.core.query.sources.journal import Entries, Journal
from towline.core.query.sources.large import LargeTables
from towline.core.query.sources.load import hash_of_values, load
from towline.core.query.sources.model import FieldType, Remark, SourceError, Table
from towline.core.query.sources.readers import reader_for
from towline.core.query.sources.rows import Row, RowsReader
from towline.core.query.sources.stage import MAX_ROW_BYTES, Reader

MAX_KEPT_READINGS = 8


@dataclass
class _Source:
    make_reader: Callable[[], Reader]
    reader: Reader | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
    version: Hashable = None
    loaded: Table | Remark | None = None
    code: str | None = None
    other_readings: dict[tuple[str, ...], Table] = field(default_factory=dict)
    """This version under other choices for its doubts, oldest first."""


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The libraries' own messages hold paths and cells."""
    try:
        yield
    except OSError as error:
        raise unreadable(error) from error
    except duckdb.OutOfMemoryException as error:
        raise SourceError(
            "Loading it needs more memory than the limit allows.", code="memory_limit"
        ) from error
    except duckdb.InterruptException as error:
        message = f"Loading it took more than the limit of {LOAD_TIMEOUT_SECONDS} seconds."
        raise SourceError(message, code="timeout") from error
    except duckdb.Error as error:
        if os.strerror(errno.ENOSPC) in str(error):
            raise SourceError("The disk that holds temporary files is full.", code="too_large") from error
        raise SourceError(
            f"It is damaged, or has a row over the limit of {MAX_ROW_BYTES:,} bytes ({type(error).__name__})."
        ) from error


class Warehouse:
    """Safe to use from several threads. Errors are `TowlineError`s that hold no path or credential."""

    def __init__(
        self,
        sources: Mapping[str, SourceConfig] | None = None,
        *,
        timeout_seconds: float = 30,
        memory_mb: int = 2048,
        cache: Cache | None = None,
    ) -> None:
        self._engine = Engine(timeout_seconds, memory_mb)
        cache = cache or Cache()
        self._large = LargeTables(self._engine, cache)
        self._sources = {
            name: _Source(partial(reader_for, config, self._engine, cache))
            for name, config in (sources or {}).items()
        }
        self._journals: dict[str, Journal] = {}
        self._serials = itertools.count()

    @property
    def names(self) -> list[str]:
        return sorted([*self._sources, *self._journals])

    def loading(self) -> AbstractContextManager[tuple[Connection, Path]]:
        """A connection that may make tables and a folder that it may read, for rows that are no source."""
        return self._engine.loading()

    def drop(self, table: str) -> None:
        """Lets go of a table that was made while `loading`."""
        self._engine.drop(table)

    def register(
        self,
        name: str,
        rows: Iterable[Row] | Callable[[], Iterable[Row]],
        *,
        columns: Mapping[str, FieldType] | None = None,
        version: Callable[[], Hashable] = lambda: 0,
    ) -> None:
        """Add or replace a source of mappings, or of sequences in the order of `columns`.

        Without `columns`, names and types come from the rows. If `rows` is a function, it is called on first
        use and whenever `version()` gives something new. An aware datetime is an instant.
        """
        if not callable(rows):
            rows = list(rows).copy
        self._sources[name] = _Source(partial(RowsReader, Reading(types=dict(columns or {})), rows, version))

    def register_journal(
        self,
        name: str,
        columns: Mapping[str, FieldType],
        entries: Callable[[], AbstractContextManager[Entries]],
    ) -> None:
        """Add a source whose rows are never changed or removed."""
        self._journals[name] = Journal(self._engine, name, columns, entries)

    def table(self, name: str) -> Table:
        """The source as it is now. Call this once for each query, and hold the result while it runs."""
        if name in self._journals:
            with _plain_errors():
                return self._journals[name].table()
        if name not in self._sources:
            raise NotFound("There is no such source.", code="unknown_source")
        source = self._sources[name]
        with source.lock, _plain_errors():
            source.reader = source.reader or source.make_reader()
            # Taken before reading, so that no change goes unseen.
            version = source.reader.version()
            if source.loaded is None or version != source.version:
                source.loaded = None
                source.other_readings.clear()
                try:
                    source.loaded = self._load(name, source.reader)
                except SourceError as error:
                    if error.code not in ("source_unreadable", "source_ambiguous", "too_large"):
                        raise
                    # The same bytes would fail the same way, and perhaps slowly.
                    source.loaded, source.code = error.remark, error.code
                source.version = version
            if isinstance(source.loaded, Remark):
                raise SourceError(source.loaded, code=source.code)
            return source.loaded

    def unchanged_since(self, name: str, micros: int) -> bool:
        """Whether a source that has been read is a file which nothing has touched since then."""
        reader = self._sources[name].reader if name in self._sources else None
        with _plain_errors():
            return reader is not None and reader.unchanged_since(micros)

    def hashed_by_values(self, table: Table) -> Table:
        """With the data hash that 0.1.0 gave it, which for a table read in place takes a whole scan."""
        if not table.in_place:
            return table
        with _plain_errors(), self._engine.loading() as (connection, folder):
            return replace(table, data_hash=hash_of_values(connection, folder, table.sql, table.fields))

    def reread(self, table: Table, choices: tuple[str, ...]) -> Table:
        """The version that `table()` gave, under choices that its doubts offer."""
        source = self._sources[table.name]
        with source.lock, _plain_errors():
            reader, kept = source.reader, source.other_readings
            if reader is None or source.loaded is not table:
                raise being_written()
            if choices not in kept:
                if not reader.can_read_again(source.version):
                    raise being_written()
                configured = reader.settings
                try:
                    reader.settings = reduce(Reading.with_choice, choices, configured)
                    kept[choices] = self._load(table.name, reader)
                finally:
                    reader.settings = configured
                if len(kept) > MAX_KEPT_READINGS:
                    del kept[next(iter(kept))]
            return kept[choices]

    def execute(
        self, sql: str, parameters: Sequence[Any] = (), *, parallel: bool = False
    ) -> list[tuple[Any, ...]]:
        """Run one SELECT. Raises with code `timeout`, `memory_limit` or `out_of_range`.

        Say `parallel` only of a quick statement whose result does not depend on the order of its rows.
        """
        return self._engine.select(sql, parameters, parallel)

    def close(self) -> None:
        for source in self._sources.values():
            if source.reader:
                source.reader.close()
        self._engine.close()

    def _load(self, name: str, reader: Reader) -> Table:
        sql = f"t{next(self._serials)}"
        try:
            try:
                table = self._read(name, sql, reader)
            finally:
                reader.check_unchanged()
        except BaseException:
            self._engine.discard(sql)
            raise
        weakref.finalize(table, self._engine.discard, sql)
        return table

    def _read(self, name: str, sql: str, reader: Reader) -> Table:
        if isinstance(reader, FileReader) and reader.format == "parquet":
            return parquet.load_files(name, sql, reader, self._engine)
        if key := reader.cache_key():
            return self._large.load(name, sql, reader, key)
        with self._engine.loading() as (connection, folder):
            return load(name, sql, reader.stage(connection, folder), reader.settings, connection, folder)
