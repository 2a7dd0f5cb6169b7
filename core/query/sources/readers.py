"""Which reader a source needs. Each is imported on first use, since some load a large library."""

from pathlib import Path

from towline.core.query.sources.cache import Cache
from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.databases.connect import UNKNOWN_SCHEME, engine_of
from towline.core.query.sources.duckdb_file import DuckdbReader, is_duckdb
from towline.core.query.sources.engine import Engine
from towline.core.query.sources.file_reader import FileReader, format_by_name
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.places import PATTERN, LocalPlace
from towline.core.query.sources.stage import Reader


def reader_for(config: SourceConfig, engine: Engine, cache: Cache) -> Reader:
    if config.path:
        return _local_reader(config, config.path, engine, cache)
    if not (url := config.address):
        raise SourceError("The environment variable that `url_env` names is not set.")
    if engine_of(url) == "postgresql":
        from towline.core.query.sources.postgres import PostgresReader

        return PostgresReader(config, "postgresql://" + url.partition("://")[2])
    if engine_of(url):
        raise SourceError(
            "Only a PostgreSQL table can be copied, which `in_place = false`, `types`, `null_values` and a "
            "`timezone` other than UTC need. Leave those out, and convert the columns in a view."
        )
    if url.startswith("s3://"):
        from towline.core.query.sources.s3 import StorePlace

        return FileReader(config, StorePlace(url, config.s3))
    if url.startswith(("sqlite:///", "duckdb:///")):
        kind, _, path = url.partition(":///")
        return _local_reader(config.model_copy(update={"format": kind}), Path(path), engine, cache)
    raise SourceError(UNKNOWN_SCHEME)


def url_of_file(database: Path) -> str:
    return f"{'duckdb' if is_duckdb(database) else 'sqlite'}:///{database}"


def _local_reader(config: SourceConfig, path: Path, engine: Engine, cache: Cache) -> Reader:
    kind = config.format or format_by_name(path.name)
    is_several = path.is_dir() or (not path.exists() and PATTERN.search(str(path)))
    if kind not in ("sqlite", "duckdb") or is_several:
        return FileReader(config, LocalPlace(path, cache))
    # Both programs' files are often called `.db`.
    if kind == "duckdb" or (not config.format and is_duckdb(path)):
        return DuckdbReader(config, path, engine)
    from towline.core.query.sources.sqlite import SqliteReader

    return SqliteReader(config, path)
