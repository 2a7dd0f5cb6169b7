"""Folders, patterns and compressed files."""

import gzip
import random
from datetime import date
from decimal import Decimal as D

import pytest

from tests.sources.conftest import rows, save
from towline import DataTools
from towline.core.query.sources import files, many_files, parquet, places
from towline.core.query.sources.model import SourceError


@pytest.fixture
def folder(tmp_path):
    def folder(contents):
        for name, content in contents.items():
            save(tmp_path / "t" / name, content)
        return tmp_path / "t"

    return folder


def test_each_file_has_its_own_header_and_total_and_the_types_come_from_them_all(source, folder):
    loaded = source(
        path=folder(
            {
                "1.csv": "Sales, January\n\nday,item,v\n01/02/2026,a,10\n02/02/2026,b,25\n,Total,35\n",
                "2.csv.gz": gzip.compress(b"v,day,item\r\n1.5,25/02/2026,c\r\n"),
                "3.csv": "day,item,v\n",
                "4.csv": "",
                **dict.fromkeys(["_SUCCESS", ".1.csv.crc", "README.md", "_temporary/5.csv"], "x"),
            }
        )
    )
    assert loaded["v"] == [D(10), D(25), D("1.5")]
    assert loaded["day"] == [date(2026, 2, day) for day in (1, 2, 25)]
    assert any("`1.csv`: Skipped the total in line 6" in note.text for note in loaded.table.notes)


@pytest.mark.parametrize("seed", range(4))
def test_a_table_cut_into_files_anywhere_has_the_same_hash(source, folder, seed):
    chance = random.Random(seed)
    cells = [
        ["x", "Ü", "", "N/A"],
        ["1", "2.75", "", '"1,200.50"'],
        ["13/01/2026", "01/02/2026"],
        ["7", "007"],
    ]
    lines = [",".join([f"n{row}", *map(chance.choice, cells)]) + "\n" for row in range(30)]
    cuts = [0, *sorted(chance.sample(range(1, 30), 3)), 30]
    parts = {f"{n}.csv": "id,a,b,c,d\n" + "".join(lines[cuts[n] : cuts[n + 1]]) for n in range(4)}
    assert (
        source(path=folder(parts)).table.data_hash == source("id,a,b,c,d\n" + "".join(lines)).table.data_hash
    )


def test_a_doubt_and_a_stray_word_name_their_file(folder):
    path = folder({"a.csv": "k,v,n\nx,1,1\n", "b.csv": "k,v,n\nx,1500,2\ny,2750,oops\nAll other,4250,\n"})
    with DataTools({"t": path}) as tools:
        asked = tools.ask("sum v")
        assert "`b.csv`" in asked["explanation"] and "line 4" in asked["explanation"]
        spec = {"metric": "v", "aggregation": "sum"}
        assert rows(tools.query_data({"spec": spec, "readings": ["t.totals=skip"]})) == [[4251]]
        assert "line 3 of `b.csv`" in tools.ask("sum n")["explanation"]


def test_a_pattern_sees_files_come_and_go(folder):
    path = folder({"2025/a.jsonl": '{"v": 1}', "2026/b.jsonl": '{"v": 2, "w": 5}', "2026/c.csv": "v\n9"})
    with DataTools({"t": path / "**" / "*.jsonl"}) as tools:
        first = tools.ask("sum v")
        assert rows(first) == [[3]]
        folder({"2026/d.jsonl": '{"v": 4, "z": 1}'})
        assert rows(tools.ask("sum v")) == [[7]]
        assert tools.replay(first["replay_hash"])["replay"] == "data_changed"
        (path / "2026" / "d.jsonl").unlink()
        assert tools.replay(first["replay_hash"])["replay"] == "match"


@pytest.mark.parametrize("kind", ["csv", "copied", "in place"])
def test_partitions_become_columns_and_a_new_column_is_empty_in_old_files(source, folder, monkeypatch, kind):
    monkeypatch.setattr(parquet, "IN_PLACE_FROM_ROWS", 0 if kind == "in place" else 100)
    old, new = (
        ("v\n1\n2\n", "w,v\nx,3\n") if kind == "csv" else ("SELECT unnest([1, 2]) v", "SELECT 'x' w, 3 v")
    )
    name = "part.csv" if kind == "csv" else "part.parquet"
    parts = {f"year=2025/city=S%C3%A3o/{name}": old, f"year=2026/city=__HIVE_DEFAULT_PARTITION__/{name}": new}
    loaded = source(path=folder(parts))
    assert (loaded["v"], loaded["w"]) == ([1, 2, 3], [None, None, "x"])
    assert (loaded["year"], loaded["city"]) == ([2025, 2025, 2026], ["São", "São", None])
    assert "`w` is empty where a file lacks it" in loaded.table.notes[0].text


