"""A file that comes with its query, and is the only source that the query can see."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import NamedTuple

from towline.core.query.config import Policy, QueryConfig
from towline.core.query.language.spec import QueryRequest
from towline.core.query.sources.config import SourceConfig

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods", ".parquet")
"""Not SQLite, whose views are programs."""


class FileQuery(NamedTuple):
    name: str
    content: bytes
    request: QueryRequest


def is_table(name: str) -> bool:
    return PurePath(name).suffix.lower() in SUFFIXES


def source_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", PurePath(name).stem.lower()).strip("_")[:60] or "file"


@contextmanager
def config_for(query: FileQuery, config: QueryConfig) -> Iterator[QueryConfig]:
    """The file is on disk for the block. Of each policy, only its functions can apply to it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"attached{PurePath(query.name).suffix}")
        path.write_bytes(query.content)
        os.utime(path, (0, 0))  # It is whole, so there is no writer to wait for.
        policies = {name: Policy(allowed_functions=p.allowed_functions) for name, p in config.policy.items()}
        sources = {source_name(query.name): SourceConfig(path=path)}
        yield config.model_copy(update={"sources": sources, "metrics": {}, "joins": {}, "policy": policies})
