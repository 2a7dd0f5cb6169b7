import json
import sqlite3
import zipfile
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal as D

import duckdb
import openpyxl
import psycopg
import pytest

from tests.support.postgres import free_port
from towline.core.query.sources.model import SourceError

RECORDS = [
    {"zip": "00123", "day": "2026-01-15", "price": 1.234, "id": 2**53 + 1},
    {"zip": "10001", "day": "2026-02-03", "price": None, "id": 2},
]
ROWS = "('00123', '2026-01-15', 1.234, 9007199254740993), ('10001', '2026-02-03', NULL, 2)"
CREATE = f"CREATE TABLE t (zip TEXT, day DATE, price DECIMAL(9, 3), id BIGINT); INSERT INTO t VALUES {ROWS};"


def assert_records(loaded):
    assert loaded["zip"] == ["00123", "10001"]
    assert loaded["day"] == [date(2026, 1, 15), date(2026, 2, 3)]
    assert loaded["price"] == [D("1.234"), None]
    assert loaded["id"] == [2**53 + 1, 2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps({"count": 2, "data": {"items": RECORDS}})),
        ("a.json", json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]})),
        ("a.JSONL", "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS))),
    ],
)
def test_json(source, name, text):
    assert_records(source(text, name))


def test_json_keys_may_be_nested_or_come_late(source):
    loaded = source('{"a": "x\\ny"}\n{"a": "", "b": {"c": 1, "d": [1.5]}}\n{}', "a.jsonl")
    assert (loaded["a"], loaded["b.c"], loaded["b.d"]) == (
        ["x\ny", "", None],
        [None, 1, None],
        [None, "[1.5]", None],
    )


def test_parquet(source, tmp_path):
    extra = "TIMESTAMPTZ '2026-01-01 12:00+02' AS seen, [1] AS list,"
    extra += " 0.1::FLOAT AS f, 1e-7::DOUBLE AS g, true AS b"
    with duckdb.connect() as database:
        database.execute(f"{CREATE} COPY (SELECT *, {extra} FROM t) TO '{tmp_path}/a.parquet'")
    loaded = source(path=(tmp_path / "a.parquet").rename(tmp_path / "it's [1].parquet"))
    assert_records(loaded)
    assert loaded.field("seen").utc and loaded["seen"][0] == datetime.fromisoformat("2026-01-01 10:00")
    assert [loaded[name][0] for name in ("list", "f", "g", "b")] == ["[1]", 0.1, 1e-7, True]


def test_excel(source, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Sales"], [], ["region", "day", "price"], ["North", date(2026, 1, 15), 0.1 + 0.2],
                [None, date(2026, 2, 3), "1,200.50"], ["Total", None, 1200.8]]:  # fmt: skip
        book.active.append([None, *row])
    book.active.merge_cells("B4:B5")
    book.save(tmp_path / "a.xlsx")
    loaded = source(path=tmp_path / "a.xlsx")
    assert [field.name for field in loaded.table.fields] == ["region", "day", "price"]
    assert (loaded["region"], loaded["price"]) == (["North"] * 2, [D("0.3"), D("1200.5")])
    assert loaded["day"] == [date(2026, 1, 15), date(2026, 2, 3)]

    book.create_sheet("Notes")["A1"] = "Read me"
    book.save(tmp_path / "a.xlsx")
    assert loaded.table.row_count == 2
    book["Notes"]["B2"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(SourceError, match="Set `sheet`"):
        loaded["price"]
    assert source(path=tmp_path / "a.xlsx", sheet="Sheet").table.row_count == 2

    book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(SourceError, match="limit"):
        loaded["price"]


def test_opendocument(source, tmp_path):
    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    number = '<table:table-cell office:value-type="float" office:value="1.5"/>'
    day = '<table:table-cell office:value-type="date" office:date-value="2026-01-15"/>'
    rows = "".join(
        f"<table:table-row>{row}</table:table-row>" for row in (word("day") + word("v"), day + number)
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Sales">{rows}</table:table>')
    loaded = source(path=tmp_path / "a.ods")
    assert (loaded["day"], loaded["v"]) == ([date(2026, 1, 15)], [D("1.5")])


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_sqlite_and_its_changes(source, tmp_path, journal):
    with closing(sqlite3.connect(tmp_path / "a b?.db", isolation_level=None)) as database:
        database.executescript(f"PRAGMA journal_mode = {journal}; {CREATE}")
        loaded = source(path=tmp_path / "a b?.db")
        assert_records(loaded)
        assert loaded.table is loaded.table
        database.execute("UPDATE t SET id = 3 WHERE id = 2")
        assert loaded["id"][1] == 3


def test_postgres_and_its_changes(source, cluster, monkeypatch):
    url = cluster.url(cluster.create_database())
    monkeypatch.setenv("SALES_URL", url)
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(CREATE)
        loaded = source(url_env="SALES_URL", table="public.t")
        assert_records(loaded)
        before = loaded.table
        database.execute("UPDATE t SET id = id WHERE zip = '00123'; CREATE TABLE other (a int)")
        assert loaded.table is before
        database.execute(
            "UPDATE t SET id = 3 WHERE id = 2; ALTER TABLE t ADD ok bool DEFAULT true, ADD j json"
        )
        assert (loaded["id"][1], loaded["ok"], loaded["j"]) == (3, [True, True], [None, None])

        database.execute("CREATE SEQUENCE s; CREATE VIEW writes AS SELECT nextval('s')")
        with pytest.raises(SourceError, match="ReadOnly"):
            source(url=url, table="writes")["nextval"]


def test_an_unreachable_database_is_retryable_and_shows_no_credentials(source):
    with pytest.raises(SourceError) as caught:
        source(url=f"postgresql://reader:made-up@127.0.0.1:{free_port()}/sales", table="t")["id"]
    assert (caught.value.code, caught.value.retryable) == ("network_error", True)
    assert not any(part in caught.value.remark.text for part in ("made-up", "reader", "127.0.0.1"))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.db", "a.json", "a.csv.gz"])
def test_a_damaged_file_gets_a_message_without_its_path(source, tmp_path, name):
    with pytest.raises(SourceError) as caught:
        source(b"not what its name says", name)["a"]
    assert "/" not in caught.value.remark.text
