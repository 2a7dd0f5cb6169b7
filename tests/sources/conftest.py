import os

import duckdb
import pytest

from towline.core.query.sources import parquet
from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.warehouse import Warehouse


class Loaded:
    """One source named `data`, always as it is now."""

    def __init__(self, **config):
        self.warehouse = Warehouse({"data": SourceConfig(**config)})

    @property
    def table(self):
        return self.warehouse.table("data")

    def field(self, name):
        return next(field for field in self.table.fields if field.name == name)

    def doubt(self, name):
        """What leaves the values of a column open, if anything does."""
        doubts = (doubt for doubt in self.table.doubts if doubt.kind == "value")
        return next((doubt for doubt in doubts if doubt.column in (None, name)), None)

    def __getitem__(self, name):
        assert self.field(name).problem is None and self.doubt(name) is None
        rows = self.warehouse.execute(f"SELECT {self.field(name).sql} FROM {self.table.sql} ORDER BY rowid")
        return [value for (value,) in rows]


@pytest.fixture
def source(tmp_path):
    """`source(content, name, **settings)` saves a file and opens it; without content, opens what is set."""
    opened = []

    def source(content=None, name="data.csv", **config):
        if content is not None:
            config["path"] = tmp_path / f"{len(opened)}-{name}"
            config["path"].write_bytes(content if isinstance(content, bytes) else content.encode())
            os.utime(config["path"], (1e9, 1e9))  # A file that was saved this moment is waited for.
        opened.append(Loaded(**config))
        return opened[-1]

    yield source
    for loaded in opened:
        loaded.warehouse.close()


def save(path, content):
    """Write text, bytes, or with `.parquet` the rows of a SELECT, as a file that is plainly finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".parquet":
        with duckdb.connect() as database:
            database.execute(f"COPY ({content}) TO '{path}' (ROW_GROUP_SIZE 2048)")
    else:
        path.write_text(content)
    os.utime(path, (1e9, 1e9))
    return path


def rows(answer):
    assert answer["status"] == "ok", answer
    return answer["data"]["rows"]


@pytest.fixture
def in_place(monkeypatch):
    """Even a small Parquet table is read where it lies."""
    monkeypatch.setattr(parquet, "IN_PLACE_FROM_ROWS", 0)
