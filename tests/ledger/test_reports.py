import csv
import json
import re
import subprocess
import sys
from decimal import Decimal
from itertools import cycle
from pathlib import Path

import pytest

from tests.ledger.support import HOURS, ago, sonnet, spend, tamper, task
from tests.support.harness import Api
from towline.core.base.clock import SECOND
from towline.core.ledger.books import sums


def rows(answer, value="usd"):
    return [(row["key"], row[value]) for row in answer["rows"]]


def test_spend_breaks_down_by_each_dimension_and_narrows_by_the_others(towline):
    claude, codex = towline.agent("claude", project="api"), towline.agent("codex", project="web")
    task_id = task(towline, 1)
    claude("tasks.take")
    spend(claude, 5, model="big")
    spend(codex, 3, model="big")
    spend(codex, 1, model="small")
    spend(codex, 100, at=ago(towline, 25 * HOURS))

    def report(**body):
        return towline.admin("spend.report", **body)

    assert rows(report()) == [("claude", "5.00"), ("codex", "4.00")]
    assert rows(report(by="model")) == [("big", "8.00"), ("small", "1.00")]
    assert rows(report(by="project", period_seconds=26 * HOURS)) == [("web", "104.00"), ("api", "5.00")]
    assert (rows(report(by="task")), report(by="task")["other_usd"]) == ([(str(task_id), "5.00")], "4.00")
    assert rows(report(by="model", agent="codex")) == [("big", "3.00"), ("small", "1.00")]
    assert [report(agent="codex", model=model)["total_usd"] for model in ("big", "none")] == ["3.00", "0.00"]
    assert (report(limit=1)["truncated"], report(limit=1)["other_usd"]) == (True, "4.00")
    points = towline.admin("spend.series", period_seconds=48 * HOURS, points=4)["points"]
    assert [(point["usd"], point["window_usd"]) for point in points] == [
        ("0.00", "0.00"),
        ("100.00", "100.00"),
        ("0.00", "0.00"),
        ("9.00", "9.00"),
    ]


def test_days_begin_in_the_time_zone_asked_for(towline):
    spend(towline.admin, 1, at="2026-03-01T18:29:59Z")
    spend(towline.admin, 2, at="2026-03-01T18:30:00Z")
    days = {"by": "day", "since": "2026-01-01T00:00:00Z"}
    assert rows(towline.admin("spend.report", **days)) == [("2026-03-01", "3.00")]
    india = towline.admin("spend.report", **days, time_zone="Asia/Kolkata")
    assert rows(india) == [("2026-03-02", "2.00"), ("2026-03-01", "1.00")]
    assert towline.admin.fails("spend.report", **days, time_zone="Asia")["http_status"] == 400


def test_entries_page_without_gaps_or_repeats(towline):
    moments = [ago(towline, age) for age in (5, 5, 5, 2 * HOURS, 40 * 24 * HOURS)]
    records = [
        {"id": f"{model}{n}", "usd": "1", "model": model, "at": at}
        for n, at in enumerate(moments)
        for model in "xy"
    ]
    towline.admin("spend.record_batch", records=records)
    for narrowed, expected in (({}, 10), ({"model": "x"}, 5)):
        seen, cursor = [], None
        while cursor or not seen:
            page = towline.admin("ledger.entries", limit=2, cursor=cursor, **narrowed)
            seen, cursor = seen + [entry["response"] for entry in page["entries"]], page["cursor"]
        assert len(seen) == len(set(seen)) == expected and seen[-1].endswith("4")
    assert towline.agent().fails("ledger.entries")["http_status"] == 403


def test_promises_over_100_by_agent_and_labour(towline):
    claude, codex = towline.agent("claude"), towline.agent("codex")
    for agent, estimate in ((claude, 90), (codex, 100)):
        agent("tasks.take", task_id=task(towline, estimate))
    task(towline, 30, assignee=claude.identity)
    done = task(towline, 500)
    codex("tasks.take", task_id=done)
    codex("tasks.done", task_id=done, labour=3)
    promised = towline.admin("ledger.totals", over="100")
    assert (rows(promised, "amount"), promised["total"]) == ([("claude", "120.00")], "220.00")
    assert rows(towline.admin("ledger.totals", book="labour"), "amount") == [("codex", "3.00")]


@pytest.mark.parametrize(
    ("damage", "found"),
    [
        ("UPDATE ledger_sums SET amount = 1 WHERE dimension = 'fleet'", "the gate counts"),
        ("DELETE FROM ledger_sums WHERE dimension = 'agent' AND level = 86400", "sum for agent claude"),
        ("UPDATE ledger_entries SET amount = -1 WHERE kind = 'spend'", "take off more than was booked"),
        ("UPDATE ledger_entries SET kind = 'labour' WHERE kind = 'spend'", "in the wrong book"),
        ("UPDATE ledger_promises SET held = 1", "hold of task"),
        ("UPDATE ledger_entries SET credit = 'held' WHERE kind = 'spend'", "out of balance"),
    ],
)
def test_the_check_finds_damage(towline, damage, found):
    agent = towline.agent()
    agent("tasks.take", task_id=task(towline, 5))
    spend(agent, 2)
    tamper(towline, damage)
    answer = towline.admin("ledger.check")
    assert answer["status"] == "broken" and found in " ".join(answer["problems"])


