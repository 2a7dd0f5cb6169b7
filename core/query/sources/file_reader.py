"""A source that is one file or several of one format, on this machine or in a store."""

import json
from collections.abc import Hashable
from functools import lru_cache
from importlib import import_module
from pathlib import Path, PurePosixPath

from towline.core.query.sources import many_files
from towline.core.query.sources.cache import LARGE_BYTES, Key
from towline.core.query.sources.config import Format, SourceConfig
from towline.core.query.sources.engine import Connection
from towline.core.query.sources.files import MAX_FILE_BYTES, File, check_size
from towline.core.query.sources.model import Remark, SourceError, shown
from towline.core.query.sources.places import Place
from towline.core.query.sources.stage import Reader, Stage

MAX_WORKBOOK_BYTES = 256 * 1024**2
MANY_FILES = 100
"""From this many, even small files are slow to load."""
USUAL_PACKING = 5
"""How many times smaller gzip makes a table."""

_ENDINGS: dict[Format, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq"),
    "json": (".json", ".jsonl", ".ndjson"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "sqlite": (".sqlite", ".sqlite3", ".db", ".db3"),
    "duckdb": (".duckdb", ".ddb"),
}
_PACKED = (".zip", ".bz2", ".xz", ".zst", ".tar", ".tgz")
_MODULES = {"csv": "delimited", "json": "records", "excel": "excel"}
"""Each has a function `stage`, and is imported on first use, since some load a large library."""


def _ending(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def format_by_name(name: str) -> Format:
    return next((kind for kind, endings in _ENDINGS.items() if _ending(name) in endings), "csv")


@lru_cache(maxsize=64)
def _format_of(names: tuple[str, ...]) -> Format:
    """Every query asks, to learn whether its source has changed."""
    first = names[0]
    kind = format_by_name(first)
    for name in names:
        if _ending(name) in _PACKED or (name.lower().endswith(".gz") and kind not in ("csv", "json")):
            raise SourceError("The file is compressed, and is not CSV or JSON in gzip. Unpack it first.")
        if format_by_name(name) != kind or (kind == "csv" and _ending(name) != _ending(first)):
            start, fix = "Its files are of several kinds", "Choose some with a pattern, such as `*.csv`."
            raise SourceError(
                Remark(f"{start}: {shown(first)} and {shown(name)}. {fix}", f"{start}. {fix}"),
                code="source_ambiguous",
            )
    return kind


class FileReader(Reader):
    def __init__(self, settings: SourceConfig, place: Place) -> None:
        super().__init__(settings)
        self.may_stay = settings.in_place
        self._place = place
        self.files: list[File] = []
        """As the last `version()` found them."""
        self.format: Format = "csv"

    def version(self) -> Hashable:
        sizes = self._place.look()
        self.format = self.settings.format or _format_of(tuple(sizes))
        if self.format in ("sqlite", "duckdb"):
            raise SourceError(
                "A SQLite or DuckDB database must be one file on this machine, named by `path`."
            )
        if self.format != "parquet" or not self.may_stay:
            limit_bytes = MAX_WORKBOOK_BYTES if self.format == "excel" else MAX_FILE_BYTES
            check_size(sum(sizes.values()), limit_bytes, "Its files are" if len(sizes) > 1 else "The file is")
        found = self._place.files(growing=self._is_growing)
        # A job that writes in parts leaves an empty file for a part with no rows.
        self.files = [file for file in found if file.size] or found[:1]
        # A table of Parquet goes on reading its files. Any other has been copied.
        still_read = self.format == "parquet"
        return tuple((file.name, file.version, still_read and file.stamp) for file in self.files)

    @property
    def _is_growing(self) -> bool:
        return self.settings.growing and self.format in ("csv", "json")

    def stage(self, connection: Connection, folder: Path) -> Stage:
        stage_one: many_files.StageOne = import_module(f"{__package__}.{_MODULES[self.format]}").stage
        if len(self.files) == 1 and not many_files.partitions(self.files[0]):
            return stage_one(self.files[0], self.settings, connection, folder)
        return many_files.stage(self.files, stage_one, self.settings, connection, folder)

    def cache_key(self) -> Key | None:
        size = sum(file.size * (USUAL_PACKING if file.name.endswith(".gz") else 1) for file in self.files)
        if self._is_growing or (size < LARGE_BYTES and len(self.files) < MANY_FILES):
            return None
        versions = json.dumps([(file.name, file.version) for file in self.files])
        return Key(f"{self._place.address} {self.format} {self.settings.as_json()}", versions)

    def can_read_again(self, version: Hashable) -> bool:
        return self._is_growing or super().can_read_again(version)

    def check_unchanged(self) -> None:
        self._place.check_unchanged()

    def unchanged_since(self, micros: int) -> bool:
        return self._place.unchanged_since(micros)
