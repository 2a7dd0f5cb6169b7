"""Which reader a source needs. Each is imported on first use, since some load a large library."""

from pathlib import Path

from towline.core.query.sources.config import Format, SourceConfig
from towline.core.query.sources.databases.connect import UNKNOWN_SCHEME, engine_of
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.stage import Reader

_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq"),
    "json": (".json", ".jsonl", ".ndjson"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "sqlite": (".sqlite", ".sqlite3", ".db", ".db3"),
}
_PACKED = (".gz", ".zip", ".bz2", ".xz", ".zst")


def reader_for(config: SourceConfig) -> Reader:
    if config.path:
        suffix = config.path.suffix.lower()
        if suffix in _PACKED and not config.format:
            raise SourceError("The file is compressed. Unpack it first.")
        by_suffix: Format = next((name for name, ends in _SUFFIXES.items() if suffix in ends), "csv")
        return _file_reader(config.format or by_suffix, config, config.path)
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
    if url.startswith("sqlite:///"):
        return _file_reader("sqlite", config, Path(url.removeprefix("sqlite:///")))
    raise SourceError(UNKNOWN_SCHEME)


def _file_reader(file_format: Format, config: SourceConfig, path: Path) -> Reader:
    match file_format:
        case "csv":
            from towline.core.query.sources.delimited import DelimitedReader

            return DelimitedReader(config, path)
        case "parquet":
            from towline.core.query.sources.parquet import ParquetReader

            return ParquetReader(config, path)
        case "json":
            from towline.core.query.sources.records import JsonReader

            return JsonReader(config, path)
        case "excel":
            from towline.core.query.sources.excel import ExcelReader

            return ExcelReader(config, path)
        case "sqlite":
            from towline.core.query.sources.sqlite import SqliteReader

            return SqliteReader(config, path)