def test_the_check_finds_damage_to_each_measure_in_every_kind_of_slot(towline):
    agent = towline.agent(project="api", owner="U0OWNER")
    agent("tasks.take", task_id=task(towline, 5))
    spend(agent, 2, model="m")
    kinds = [
        (dimension, f"{size / 1e6:g}") for dimension in sums.DIMENSIONS for size in sums.sizes(dimension)
    ]
    for measure in sums.MEASURES:
        tamper(towline, f"UPDATE ledger_sums SET {measure} = {measure} + 1")
        problems = "\n".join(towline.admin("ledger.check")["problems"])
        assert sorted(re.findall(r"sum for (\w+) .*over the (\S+) seconds", problems)) == sorted(kinds)
        tamper(towline, f"UPDATE ledger_sums SET {measure} = {measure} - 1")


def test_the_check_finds_damage_to_any_one_sum(towline):
    agent = towline.agent(project="api", owner="U0OWNER")
    agent("tasks.take", task_id=task(towline, 5))
    spend(agent, 2, model="m")
    assert towline.admin("ledger.check")["status"] == "ok"
    for dimension in sums.DIMENSIONS:
        for size, measure in zip(sums.sizes(dimension), cycle(sums.MEASURES)):
            where = f"WHERE dimension = '{dimension}' AND level = {size // SECOND}"
            tamper(towline, f"UPDATE ledger_sums SET {measure} = {measure} + 1 {where}")
            assert towline.admin("ledger.check")["status"] == "broken", where
            tamper(towline, f"UPDATE ledger_sums SET {measure} = {measure} - 1 {where}")


OF_CLAUDE = "dimension = 'agent' AND key = 'claude' AND level = 1"
PLACE = f"(start - (SELECT min(start) FROM ledger_sums WHERE {OF_CLAUDE})) / 10000000"


@pytest.mark.parametrize(
    "damage",
    [
        f"UPDATE ledger_sums SET start = start + 1 WHERE {OF_CLAUDE}",
        f"UPDATE ledger_sums SET key = 'codex' WHERE {OF_CLAUDE}",
        f"UPDATE ledger_sums SET amount = amount + 1, notional = notional - 1 WHERE {OF_CLAUDE}",
        f"UPDATE ledger_sums SET amount = amount + CASE {PLACE} WHEN 1 THEN -2 ELSE 1 END WHERE {OF_CLAUDE}",
        f"UPDATE ledger_sums SET responses = {2**60} WHERE {OF_CLAUDE}",
        f"UPDATE ledger_sums SET amount = 0, responses = 0 WHERE {OF_CLAUDE}",
        "UPDATE ledger_entries SET at = at + 1",
        "UPDATE ledger_entries SET input_tokens = NULL, output_tokens = 1",
        "UPDATE ledger_parties SET project = 'other'",
        "DELETE FROM ledger_parties",
    ],
)
def test_the_check_finds_damage_that_leaves_the_totals_as_they_were(towline, damage):
    towline.clock.freeze()
    agent = towline.agent("claude")
    for seconds in (10, 20, 30, 3 * 24 * HOURS, 40 * 24 * HOURS):
        spend(agent, 2, at=ago(towline, seconds))
    assert towline.admin("ledger.check")["status"] == "ok"
    tamper(towline, damage)
    assert "The sum for" in " ".join(towline.admin("ledger.check")["problems"])


class TestCommands:
    @pytest.fixture
    def database(self):
        return "sqlite"

    def test_exports_keep_text_as_text_and_pass_bean_check(self, towline, tmp_path):
        hostile = '=cmd|"x"\\\n2020-01-01 open é'
        agent = towline.agent(project=hostile, flat_rate=True)
        task_id = task(towline, 5)
        agent("tasks.take")
        agent("spend.record", **sonnet("@response", input_tokens=1))
        agent("tasks.done", task_id=task_id)
        towline.admin(
            "spend.record_batch", records=[{"id": str(n), "usd": "0.000000001"} for n in range(1_000)]
        )
        towline.admin(
            "spend.void", entry_id=towline.admin("ledger.entries")["entries"][0]["entry_id"], reason="x"
        )

        assert towline.cli("ledger", "export", "-o", tmp_path / "books.csv").returncode == 0
        with (tmp_path / "books.csv").open(encoding="utf-8-sig", newline="") as file:
            money = [row for row in csv.DictReader(file) if row["book"] == "money"]
        assert sum(Decimal(row["amount"]) for row in money) == Decimal("0.000003999")
        assert (money[-1]["project"], money[-1]["response"]) == (f"'{hostile}", "'@response")

        books = tmp_path / "books.beancount"
        books.write_text(towline.cli("ledger", "export", "--format", "beancount").stdout)
        checked = subprocess.run([Path(sys.executable).with_name("bean-check"), books], capture_output=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
        assert "Expenses:Notional  0.000003 USD" in books.read_text() and "1.00 LABOUR" in books.read_text()

    def test_an_operator_steers_spend_from_the_command_line(self, towline):
        token = towline.token("claude")
        spend(Api(towline, token), 1_560)
        assert "cap" in towline.cli("budget", "set", "$1,000", "--window", "2h").stdout
        closed = towline.cli("gate", token=token)
        assert closed.returncode == 75 and "$1,560.00 of $1,000.00 in the last 2 hours" in closed.stdout
        towline.cli("budget", "bypass", "30m", "release", "day")
        assert "paused agent claude" in towline.cli("pause", "claude").stdout
        assert "release day" in towline.cli("budget").stdout
        towline.cli("resume", "claude")
        assert json.loads(towline.cli("gate", "--json", token=token).stdout)["bypassed"]
        assert "$1,560.00" in towline.cli("spend", "--by", "day").stdout
        assert "entries balance" in towline.cli("ledger", "check").stdout
        towline.stop()
        unreachable = towline.cli("gate", token=token)
        assert unreachable.returncode == 0 and "not checked" in unreachable.stderr