@pytest.mark.parametrize(
    ("contents", "says"),
    [
        ({"a.csv": "k,v\nx,1\n", "b.csv": "k,w\nx,1\n"}, "`b.csv` has a column `w`, which `a.csv` does not"),
        ({"a.csv": "k,v\nx,1.234\n", "b.csv": "k;v\nx;1.234\n"}, "different separators"),
        ({"a.csv": "v\n1\n", "a.csv.bak": "v\n1\n"}, "several kinds: `a.csv` and `a.csv.bak`"),
        ({"a.csv": "k,v\nx,1\n", "b.csv": "k,v\nx,1\ny,2\nz,3,4\n"}, "In `b.csv`: Line 4 has 3 cells"),
        ({"a.parquet": "SELECT 1.5 v", "b.parquet": "SELECT 1e0 v"}, "`DOUBLE` in `b.parquet`"),
        ({"a.parquet": "SELECT 1 v", "b.parquet": b"PAR1"}, "In `b.parquet`: The file is not Parquet"),
        ({"a.parquet": "SELECT 1 v", "_delta_log/0.json": "{}"}, "Delta Lake"),
        ({"a.csv": "v\n1\n", "a.csv.gz": gzip.compress(b"v\n1\n")}, "would count twice"),
        ({"a.parquet": "SELECT 1::DECIMAL(38, 2) v", "b.parquet": "SELECT 1.125 v"}, "`DECIMAL(4,3)` in `b."),
        ({"a.parquet": "SELECT 'x' v", "b.parquet": "SELECT 'x'::BLOB v"}, "`BLOB` in `b.parquet`"),
        ({"a.csv.gz": gzip.compress(b"v\n" + b"1\n" * 99)[:-6]}, "cut short"),
        ({"a.zip": "x"}, "Unpack it first"),
        ({"a.db": "x"}, "must be one file"),
        ({"_SUCCESS": ""}, "There is no file"),
    ],
)
def test_files_that_are_not_one_table_are_refused_with_the_cause(source, folder, contents, says):
    with pytest.raises(SourceError) as caught:
        source(path=folder(contents))["v"]
    assert says in caught.value.remark.text
    assert not any(name in caught.value.remark.bare for name in contents)


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/1.metadata.json"]
)
@pytest.mark.parametrize("named", ["", "**/*.parquet", "lake/data", "lake/data/y=1", "lake/*/y=1/*.parquet"])
def test_a_table_with_a_log_is_refused_however_its_files_are_named(source, folder, log, named):
    path = folder({"lake/data/y=1/a.parquet": "SELECT 1 v", f"lake/{log}": "{}"})
    with pytest.raises(SourceError, match="rows that were deleted"):
        source(path=path / named)["v"]


def test_data_is_not_passed_over_for_its_name(source, folder):
    contents = {"license.csv": "v\n1\n", "_from=web/a.csv": "v\n2\n", "metadata/a.csv": "v\n3\n"}
    assert sorted(source(path=folder(contents | {"LICENSE": "x", "readme.txt": "x"}))["v"]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "full", "empty"), [("csv", "v\n1\n", "v\n"), ("parquet", "SELECT 1 v", "SELECT 1 v LIMIT 0")]
)
def test_an_answer_says_that_a_file_is_there_twice(folder, kind, full, empty):
    path = folder({f"{name}.{kind}": full if name == "a" else empty for name in "abc"})
    with DataTools({"t": path}) as tools:
        assert "byte for byte" not in tools.ask("sum v")["explanation"]
        folder({f"a (1).{kind}": full})
        assert f"`a (1).{kind}` and `a.{kind}` are the same" in tools.ask("sum v")["explanation"]


def test_a_link_out_of_the_folder_is_not_followed(source, folder, tmp_path):
    path = folder({"a.csv": "v\n1\n"})
    (path / "b.csv").symlink_to(save(tmp_path / "private.csv", "v\n2\n"))
    with pytest.raises(SourceError, match="leads out of the folder"):
        source(path=path)["v"]


@pytest.mark.parametrize("lengths", [[1, 1, 1], [600], [300, 300]])
def test_the_limits_count_every_file_and_the_unpacked_size(source, folder, monkeypatch, lengths):
    monkeypatch.setattr(places, "MAX_FILES", 2)
    for module in (files, many_files):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", 1000)
    packed = {f"{number}.csv.gz": gzip.compress(b"v\n" + b"1\n" * n) for number, n in enumerate(lengths)}
    with pytest.raises(SourceError) as caught:
        source(path=folder(packed))["v"]
    assert caught.value.code == "too_large"
