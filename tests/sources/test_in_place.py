"""A large Parquet table is read where it lies, and gives what a copy of it would."""

import json
import os
from contextlib import closing
from dataclasses import replace

import duckdb
import pytest

from tests.sources.conftest import rows, save
from towline import DataTools
from towline.core.query.config import QueryConfig
from towline.core.query.execution.engine import Engine
from towline.core.query.execution.stored_result import StoredResult
from towline.core.query.language.spec import QueryRequest
from towline.core.query.planning.policy import Principal
from towline.core.query.sources import files, parquet
from towline.core.query.sources.model import SourceError

EVERY_TYPE = """
    SELECT * FROM (VALUES
        (1::TINYINT, 9223372036854775807, 18446744073709551615::UBIGINT, 1.50::DECIMAL(9, 2),
            1.5::DECIMAL(30, 12), 0.1::FLOAT, 1e-7::DOUBLE, 'inf'::DOUBLE, DATE '2026-03-29', DATE 'infinity',
            TIMESTAMP '2026-03-29 02:30:00.123456', TIMESTAMPTZ '2026-03-29 03:30+02',
            TIMESTAMP_NS '2026-01-01 00:00:00.123456789', true, 'e' || chr(769), '10', '2026-03', 'NA', [1],
            {a: 1}, 'ab'::BLOB, TIME '12:30', 7, '01/02/2026'),
        (-2, -5, 5, -0.25, 2, 'NaN', 'NaN', 1, '0001-01-01', '2026-01-01', '1969-12-31 23:59:59',
            '2026-10-25 02:30+01', '2026-01-01', false, 'é', '9', '2026-04', '', [], {a: NULL}, '', '09:00',
            7, '03/04/2026'),
        (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
            NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    ) t(small, big, unsigned, money, wide, short, double, infinite, day, forever, clock, instant, nanos, flag,
        accent, digits, month, na, list, struct, blob, time, file_row_number, written)
"""
SALES = "SELECT i AS id, 'r' || i % 3 AS region, (i % 100)::DECIMAL(9, 2) AS revenue FROM range({}) t(i)"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"timezone": "Europe/Oslo"},
        {"null_values": ["NA", "-2"]},
        {"types": {"digits": "integer", "small": "text", "month": "date", "written": "date", "na": "float"}},
    ],
)
def test_every_type_reads_as_in_a_copy(source, tmp_path, monkeypatch, settings):
    path = save(tmp_path / "t.parquet", EVERY_TYPE)
    copied = source(path=path, **settings)
    copy = copied.table
    monkeypatch.setattr(parquet, "IN_PLACE_FROM_ROWS", 0)
    left = source(path=path, **settings)
    table = left.table
    assert table.in_place and not copy.in_place
    assert (table.notes, table.row_count) == (copy.notes, 3)
    for field, expected in zip(table.fields, copy.fields, strict=True):
        assert replace(field, sql_type="") == replace(expected, sql_type="")
    assert list(map(vars, table.doubts)) == list(map(vars, copy.doubts))
    select = f"SELECT {', '.join(field.sql for field in copy.fields)}, rowid FROM "
    assert left.warehouse.execute(select + table.sql) == copied.warehouse.execute(select + copy.sql)
    assert left.warehouse.hashed_by_values(table).data_hash == copy.data_hash


