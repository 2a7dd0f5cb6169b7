import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ledger.support import SONNET, claude_row, write_rows
from tests.support.outside import shared_data
from towline.cli.books import importing
from towline.cli.books.batch import Batch
from towline.core.ledger.spend.calls import SpendRecord
from towline.sdk.errors import Unreachable
from towline.sdk.hook.link import Link
from towline.sdk.transcripts import bulk, reader


@pytest.fixture
def database():
    return "sqlite"


def imported(towline, *paths):
    result = towline.cli("spend", "import", "--json", *paths)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def codex_rows(session, steps, parent=None, day=1):
    at = f"2026-03-0{day}T10:00:00Z"
    yield {"timestamp": at, "type": "session_meta", "payload": {"id": session, "forked_from_id": parent}}
    yield {"timestamp": at, "type": "turn_context", "payload": {"model": "gpt-5"}}
    for number in range(1, len(steps) + 1):
        total, last = (
            {"input_tokens": n, "output_tokens": n // 10} for n in (sum(steps[:number]), steps[number - 1])
        )
        info = {"total_token_usage": total, "last_token_usage": last}
        yield from [
            {"timestamp": at, "type": "event_msg", "payload": {"type": "token_count", "info": info}}
        ] * 2


@pytest.mark.parametrize(
    ("folder", "tokens", "usd"),
    [
        ("claude-agentlogs", 313_964, "0.270495"),
        ("codex-agentlogs", 47_557, "0.01734775"),
        ("codex-fork", 15_309_178, None),
    ],
)
def test_real_transcripts_match_ccusage_to_the_token(towline, folder, tokens, usd):
    summary = imported(towline, shared_data(f"usage/{folder}"))
    assert (summary["added_tokens"], summary["problems"]) == (tokens, [])
    assert (
        Decimal(summary["added_usd"]) == Decimal(usd)
        if usd
        else summary["estimated_models"] == ["fixture-model"]
    )


def test_a_response_counts_once_at_its_largest_across_rows_files_and_imports(towline, tmp_path):
    folder = tmp_path / "projects"
    write_rows(
        folder / "s.jsonl", [claude_row("a", 9), claude_row("a", 9), claude_row("z", model="<synthetic>")]
    )
    write_rows(folder / "resumed.jsonl", [claude_row("a", 159), claude_row("a", 9)])
    write_rows(folder / "s/subagents/agent-1.jsonl", [claude_row(n, 0) for n in range(1_200)])
    assert imported(towline, folder)["added_tokens"] == 259 + 120_000
    again = imported(towline, folder, folder / "s.jsonl")
    assert (again["booked"], again["added_tokens"], again["files"]) == (0, 0, 3)
    assert len(reader.session_files(str(folder / "s.jsonl"))) == 2


@pytest.mark.parametrize("steps", [0, 6])
def test_a_full_batch_fits_the_servers_limits(towline, steps):
    """Also when one more whole reading fills it, and when each response has calls inside it."""
    iterations = [{"type": "advisor", "model": SONNET, "input_tokens": 1, "output_tokens": 1}] * steps
    usage = {"input_tokens": 1} | ({"iterations": iterations} if steps else {})
    record = {"provider": "anthropic", "model": SONNET, "at": 1.8e9 - 1e8, "aliases": [], "usage": usage}
    batch = Batch()
    while not batch.is_full:
        batch.add(Path(), [record | {"id": f"{batch.responses}:{n}"} for n in range(reader.MAX_RECORDS - 1)])
    answer = towline.admin("spend.record_series", **json.loads(batch.body({})))
    assert (answer["booked"], answer["refused"]) == (batch.responses * (1 + steps), [])


def test_a_refused_response_is_named_with_its_file(towline, tmp_path):
    """Also when another file has it too, and when the server hides an id that looks like a token."""
    write_rows(tmp_path / "t/good.jsonl", [claude_row("a"), claude_row("d", 0)])
    rows = [claude_row("b", 10**11), claude_row("c"), claude_row(f"tow_{'x' * 43}", 10**11)]
    path = write_rows(tmp_path / "t/odd.jsonl", rows)
    write_rows(tmp_path / "t/resumed.jsonl", [claude_row("b")])
    summary = imported(towline, tmp_path / "t")
    assert (summary["booked"], summary["refused"]) == (4, 2)
    assert summary["problems"][0].startswith(f"{path}: response msg_b: usage: output_tokens must be")
    assert summary["problems"][1].startswith(f"{path}: response msg_")


def test_what_a_codex_fork_replays_is_booked_once_at_its_first_time(towline, tmp_path):
    write_rows(tmp_path / "c/z.jsonl", codex_rows("parent", [100, 200]))
    write_rows(tmp_path / "c/b.jsonl", codex_rows("child", [100, 200, 300], "parent", day=2))
    write_rows(tmp_path / "c/a.jsonl", codex_rows("grandchild", [100, 200, 300, 400], "child", day=3))
    write_rows(tmp_path / "c/other.jsonl", codex_rows("unrelated", [100], day=4))
    imported(towline, tmp_path / "c")
    days = towline.admin("spend.report", by="day", since="2026-01-01T00:00:00Z")["rows"]
    assert [row["input_tokens"] for row in days] == [100, 400, 300, 300]


def test_a_file_with_several_names_is_found_once(tmp_path):
    file = write_rows(tmp_path / "real" / "one.jsonl", [claude_row("a")])
    (tmp_path / "real" / "again.jsonl").symlink_to(file)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    found = bulk.find([tmp_path / "real", tmp_path / "link", file])
    assert [path.resolve() for path in found.transcripts] == [file.resolve()]


def test_a_batch_whose_answer_is_lost_is_sent_again_and_booked_once(towline, tmp_path):
    lost = []

    class Lossy(Link):
        def begin(self, operation, *arguments):
            request = super().begin(operation, *arguments)
            if operation == "spend.record_series" and not lost:
                lost.append(request.answer())
                request.answer = Mock(side_effect=Unreachable("The connection was cut."))
            return request

    path = write_rows(tmp_path / "s.jsonl", [claude_row("a")])
    summary = importing.run([path], Lossy(towline.url, towline.admin.token), {})
    assert (lost[0]["booked"], summary.booked, summary.duplicates) == (1, 0, 1)


def test_a_second_import_reads_only_what_changed_or_had_a_problem(towline, tmp_path):
    for name in "abc":
        write_rows(tmp_path / f"p/{name}.jsonl", [claude_row(name, 10)])
    (tmp_path / "p/bad.jsonl").write_text(f"{json.dumps(claude_row('d'))}\nnot json\n")
    assert imported(towline, tmp_path / "p")["booked"] == 4

    write_rows(tmp_path / "p/a.jsonl", [claude_row("a", 10), claude_row("e")])
    # Rewritten with the same size and time, as `cp -p` may leave it.
    before = (tmp_path / "p/b.jsonl").stat()
    write_rows(tmp_path / "p/b.jsonl", [claude_row("f", 10)])
    os.utime(tmp_path / "p/b.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))
    again = imported(towline, tmp_path / "p")
    assert (again["booked"], again["duplicates"], again["unchanged_files"], again["bad_lines"]) == (
        2,
        2,
        1,
        1,
    )
    assert imported(towline, tmp_path / "p")["unchanged_files"] == 3


def test_an_import_after_a_restore_books_what_the_backup_lacks(towline, tmp_path):
    write_rows(tmp_path / "p/a.jsonl", [claude_row("a")])
    imported(towline, tmp_path / "p")
    assert towline.cli("backup", "--data-dir", towline.settings.data_dir, tmp_path / "copy").returncode == 0
    write_rows(tmp_path / "p/b.jsonl", [claude_row("b")])
    imported(towline, tmp_path / "p")
    towline.stop()
    assert towline.cli("restore", "--data-dir", tmp_path / "restored", tmp_path / "copy").returncode == 0
    towline.settings = towline.settings.model_copy(update={"data_dir": tmp_path / "restored"})
    towline.start()
    # Another import has meanwhile made a later mark.
    towline.admin("spend.mark_import")
    after = imported(towline, tmp_path / "p")
    assert (after["booked"], after["duplicates"], after["unchanged_files"]) == (1, 1, 0)


def test_bad_lines_are_named_and_a_torn_one_is_left_for_next_time(towline, tmp_path):
    lines = [
        json.dumps(row)
        for row in (claude_row("a"), claude_row("b", -1), claude_row("c", at="soon"), claude_row("d"))
    ]
    path = tmp_path / "s.jsonl"
    path.write_text("\n".join([*lines[:3], "not json", "", lines[3][:50]]))
    result = towline.cli("spend", "import", path)
    assert [line.split(":")[1] for line in result.stderr.splitlines()] == ["2", "3", "4"]
    assert "3 bad lines" in result.stdout and "left for next time" in result.stdout
    position = reader.read(path).position
    with path.open("a") as file:
        file.write(lines[3][50:])
    assert [record["id"] for record in reader.read(path, json.loads(json.dumps(position))).records] == [
        "msg_d"
    ]
    assert imported(towline, path)["booked"] == 1


@pytest.mark.parametrize("decode", [json.loads, bulk.decode])
def test_files_as_editors_and_clis_save_them_give_the_same_records(tmp_path, decode):
    clean = write_rows(tmp_path / "clean.jsonl", [claude_row("a"), claude_row("b")])
    text = clean.read_text()
    for saved in (
        "\ufeff" + text,
        text.replace("\n", "\r\n\r\n"),
        text.rstrip(),
        text.replace(": 100,", ": 100.0,"),
        text.replace("secret", "\\ud83d"),
    ):
        (tmp_path / "saved.jsonl").write_bytes(saved.encode())
        reading = reader.read(tmp_path / "saved.jsonl", decode=decode)
        assert (reading.records, reading.bad_lines) == (reader.read(clean).records, [])


def test_only_usage_is_read(tmp_path):
    row = claude_row(
        "a", note="a secret", iterations=[{"type": "compaction", "input_tokens": 1, "summary": "a secret"}]
    )
    gemini = {
        "id": "g",
        "type": "gemini",
        "timestamp": row["timestamp"],
        "model": "gemini-2.5-pro",
        "content": "secret",
    }
    path = write_rows(
        tmp_path / "s.jsonl", [row | {"cwd": "/secret"}, gemini | {"tokens": {"input": 7, "thoughts": 2}}]
    )
    records = reader.read(path).records
    assert "secret" not in json.dumps(records)
    assert (records[1]["usage"]["promptTokenCount"], records[1]["usage"]["thoughtsTokenCount"]) == (7, 2)


def test_reading_in_stretches_gives_what_reading_at_once_does(tmp_path):
    path = write_rows(tmp_path / "s.jsonl", codex_rows("s", [10, 20, 30]))
    records, reading = [], None
    while reading is None or reading.more:
        reading = reader.read(path, reading and reading.position, max_bytes=1)
        records += reading.records
    assert records == reader.read(path).records and len(records) == 3
    write_rows(path, [claude_row("a")])
    assert len(reader.read(path, reading.position).records) == 1


def test_a_row_dated_in_the_future_gets_its_files_time(tmp_path):
    path = write_rows(tmp_path / "s.jsonl", [claude_row("a", at="2999-01-01T00:00:00Z")])
    reading = reader.read(path)
    assert reading.redated == 1
    assert SpendRecord(**reading.records[0]).at.timestamp() == pytest.approx(path.stat().st_mtime, abs=1)


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3) | st.just("0001-01-01T00:00:00+23:00"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "a_tokens"]), inner),
    max_leaves=4,
)


@settings(max_examples=200)
@given(data=st.data())
def test_a_row_with_any_field_spoilt_is_a_valid_record_or_a_bad_line(tmp_path, data):
    usage = {"cache_creation": {"ephemeral_5m_input_tokens": 1}, "iterations": [], "speed": "fast"}
    rows = [claude_row("a", **usage), claude_row("a", 9, **usage), *codex_rows("s", [10])]
    holder = data.draw(st.sampled_from(rows))
    key = data.draw(st.sampled_from(sorted(holder)))
    while isinstance(holder[key], dict) and data.draw(st.booleans()):
        holder = holder[key]
        key = data.draw(st.sampled_from(sorted(holder)))
    holder[key] = data.draw(VALUES)
    path = write_rows(tmp_path / "s.jsonl", rows)
    reading = reader.read(path)
    assert reading.records == reader.read(path, decode=bulk.decode).records
    for record in reading.records:
        SpendRecord.model_validate_json(json.dumps(record))


def test_the_reader_loads_nothing_heavy():
    code = "import sys, towline.sdk.transcripts.reader; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"msgspec", "httpx", "pydantic", "dataclasses"} & set(loaded)
