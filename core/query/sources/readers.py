"""Which reader a source needs. Each is imported only when a source needs it."""

import os
import re
from pathlib import Path
from pkgutil import resolve_name

from towline.core.query.sources.config import Format, SourceConfig
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.stage import Reader

_READERS: dict[Format, tuple[str, tuple[str, ...]]] = {
    "csv": ("delimited:DelimitedReader", ()),
    "parquet": ("parquet:ParquetReader", (".parquet", ".pq")),
    "json": ("records:JsonReader", (".json", ".jsonl", ".ndjson")),
    "excel": ("excel:ExcelReader", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")),
    "sqlite": ("sqlite:SqliteReader", (".sqlite", ".sqlite3", ".db", ".db3")),
}
_PACKED = (".gz", ".zip", ".bz2", ".xz", ".zst")


def _make(reader: str, config: SourceConfig, place: Path | str) -> Reader:
    made: Reader = resolve_name(f"{__package__}.{reader}")(config, place)
    return made


def reader_for(config: SourceConfig) -> Reader:
    if config.path:
        suffix = config.path.suffix.lower()
        if suffix in _PACKED and not config.format:
            raise SourceError("The file is compressed. Unpack it first.")
        by_suffix: Format = next((name for name, (_, ends) in _READERS.items() if suffix in ends), "csv")
        return _make(_READERS[config.format or by_suffix][0], config, config.path)
    url = config.url.get_secret_value() if config.url else os.environ.get(config.url_env or "")
    if not url:
        raise SourceError("The environment variable that `url_env` names is not set.")
    if scheme := re.match(r"postgres(ql)?(\+\w+)?://", url):
        return _make("postgres:PostgresReader", config, "postgresql://" + url[scheme.end() :])
    if url.startswith("sqlite:///"):
        return _make(_READERS["sqlite"][0], config, Path(url.removeprefix("sqlite:///")))
    raise SourceError("Its URL must start with postgresql:// or sqlite:///.")
