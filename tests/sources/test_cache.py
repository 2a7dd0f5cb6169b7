"""A large table is kept for the next process."""

import pytest

from tests.sources.conftest import rows, save
from towline import DataTools
from towline.core.query.sources import delimited, file_reader, files

REPORT = "day,item,v\n01/02/2026,a,10\n03/04/2026,b,25.50\n,Total,35.50\n"


@pytest.fixture
def parses(monkeypatch):
    """Every file counts as large. Gives the name of each that is parsed."""
    monkeypatch.setattr(file_reader, "LARGE_BYTES", 0)
    parsed, stage = [], delimited.stage
    monkeypatch.setattr(
        delimited, "stage", lambda file, *rest: parsed.append(file.name) or stage(file, *rest)
    )
    return parsed


def ask(source, question="sum v", **settings):
    """As a new process would."""
    with DataTools({"t": source}, config={"query": settings}) as tools:
        return tools.ask(question)


def test_a_restart_parses_nothing_and_keeps_the_notes_doubts_and_hash(tmp_path, request):
    path = save(tmp_path / "t.csv", REPORT)
    expected = [ask(path), ask(path, "max day")]
    assert "Skipped the total" in expected[0]["explanation"] and expected[1]["about"] == "reading"
    parses = request.getfixturevalue("parses")
    assert [ask(path), ask(path, "max day")] == expected
    parses.clear()
    assert [ask(path), ask(path, "max day")] == expected and not parses


def test_a_change_to_the_file_or_its_settings_is_never_answered_from_the_cache(tmp_path, parses, own_home):
    path = save(tmp_path / "t.csv", "k,v\na,1\nb,5\n")
    assert rows(ask(path)) == [[6]]
    assert rows(ask(save(path, "k,v\na,2\nb,5\n"))) == [[7]]
    (kept,) = (own_home / ".cache/towline/tables").iterdir()
    assert not kept.stat().st_mode & 0o077
    assert rows(ask({"path": path, "footer_rows": 1})) == [[2]]


def test_a_file_is_parsed_again_once_its_format_is_set(tmp_path, parses):
    path = save(tmp_path / "t.log", '{"v": 1}\n{"v": 2}\n')
    ask(path, "count")
    assert rows(ask({"path": path, "format": "json"})) == [[3]]


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[: len(content) // 2]])
def test_a_damaged_entry_is_made_again(tmp_path, parses, damage):
    path = save(tmp_path / "t.csv", REPORT)
    first = ask(path, cache_folder=tmp_path / "cache")
    (kept,) = (tmp_path / "cache/tables").iterdir()
    kept.write_bytes(damage(kept.read_bytes()))
    assert [ask(path, cache_folder=tmp_path / "cache") for _ in range(2)] == [first] * 2 and len(parses) == 2


def test_a_cache_that_is_off_or_cannot_be_written_costs_only_time(tmp_path, parses, own_home):
    path = save(tmp_path / "t.csv", REPORT)
    assert rows(ask(path, cache_mb=0)) == rows(ask(path, cache_folder=path)) == [["35.50"]]
    assert not (own_home / ".cache").exists()


def test_the_cache_keeps_to_its_limit(tmp_path, parses):
    for name in "abc":
        ask(save(tmp_path / f"{name}.csv", REPORT), cache_folder=tmp_path / "cache", cache_mb=1)
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cache/tables").iterdir()) <= 2**20


def test_a_large_file_is_hashed_again_only_once_it_has_been_touched(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    monkeypatch.setattr(files, "SETTLE_NANOS", 0)
    hashed, digest = [], files.Watcher._digest
    monkeypatch.setattr(files.Watcher, "_digest", lambda watcher: hashed.append(1) or digest(watcher))
    path = save(tmp_path / "t.csv", "v\n1\n")
    assert ask(path) == ask(path) and len(hashed) == 1
    assert rows(ask(save(path, "v\n2\n"))) == [[2]]