@pytest.mark.parametrize(
    "question",
    [
        "median revenue by region, part from t",
        "show id, revenue from t where part = 2 and revenue > 90 limit 5",
        "sum revenue by places.name from t where id > 2500",
        "sum places.size by part from t",
        {
            "metric": "id - previous(id, by=[region], order=[revenue])",
            "aggregation": "max",
            "group_by": "part",
        },
    ],
    ids=str,
)
def test_queries_that_follow_the_order_of_rows_agree_with_a_copy(tmp_path, in_place, question):
    for part in range(3):
        save(tmp_path / "t" / f"part={part}" / "a.parquet", SALES.format(2500 + 100 * part))
    save(
        tmp_path / "places.parquet",
        "SELECT 'r' || i AS region, 'p' || i AS name, i AS size FROM range(3) t(i)",
    )
    joins = {"t": {"places": {"to": "places", "on": {"region": "region"}}}}
    answers = []
    for stays in (True, False):
        paths = {"t": tmp_path / "t", "places": tmp_path / "places.parquet"}
        sources = {name: {"path": path, "in_place": stays} for name, path in paths.items()}
        with DataTools(sources, config={"joins": joins}) as tools:
            spec = isinstance(question, dict) and {"spec": question | {"source": "t"}}
            answers.append(tools.query_data(spec) if spec else tools.ask(question))
    assert rows(answers[0]) == rows(answers[1]) != []
    assert answers[0]["data_hash"] != answers[1]["data_hash"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_server_keeps_a_caller_to_their_rows_of_a_modelled_table(serve, tmp_path):
    total = {"dialects": [{"expression": "SUM(sales.revenue)"}]}
    model = {
        "datasets": [{"name": "sales", "source": "x"}],
        "metrics": [{"name": "total", "expression": total}],
    }
    towline = serve(
        {
            "ossie": {"shop": {"path": str(save(tmp_path / "shop.json", json.dumps(model)))}},
            "sources": {"sales": {"path": str(save(tmp_path / "t.parquet", SALES.format(120_000)))}},
            "policy": {
                "claude": {"row_filters": {"sales": [{"column": "region", "op": "eq", "value": "r1"}]}}
            },
        }
    )
    answer = towline.agent("claude")("query.run", spec={"source": "sales", "metric": "total"})
    assert rows(answer) == [["1980000.00"]]
    assert towline.admin("query.replay", hash=answer["replay_hash"])["replay"] == "match"


def test_a_query_reads_only_the_columns_that_it_uses(tmp_path, monkeypatch):
    path = save(tmp_path / "t.parquet", f"SELECT *, hash(id) / 7 AS noise FROM ({SALES.format(120_000)})")
    lengths, read = [], files.LocalFile.read
    monkeypatch.setattr(files.LocalFile, "read", lambda *given: lengths.append(given[2]) or read(*given))
    with DataTools({"t": path}) as tools:
        assert rows(tools.ask("sum revenue by region")) == [[f"r{n}", "1980000.00"] for n in range(3)]
        assert 0 < sum(lengths) < path.stat().st_size / 2
        assert rows(tools.ask("show id where revenue = 99 limit 2")) == [[99], [199]]


@pytest.mark.parametrize("condition", ["year = 2025", "day >= 2026-03-02", "shop = south"])
def test_a_filter_on_a_partition_skips_the_other_files(tmp_path, monkeypatch, in_place, condition):
    wanted = "year=2025/day=2026-03-02/shop=south"
    for number, folder in enumerate(["year=2024/day=2026-03-01/shop=north", wanted, "year=NULL"]):
        (tmp_path / folder).mkdir(parents=True)
        save(tmp_path / folder / "t.parquet", f"SELECT {10 * number} + i AS id FROM range(2) t(i)")
    names, read = set(), files.LocalFile.read
    with DataTools({"t": tmp_path}) as tools:
        assert rows(tools.ask("count by year")) == [[2024, 2], [2025, 2], [None, 2]]
        monkeypatch.setattr(files.LocalFile, "read", lambda *given: names.add(given[0].name) or read(*given))
        found = rows(tools.ask(f"show id, year, day, shop where {condition}"))
    assert found == [[number, 2025, "2026-03-02", "south"] for number in (10, 11)]
    assert names == {f"{wanted}/t.parquet"}


def test_replay_tells_a_touched_file_from_a_changed_one(tmp_path, in_place):
    path = save(tmp_path / "t.parquet", "SELECT unnest([1, 2, 3]) AS v")
    with DataTools({"t": path}) as tools:
        first = tools.ask("sum v")
        os.utime(path, (2e8, 2e8))
        assert tools.replay(first["replay_hash"])["replay"] == "match"
        save(path, "SELECT unnest([1, 3, 2]) AS v")
        assert tools.replay(first["replay_hash"])["replay"] == "data_changed"
        save(path, "SELECT unnest([1, 2, 4]) AS v")
        assert rows(tools.ask("sum v")) == [[7]]


def test_an_answer_that_was_hashed_by_its_values_still_replays(tmp_path, monkeypatch):
    config = QueryConfig(sources={"t": {"path": save(tmp_path / "t.parquet", SALES.format(10))}})
    request = QueryRequest.model_validate({"spec": {"metric": "revenue", "aggregation": "sum"}})
    with closing((engine := Engine(config, lambda call: call())).warehouse):
        # 0.1.0 copied every file, and stored no readings.
        old = StoredResult(engine.run(Principal(""), 0, request).stored.answer, "[[], null, {}]")
    monkeypatch.setattr(parquet, "IN_PLACE_FROM_ROWS", 0)
    with closing((engine := Engine(config, lambda call: call())).warehouse):
        assert engine.replay(Principal(""), 0, old).replay == "match"
        save(tmp_path / "t.parquet", SALES.format(11))
        assert engine.replay(Principal(""), 0, old).replay == "data_changed"


def test_a_file_that_is_replaced_under_a_query_fails_it_and_no_later_one(source, tmp_path, in_place):
    loaded = source(path=save(tmp_path / "t.parquet", "SELECT unnest([1, 2]) AS v"))
    held = loaded.table
    save(tmp_path / "t.parquet", "SELECT unnest([3, 4]) AS v")
    with pytest.raises(SourceError) as caught:
        loaded.warehouse.execute(f"SELECT sum(c0) FROM {held.sql}")
    assert (caught.value.code, caught.value.retryable) == ("source_changing", True)
    assert loaded["v"] == [3, 4]


def test_damage_in_the_middle_of_a_file_is_named(tmp_path, in_place):
    content = save(tmp_path / "t.parquet", "SELECT i AS v FROM range(2000) t(i)").read_bytes()
    with DataTools({"t": save(tmp_path / "t.parquet", content[:4] + b"\xff" * 200 + content[204:])}) as tools:
        answer = tools.ask("sum v")
    assert answer["code"] == "source_unreadable" and "damaged" in answer["message"]


def test_the_engine_can_open_no_path_not_even_a_sources_own(source, tmp_path, in_place):
    named, other = (save(tmp_path / name, "SELECT 1 AS v") for name in ("a1.parquet", "b.parquet"))
    loaded = source(path=tmp_path / "a*.parquet")
    assert loaded["v"] == [1]
    for path in (named, other):
        with pytest.raises(duckdb.PermissionException):
            loaded.warehouse.execute(f"FROM read_parquet('{path}')")


def test_old_versions_are_let_go(source, tmp_path, in_place):
    loaded = source(path=tmp_path / "t.parquet")
    for value in range(5):
        save(tmp_path / "t.parquet", f"SELECT {value} AS v")
        assert loaded["v"] == [value]
    assert loaded.warehouse.execute("SELECT count(*) FROM duckdb_views() WHERE NOT internal")[0][0] <= 2
