"""A view of a SQLite or DuckDB file that reads the clock is read again for each query."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

from towline.core.query.sources import duckdb_file, files
from towline.core.query.sources.cache import Cache
from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.warehouse import Warehouse


@pytest.mark.parametrize(
    ("kind", "value", "moves"),
    [
        ("duckdb", "current_date - day", True),
        ("duckdb", "age(day::TIMESTAMP)", True),
        ("duckdb", "overdue(day)", True),
        ("duckdb", "year(day)", False),
        ("sqlite", "date('now', '-7 days')", True),
        ("sqlite", "strftime('%Y')", True),
        ("sqlite", "date()", True),
        ("sqlite", "strftime('%Y', day)", False),
    ],
)
def test_only_a_view_that_reads_the_clock_is_not_reused(tmp_path, monkeypatch, kind, value, moves):
    monkeypatch.setattr(files, "SETTLE_NANOS", 0)
    monkeypatch.setattr(duckdb_file, "LARGE_BYTES", 0)
    path = tmp_path / f"shop.{kind}"
    with closing((duckdb if kind == "duckdb" else sqlite3).connect(path)) as database:
        if kind == "duckdb":
            database.execute("CREATE MACRO overdue(due) AS due < today()")
        database.execute("CREATE TABLE invoices (day DATE)")
        database.execute(f"CREATE VIEW staged AS SELECT {value} AS v FROM invoices")
        database.execute("CREATE VIEW report AS SELECT * FROM staged")
    sources = {"t": SourceConfig(path=path, table="report")}
    with closing(Warehouse(sources, cache=Cache(tmp_path / "cache", 100))) as warehouse:
        assert (warehouse.table("t") is not warehouse.table("t")) == moves
    assert (tmp_path / "cache").exists() == (kind == "duckdb" and not moves)
