"""A source that is slow to load becomes a DuckDB file, which the cache keeps for the next process."""

import threading
from contextlib import closing, suppress
from dataclasses import replace

import duckdb
from pydantic import TypeAdapter, ValidationError

from towline.core.query.sources.cache import Cache, Key
from towline.core.query.sources.engine import Engine, literal
from towline.core.query.sources.files import OpenFile
from towline.core.query.sources.load import load
from towline.core.query.sources.model import Table
from towline.core.query.sources.stage import Reader


class LargeTables:
    def __init__(self, engine: Engine, cache: Cache) -> None:
        self._engine, self._cache = engine, cache
        self._one_at_a_time = threading.Lock()

    def load(self, name: str, owner: str, reader: Reader, key: Key) -> Table:
        if kept := self._cache.table(key):
            # One that is damaged is made again.
            with suppress(duckdb.Error, ValidationError):
                return self._attach(name, owner, OpenFile(kept))
        with self._one_at_a_time:
            made = self._make(name, reader, key)
        return self._attach(name, owner, made)

    def _make(self, name: str, reader: Reader, key: Key) -> OpenFile:
        with closing(self._engine.twin()) as twin, twin.loading(parallel=True) as (connection, folder):
            path = folder / "table.duckdb"
            connection.execute(f"ATTACH {literal(path)} AS made")
            stage = reader.stage(connection, folder)
            table = load(name, "made.data", stage, reader.settings, connection, folder)
            about = TypeAdapter(Table).dump_json(table).decode()
            connection.execute(f"CREATE TABLE made.about AS SELECT {literal(about)}; DETACH made")
            reader.check_unchanged()
            # Only now may a reader know that its rows depend on the clock.
            if reader.cache_key() == key:
                self._cache.keep_table(key, path)
            return OpenFile(path.open("rb"))

    def _attach(self, name: str, owner: str, file: OpenFile) -> Table:
        with self._engine.loading() as (connection, _):
            connection.execute(f"DETACH DATABASE IF EXISTS {owner}")
            [url] = self._engine.hand_over(owner, [file])
            connection.execute(f"ATTACH {literal(url)} AS {owner} (TYPE duckdb, READ_ONLY)")
            [(about,)] = connection.execute(f"FROM {owner}.about").fetchall()
        return replace(TypeAdapter(Table).validate_json(about), name=name, sql=f"{owner}.data")
