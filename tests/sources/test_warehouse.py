import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal as D

import duckdb
import pytest

from towline.core.base.errors import TowlineError
from towline.core.query.sources import files
from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.warehouse import Warehouse


@pytest.fixture
def warehouse():
    with closing(Warehouse()) as warehouse:
        yield warehouse


def test_a_rewrite_of_the_same_size_and_time_is_seen_by_the_next_query(source, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "stamp", lambda status: status.st_size)  # A file system with a coarse clock.
    path = tmp_path / "a.csv"
    loaded, hashes = source(path=path), []
    for value in (1, 2, 1):
        path.write_text(f"a,b\nx,{value}\n")
        os.utime(path, (0, 0))
        assert loaded["b"] == [value]
        hashes.append(loaded.table.data_hash)
    assert hashes[0] == hashes[2] != hashes[1]


def test_the_hash_tells_names_types_order_and_nulls_apart(warehouse):
    tables = [
        [{"a": "x"}],
        [{"b": "x"}],
        [{"a": ""}],
        [{"a": None}],
        [{"a": 1}, {"a": 2}],
        [{"a": 2}, {"a": 1}],
    ]
    hashes = set()
    for rows in tables:
        warehouse.register("rows", rows)
        hashes.add(warehouse.table("rows").data_hash)
    assert len(hashes) == len(tables)


def test_a_version_stays_readable_while_it_is_held_and_no_longer(warehouse):
    version = [0]
    warehouse.register("rows", lambda: [{"a": version[0]}], version=lambda: version[0])
    held = warehouse.table("rows")
    for version[0] in range(1, 6):
        assert warehouse.execute(f"FROM {warehouse.table('rows').sql}") == [(version[0],)]
    assert warehouse.execute(f"FROM {held.sql}") == [(0,)]
    assert warehouse.execute("SELECT count(*) FROM duckdb_tables()")[0][0] <= 3


def test_rows_keep_their_declared_types_even_with_no_rows(warehouse):
    columns = {"name": "text", "usd": "decimal", "at": "timestamp", "n": "integer", "ok": "boolean"}
    now = datetime(2026, 1, 2, 3, 4, 5, 6, UTC)
    for rows, expected in [
        ([], []),
        ([("NA", D("1E-9"), now, 5, True)], [("NA", D("1E-9"), now.replace(tzinfo=None), 5, True)]),
    ]:
        warehouse.register("rows", rows, columns=columns)
        table = warehouse.table("rows")
        assert {field.name: field.type for field in table.fields} == columns and table.fields[2].utc
        assert warehouse.execute(f"FROM {table.sql}") == expected


def test_repeated_text_still_sorts_and_compares_as_text(warehouse):
    words = ["pear", "it's", "Äpfel", "apple", "Zoo"]
    warehouse.register("rows", [{"word": word} for word in words * 1_000])
    table = warehouse.table("rows")
    assert warehouse.execute(f"SELECT DISTINCT c0 FROM {table.sql} ORDER BY c0") == [
        (w,) for w in sorted(words)
    ]
    assert warehouse.execute(f"SELECT count(*) FROM {table.sql} WHERE c0 > ?", ["b"]) == [(3_000,)]


def test_float_sums_repeat_exactly_from_several_threads(warehouse):
    sql = "SELECT sum(sin(i) * 1e9), stddev(sin(i)) FROM range(300000) t(i)"
    with ThreadPoolExecutor(4) as pool:
        assert len({rows[0] for rows in pool.map(warehouse.execute, [sql] * 8)}) == 1


def test_only_one_select_runs_and_it_opens_no_file(warehouse, tmp_path):
    for sql in ["CREATE TABLE a (b INT)", "SELECT 1; SELECT 2", "SET max_execution_time = 0"]:
        with pytest.raises(TowlineError, match="one SELECT"):
            warehouse.execute(sql)
    (tmp_path / "a.csv").write_text("a\n1\n")
    with pytest.raises(duckdb.PermissionException):
        warehouse.execute(f"FROM read_csv('{tmp_path}/a.csv')")


@pytest.mark.parametrize(
    ("limits", "sql", "code"),
    [
        ({"timeout_seconds": 0.05}, "SELECT sum(hash(i)) FROM range(1000000000000) t(i)", "timeout"),
        ({"memory_mb": 20}, "SELECT median(i) FROM range(100000000) t(i)", "memory_limit"),
    ],
)
def test_time_and_memory_are_capped(limits, sql, code):
    with closing(Warehouse(**limits)) as warehouse, pytest.raises(TowlineError) as caught:
        warehouse.execute(sql)
    assert caught.value.code == code


def test_one_bad_source_does_not_affect_the_rest_and_can_be_mended(tmp_path):
    (tmp_path / "good.csv").write_text("a\n1\n")
    sources = {name: SourceConfig(path=tmp_path / f"{name}.csv") for name in ("good", "bad")}
    with closing(Warehouse(sources | {"unset": SourceConfig(url_env="TOWLINE_UNSET")})) as warehouse:
        with pytest.raises(SourceError, match=r"^The file cannot be read: No such file or directory\.$"):
            warehouse.table("bad")
        assert warehouse.table("good").row_count == 1
        (tmp_path / "bad.csv").write_text("a\n1\n2\n")
        assert warehouse.table("bad").row_count == 2


def test_a_small_file_loads_without_the_heavy_libraries(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\nx,1.5\n")
    program = """
import sys
from towline.core.query.sources.warehouse import SourceConfig, Warehouse
Warehouse({"a": SourceConfig(path="a.csv")}).table("a")
print(sorted({"pandas", "scipy", "numpy", "psycopg"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=tmp_path) == "[]\n"
