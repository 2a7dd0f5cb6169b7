"""What the CLIs' transcripts say in their less usual rows."""

import json
import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.ledger.support import HOURS, SONNET, claude_row, write_rows
from tests.ledger.test_import import imported
from towline.sdk.transcripts import reader

AT = "2026-11-01T10:00:00Z"


@pytest.fixture
def database():
    return "sqlite"


def books(towline):
    report = towline.admin("spend.report", since="2020-01-01T00:00:00Z")
    return Decimal(report["total_usd"]), report["input_tokens"], report["output_tokens"]


def hooked(agent, path, position=None):
    """Book a file a row at a time, as a hook that runs after each might."""
    while True:
        reading = reader.read(path, position, max_bytes=1)
        assert reading.bad_lines == []
        assert agent("spend.record_batch", records=reading.records)["refused"] == []
        position = json.loads(json.dumps(reading.position))
        if not reading.more:
            return


@pytest.fixture(params=["import first", "hook first"])
def booked(request, towline):
    """Books files both ways, and checks that the second way adds nothing."""

    def booked(*paths):
        agent = towline.agent()
        ways = [lambda: imported(towline, *paths), lambda: [hooked(agent, path) for path in paths]]
        first, second = ways if request.param == "import first" else reversed(ways)
        first()
        totals = books(towline)
        second()
        assert books(towline) == totals
        return totals

    return booked


def test_responses_behind_a_relay_that_gives_them_one_id_are_each_booked(booked, tmp_path):
    rows = []
    for prompt in range(100_000, 105_000, 1_000):
        for output in (1, 1_000):
            rows.append(claude_row("", output, input_tokens=prompt) | {"requestId": None})
            rows[-1]["message"]["id"] = "relay"
    assert booked(write_rows(tmp_path / "s.jsonl", rows))[0] == Decimal("1.605")


def relayed(second, prompt, output):
    row = claude_row("", output, f"2026-03-01T10:00:{second:02}Z", input_tokens=prompt) | {"requestId": None}
    row["message"]["id"] = "relay"
    return row


def test_sessions_behind_a_relay_that_begin_alike_are_each_booked_and_a_fork_is_not(booked, tmp_path):
    paths = []
    for start in range(0, 50, 10):
        rows = [relayed(start, 100_000, 1), {"type": "user"}, relayed(start + 1, 100_000, 1_000)]
        paths += [write_rows(tmp_path / f"{name}-{start}.jsonl", rows) for name in ("session", "fork")]
    assert booked(*paths)[0] == 5 * Decimal("0.315")


@pytest.mark.parametrize(("prompt", "cost"), [(0, "0.09"), (10_000, "0.27")])
def test_a_relay_may_give_the_size_of_a_prompt_late_or_never(booked, tmp_path, prompt, cost):
    rows = []
    for turn in (1, 2, 3):
        rows += [
            relayed(10 * turn, 0, 1),
            relayed(10 * turn + 1, turn * prompt, turn * 1_000),
            {"type": "user"},
        ]
    assert booked(write_rows(tmp_path / "s.jsonl", rows))[0] == Decimal(cost)


def totals(input_tokens, output_tokens, model=SONNET, started=1):
    counts = {"inputTokens": input_tokens, "outputTokens": output_tokens}
    return {"type": "cost-state", "sessionId": "s", "startTime": started, "modelUsage": {model: counts}}


def test_what_only_claude_codes_totals_count_is_booked(booked, tmp_path):
    def at(minute):
        return f"2026-11-01T10:0{minute}:00Z"

    subagent = write_rows(
        tmp_path / "s/subagents/agent-1.jsonl", [claude_row("x", at=at(2)), claude_row("y", at=at(4))]
    )
    rows = [
        *(claude_row("a", output, at=at(1)) for output in (1, 5)),
        totals(1_200, 110),
        claude_row("b", at=at(3)),
        totals(1_400, 120),
        totals(1_400, 120),
        totals(3_400, 320),
        claude_row("c", at=at(5)),
        totals(600, 55, started=2),
    ]
    assert booked(write_rows(tmp_path / "s.jsonl", rows), subagent) == (Decimal("0.017625"), 4_000, 375)


def test_totals_under_another_name_for_the_model_book_no_reply_again(booked, tmp_path):
    rows = [claude_row("a", model=f"{SONNET}-20250929"), totals(1_100, 5, f"{SONNET}[1m]")]
    assert booked(write_rows(tmp_path / "s.jsonl", rows))[1:] == (1_100, 5)


def test_a_forks_totals_do_not_book_its_parent_again(booked, tmp_path):
    parent = write_rows(tmp_path / "s.jsonl", [claude_row("a"), claude_row("b"), totals(200, 10)])
    copied = claude_row("b") | {"sessionId": "fork", "requestSessionId": "s"}
    fork = write_rows(tmp_path / "fork.jsonl", [copied, claude_row("c"), totals(300, 15)])
    assert booked(parent, fork)[1:] == (300, 15)


