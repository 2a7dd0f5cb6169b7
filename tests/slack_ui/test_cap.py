"""Typing about budgets, tasks, pauses, periods and schedules is obeyed whole, or refused."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.slack_ui.support import QUICK, ask, dialog, shown, spend, submit
from towline.adapters.sandbox.workspace import MEMBER
from towline.core.base.clock import to_datetime, to_micros
from towline.core.query.service.schedules import next_time


def limits(towline):
    found = towline.admin("budgets.list")["budgets"]
    return {(each["scope"], each["period"] or each["window_seconds"]): each["limit_usd"] for each in found}


def test_a_scope_keeps_several_budgets_and_each_button_changes_its_own(slack, towline):
    for line in (
        "3000 per month",
        "200 per 5h",
        "50 daily for model opus",
        "9 per calendar week for agent a",
    ):
        assert "The limit is set" in ask(slack, f"budget set {line}")
    assert "several budgets" in ask(slack, "budget set 100")
    spend(towline.agent("claude"), "10")
    listing = shown(slack, "budget for fleet")
    dialog(slack, listing, "Raise the limit")
    assert "of *$300.00* in the last 5 hours" in submit(slack, {"limit": "300"})
    assert "removed" in ask(slack, "budget remove weekly for agent a")
    assert limits(towline) == {
        ("fleet", "month"): "3000.00",
        ("fleet", 18000): "300.00",
        ("model:opus", "day"): "50.00",
    }
    assert "of *$3,000.00* this month" in ask(slack, "budget")


def test_work_is_not_said_to_resume_during_a_bypass_or_a_pause(slack, towline):
    spend(towline.agent("claude"), "10")
    ask(slack, "budget set 5")
    for line, truth in (("bypass 30m outage", "Work goes on"), ("pause fleet", "Work is also paused")):
        ask(slack, line)
        answer = ask(slack, "budget")
        assert truth in answer and "Work resumes" not in answer


def test_last_month_is_the_calendars(slack, towline):
    agent, now = towline.agent("claude"), to_datetime(towline.clock())
    first = now.replace(day=1)
    for usd, at in (("1", now), ("20", first - timedelta(days=3)), ("300", first - timedelta(days=35))):
        spend(agent, usd, at=at.isoformat())
    assert "*$20.00* spent" in ask(slack, "spend last month by agent")
    assert "*$300.00* spent" in ask(slack, f"spend for {first - timedelta(days=35):%Y-%m}")
    assert "ends now" in ask(slack, "stats last month")


def test_near_misses_of_task_commands_make_no_task(slack, towline):
    for number in range(3):
        ask(slack, f"task --max 5 --priority {number} job {number}")
    assert "at most $5.00" in ask(slack, "task list all")
    assert "Waiting for task 1" in ask(slack, "task 2 after 1")
    assert "Task 3 is cancelled" in ask(slack, "task 3 cancel")
    for line in (
        "delete 1",
        "1 delete",
        "--urgent fix it",
        "--after 1 2 send it",
        "retry #3 twice",
        "show #1 x",
    ):
        assert "quotes" in (answer := ask(slack, f"task {line}")) or "nothing was done" in answer, line
    assert towline.admin("tasks.list", states=["ready", "waiting", "cancelled"])["total"] == 3
    ask(slack, "task --after 1, 2 send it")
    made = towline.admin("tasks.get", task_id=4)
    assert (made["title"], made["after"]) == ("send it", [1, 2])


def test_a_pause_is_not_left_endless_by_a_time_in_words(slack, towline):
    agent = towline.agent("claude")
    for words in ("for two hours", "for an hour because of a release", "half an hour"):
        assert "in figures" in ask(slack, f"pause fleet {words}")
    ask(slack, "pause claude it loops")
    assert "ended the pause" in ask(slack, "resume Claude")
    assert agent("gate.check")["allowed"]


def test_a_schedule_can_be_monthly(slack, towline):
    for when, told in (
        ("monthly", "day 1 at 09:00"),
        ("every month on the 15th at 5pm", "day 15 at 17:00"),
        ("monthly 8:30", "day 1 at 08:30"),
        ("monthly on the last day 8 am", "its last day at 08:00"),
    ):
        assert f"Every month on {told}" in ask(slack, f"schedule {when} sum usd from spend last month"), when
    assert "Write the day as" in ask(slack, "schedule monthly 15 sum usd from spend")


@pytest.mark.parametrize(
    ("day", "after", "expected"),
    [(1, (1, 1, 9), (2, 1, 9)), (31, (1, 31, 9), (2, 28, 9)), (31, (2, 28, 9), (3, 31, 9))],
)
def test_a_month_without_a_schedules_day_uses_its_last(day, after, expected):
    moment = next_time("month", "09:00", "UTC", to_micros(datetime(2027, *after, tzinfo=UTC)), day)
    assert to_datetime(moment) == datetime(2027, *expected, tzinfo=UTC)


def test_the_budget_shows_how_much_of_a_subscription_is_used(slack, towline):
    windows = [{"window_seconds": 18_000, "used_percent": 42}]
    spend(towline.agent("codex", flat_rate=True), "1", plan_windows=windows)
    assert "`codex` has used 42% of its plan's window of 5 hours." in ask(slack, "budget")


@pytest.mark.parametrize("allowed", [False, True])
def test_a_member_gets_a_flat_rate_token_only_if_the_config_allows_it(slack, serve, allowed):
    towline = slack.serve(serve, config=QUICK | {"agents": {"allow_flat_rate": allowed}})
    assert ("allow_flat_rate" in ask(slack, "connect codex flat-rate", MEMBER)) != allowed
    ask(slack, "connect", MEMBER)
    made = [token["flat_rate"] for token in towline.admin("tokens.list")["tokens"]]
    assert made == ([True, False] if allowed else [False])
