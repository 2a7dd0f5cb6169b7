"""Answers as 0.1.0 stored them, each with the file that it read."""

import json
from pathlib import Path

import pytest

from towline.core.query.config import QueryConfig
from towline.core.query.execution.engine import Engine
from towline.core.query.execution.stored_result import StoredResult
from towline.core.query.planning.policy import Principal
from towline.core.query.sources.config import SourceConfig

CASES = [
    json.loads(line) for line in Path(__file__).with_name("answers-0.1.0.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["verdict"])
def test_an_old_answer_replays_or_says_that_its_reading_changed(tmp_path, case):
    (tmp_path / "t.csv").write_text(case["file"])
    engine = Engine(QueryConfig(sources={"t": SourceConfig(path=tmp_path / "t.csv")}), lambda call: call())
    verdict = engine.replay(Principal(""), 0, StoredResult(*case["stored"]))
    engine.warehouse.close()
    assert verdict.replay == case["verdict"] and case["says"] in verdict.explanation


def test_a_file_that_is_older_than_its_answer_was_misread_and_not_changed(tmp_path):
    (case,) = [case for case in CASES if case["verdict"] == "data_changed"]
    (tmp_path / "t.csv").write_text(case["file"])
    engine = Engine(QueryConfig(sources={"t": SourceConfig(path=tmp_path / "t.csv")}), lambda call: call())
    asked_at = (tmp_path / "t.csv").stat().st_ctime_ns // 1000 + 1
    verdict = engine.replay(Principal(""), 0, StoredResult(*case["stored"], asked_at))
    engine.warehouse.close()
    assert verdict.replay == "reading_changed"