def test_totals_after_rows_that_were_passed_over_book_nothing(tmp_path):
    path = write_rows(tmp_path / "s.jsonl", [claude_row("a"), claude_row("b")])
    position = reader.read(path, max_bytes=1).position | {"offset": path.stat().st_size}
    with path.open("a") as file:
        print(json.dumps(totals(200, 10)), file=file)
    assert reader.read(path, position).records == []


def codex(*rows, at=AT, model="gpt-5.4", **session):
    start = [("session_meta", {"id": "s"} | session), ("turn_context", {"model": model})]
    return [{"timestamp": at, "type": kind, "payload": payload} for kind, payload in [*start, *rows]]


def count(total, last, **more):
    info = {"total_token_usage": total, "last_token_usage": last}
    return "event_msg", {"type": "token_count", "info": info} | more


def record(name, usage):
    return "token_usage_record", {"response_id": f"resp_{name}", "usage": usage}


def tier(name):
    return "event_msg", {"type": "thread_settings_applied", "thread_settings": {"service_tier": name}}


ONE, TWO = ({"input_tokens": 100_000 * n, "output_tokens": 10_000 * n} for n in (1, 2))


def test_codexs_tier_sets_the_price_until_it_changes(booked, tmp_path):
    rows = codex(tier("priority"), count(ONE, ONE), tier(None), count(TWO, ONE))
    assert booked(write_rows(tmp_path / "s.jsonl", rows))[0] == Decimal("1.20")


def test_a_codex_response_with_both_rows_is_one_and_a_compaction_with_one_is_booked(booked, tmp_path):
    rows = [record("a", ONE), count(ONE, ONE), record("compaction", ONE), record("b", ONE), count(TWO, ONE)]
    parent = write_rows(tmp_path / "s.jsonl", codex(*rows))
    replay = codex(*rows, at="2026-11-05T10:00:00Z", id="fork", forked_from_id="s")
    assert booked(parent, write_rows(tmp_path / "fork.jsonl", replay)) == (Decimal("1.20"), 300_000, 30_000)


def test_codexs_cache_writes_are_priced_as_such(towline, tmp_path):
    usage = ONE | {"cache_write_input_tokens": 80_000}
    imported(towline, write_rows(tmp_path / "s.jsonl", codex(count(usage, usage), model="gpt-5.6-sol")))
    [entry] = towline.admin("ledger.entries")["entries"]
    rates = {name.removesuffix("_mtok"): Decimal(rate) for name, rate in entry["rates"].items()}
    assert rates["cache_write"] > rates["input"]
    assert Decimal(entry["amount"]) * 100 == 2 * rates["input"] + 8 * rates["cache_write"] + rates["output"]


def test_a_plans_windows_are_kept_until_they_reset(towline, tmp_path):
    def limits(used):
        short = {"used_percent": used, "window_minutes": 300, "resets_at": int(time.time()) + HOURS}
        return {"primary": short, "secondary": {"used_percent": 7.0, "window_minutes": 10_080}}

    def shown():
        return [
            (one["window_seconds"], one["used_percent"]) for one in towline.admin("spend.plans")["windows"]
        ]

    agent = towline.agent("codex")
    rows = count(ONE, ONE, rate_limits=limits(40.0)), count(TWO, ONE, rate_limits=limits(42.0))
    hooked(agent, write_rows(tmp_path / "s.jsonl", codex(*rows, at=datetime.now(UTC).isoformat())))
    hooked(agent, write_rows(tmp_path / "old.jsonl", codex(count(ONE, ONE, rate_limits=limits(1)), id="old")))
    assert shown() == [(5 * HOURS, 42), (168 * HOURS, 7)]
    assert "42%" in towline.cli("spend").stdout
    towline.advance(2 * HOURS)
    assert shown() == [(168 * HOURS, 7)]


def test_an_import_reads_geminis_older_sessions_and_names_each_file_it_passes_over(towline, tmp_path):
    def reply(name):
        return {
            "id": name,
            "type": "gemini",
            "timestamp": AT,
            "model": "gemini-2.5-pro",
            "tokens": {"input": 7},
        }

    folder = tmp_path / "gemini/chats"
    write_rows(folder / "session-new.jsonl", [reply("a"), reply("b")])
    (folder / "session-old.json").write_text(json.dumps({"messages": [reply("b"), reply("c")]}, indent=2))
    others = [
        write_rows(folder / name, [{"type": "user"}]) for name in ("empty.jsonl", "old.jsonl.gz", "a.txt")
    ]
    result = towline.cli("spend", "import", folder.parent)
    assert "3 new responses from 3 files: 21 tokens" in result.stdout
    assert {line.partition(": passed over")[0] for line in result.stderr.splitlines()} == set(
        map(str, others)
    )


def test_a_relay_may_repeat_a_request_id_too(booked, tmp_path):
    rows = [relayed(n, 100_000 + 1_000 * n, 1_000) | {"requestId": "relay"} for n in range(5)]
    assert booked(write_rows(tmp_path / "s.jsonl", rows))[0] == Decimal("1.605")
