"""Several budgets for a scope, calendar periods, budgets for models, warnings ahead and owners' pauses."""

from datetime import UTC, datetime

import pytest

from tests.ledger.support import HOURS, ago, assert_balanced, micros, notices, spend, status, step, task
from towline.core.base.clock import MINUTE, SECOND, to_datetime, to_micros
from towline.core.base.errors import Forbidden
from towline.core.base.units import to_usd
from towline.core.ledger.books.names import remember_name
from towline.core.ledger.spend.calls import SpendRecord
from towline.core.ledger.spend.record import record_many
from towline.core.ledger.throttle.balance import Balance, own_budgets

DAYS = 24 * HOURS


def limits(towline):
    found = towline.admin("budgets.list")["budgets"]
    return {(each["period"] or each["window_seconds"]): each["limit_usd"] for each in found}


def move_to(towline, moment):
    towline.clock.freeze()
    towline.advance((to_micros(datetime.fromisoformat(moment)) - towline.clock()) // SECOND + 1)


def test_another_window_adds_a_budget_and_none_is_guessed(towline):
    towline.admin("budgets.set", limit_usd="2000", window_seconds=30 * DAYS)
    assert towline.admin("budgets.set", limit_usd="3000")["window_seconds"] == 30 * DAYS
    added = towline.admin("budgets.set", limit_usd="200", window_seconds=5 * HOURS)
    assert added["note"] == "Also in force: $3,000.00 per 30 days."
    for refusal in (towline.admin.fails("budgets.set", limit_usd="1"), towline.admin.fails("budgets.remove")):
        assert "$200.00 per 5 hours, $3,000.00 per 30 days" in refusal["message"]
    assert towline.admin("budgets.remove", period="month")["status"] == "unchanged"
    assert limits(towline) == {5 * HOURS: "200.00", 30 * DAYS: "3000.00"}
    towline.admin("budgets.remove", window_seconds=5 * HOURS)
    assert limits(towline) == {30 * DAYS: "3000.00"}


def test_work_resumes_only_when_every_budget_has_room(towline):
    agent = towline.agent("claude")
    towline.clock.freeze()
    towline.admin("budgets.set", limit_usd="10", window_seconds=HOURS)
    towline.admin("budgets.set", limit_usd="10", window_seconds=DAYS)
    spend(agent, "10")
    a_day_later = towline.clock() + DAYS * SECOND
    assert micros(status(towline)["resumes_at"]) == micros(agent("gate.check")["resumes_at"]) == a_day_later
    assert all("(in 1 day)" in text for _, text in notices(towline, "budget.cap"))
    towline.advance(HOURS)
    towline.tick()
    [(_, text)] = notices(towline, "budget.resumed")
    assert "Work resumes" not in text and "The budget per day is still used up." in text
    assert not agent("gate.check")["allowed"]


@pytest.mark.parametrize(
    ("period", "began", "ends"),
    [
        ("day", "2040-03-25T00:00+01:00", "2040-03-26T00:00+02:00"),
        ("week", "2040-03-19T00:00+01:00", "2040-03-26T00:00+02:00"),
        ("month", "2040-03-01T00:00+01:00", "2040-04-01T00:00+02:00"),
    ],
)
def test_a_calendar_budget_runs_from_midnight_to_midnight_in_the_zone(serve, period, began, ends):
    towline = serve(config={"spend": {"time_zone": "Europe/Oslo"}})
    move_to(towline, "2040-03-25T12:00Z")
    agent, since = towline.agent("claude"), (towline.clock() - micros(began)) / SECOND
    spend(agent, "100", at=ago(towline, since + 0.000_001))
    spend(agent, "5", at=ago(towline, since))
    found = towline.admin("budgets.set", limit_usd="5", period=period)
    assert (found["spent_usd"], found["state"], micros(found["resumes_at"])) == ("5.00", "cap", micros(ends))
    assert_balanced(towline)
    move_to(towline, ends)
    assert (agent("gate.check")["allowed"], status(towline)["spent_usd"]) == (True, "0.00")


def test_a_budget_for_a_model_halts_only_the_work_that_uses_it(towline):
    costly, cheap = towline.agent("claude"), towline.agent("claude")
    task(towline, 1)
    spend(costly, "6", model="claude-opus-4-1-20250805")
    spend(costly, "6", model="us.anthropic.Claude-Opus-4-5-v1:0")
    spend(cheap, "50", model="claude-haiku-4-5")
    found = towline.admin("budgets.set", scope="model:Opus", limit_usd="10")
    assert (found["spent_usd"], found["state"]) == ("12.00", "cap")
    assert "claude-opus-4-1-20250805" in found["note"] and "haiku" not in found["note"]
    assert (step(towline, costly).action, step(towline, cheap).action) == ("halt", "go_on")
    assert not cheap("gate.check", model="claude-opus-5")["allowed"]
    assert costly("tasks.take")["status"] == "throttled"
    spend(costly, "0.01", model="claude-haiku-4-5")
    assert (step(towline, costly).action, costly("tasks.take")["status"]) == ("go_on", "taken")
    assert towline.admin("budgets.set", scope="model:%", limit_usd="1")["spent_usd"] == "0.00"
    assert_balanced(towline)


@pytest.mark.parametrize(
    ("text", "covered", "others"),
    [
        ("gpt-5", ["gpt-5", "azure/gpt-5-2025-08-07", "gpt-5-next"], ["gpt-5-mini", "gpt-5.4", "gpt-4o"]),
        ("gpt-5-codex", ["gpt-5-codex"], ["gpt-5"]),
        ("claude-haiku-4-5", ["anthropic/claude-haiku-4.5", "claude-4.5-haiku"], ["claude-3-5-haiku-latest"]),
        ("haiku-4.5", ["global.anthropic.claude-haiku-4-5-20251001-v1:0"], ["claude-sonnet-4-5"]),
        ("claude-sonnet", ["claude-sonnet-4-5", "claude-sonnet-4-20250514"], ["claude-opus-4-5"]),
        ("deepseek", ["deepseek-chat", "deepseek-reasoner"], ["gpt-5"]),
    ],
)
def test_a_models_budget_covers_all_its_names_and_no_other_model(towline, text, covered, others):
    agent = towline.agent()
    for model in covered + others:
        spend(agent, "1", model=model)
    found = towline.admin("budgets.set", scope=f"model:{text}", limit_usd="1")
    assert found["spent_usd"] == f"{len(covered)}.00"
    assert [model for model in covered + others if agent("gate.check", model=model)["allowed"]] == others
    assert_balanced(towline)


def test_a_steady_rate_is_announced_once_with_the_time_of_the_cap(towline):
    agent = towline.agent("claude")
    towline.clock.freeze()
    towline.admin("budgets.set", limit_usd="100")
    began = towline.clock()
    for minute in range(1, 61):
        towline.advance(60)
        spend(agent, "1")
        towline.tick()
        assert len(notices(towline, "budget.forecast")) == (minute >= 40)
    [(_, text)] = notices(towline, "budget.forecast")
    reached = datetime.fromtimestamp((began + 100 * MINUTE) // SECOND).astimezone(UTC)
    assert text.startswith(f"At this rate, $60.00 an hour, the cap is reached at {reached:%H:%M}")


def test_no_cap_is_foretold_from_one_report_or_a_rate_that_the_window_can_bear(towline):
    agent = towline.agent("claude")
    towline.clock.freeze()
    towline.admin("budgets.set", limit_usd="21", window_seconds=HOURS)
    towline.admin("budgets.set", limit_usd="20", scope="agent:codex")
    spend(towline.agent("codex"), "15")
    towline.tick()
    towline.advance(HOURS)
    for _ in range(80):
        towline.advance(60)
        spend(agent, "0.33")
        towline.tick()
    assert notices(towline, "budget.forecast") == []


def test_a_status_says_that_a_pause_or_a_bypass_decides(towline):
    spend(towline.agent("claude"), "10")
    towline.admin("budgets.bypass", reason="An outage", duration_seconds=60)
    assert towline.admin("budgets.set", limit_usd="5")["overridden_by"] == "bypass"
    [(_, text)] = notices(towline, "budget.cap")
    assert "Work resumes" not in text and "halted" not in text
    towline.admin("fleet.pause")
    assert status(towline)["overridden_by"] == "pause"


def test_an_owner_pauses_and_resumes_only_their_own_agents(towline):
    mine, theirs = towline.agent("claude", owner="U0MEMBER"), towline.agent("claude", owner="U0OTHER")
    towline.agent("deployer")
    member = towline.person()
    for agent in (None, "deployer", theirs.identity):
        with pytest.raises(Forbidden):
            member("fleet.pause", agent=agent)
    member("fleet.pause", agent="Claude")
    assert (mine("gate.check")["allowed"], theirs("gate.check")["allowed"]) == (False, True)
    assert towline.person("U0OTHER")("fleet.resume", agent="claude")["status"] == "unchanged"
    towline.admin("fleet.pause", agent="claude")
    assert "still applies" in member("fleet.resume", agent="claude")["message"]
    with pytest.raises(Forbidden):
        member("fleet.resume", agent="claude")
    member("fleet.pause", agent="claude")
    towline.admin("fleet.resume", agent="claude")
    assert mine("gate.check")["allowed"]


def test_resuming_an_identity_ends_the_pause_of_its_name(towline):
    agent, other = towline.agent("claude"), towline.agent("claude")
    for paused in ("claude", other.identity):
        towline.admin("fleet.pause", agent=paused)
    message = towline.admin("fleet.resume", agent=agent.identity)["message"]
    assert (
        message
        == f"admin ended the pause for agent claude. The pause of agent {other.identity} still applies."
    )
    assert (agent("gate.check")["allowed"], other("gate.check")["allowed"]) == (True, False)


def test_reports_name_people_and_the_tasks_that_the_reader_may_see(towline):
    agent = towline.agent("claude", owner="U0MEMBER", channels=["C0SECRET"])
    thread = agent("messages.post", text="A plan", channel="C0SECRET")["thread"]
    task_id = agent("tasks.create", title="Buy a rival", thread=thread)["task_id"]
    agent("tasks.take")
    spend(agent, "1")
    towline.write(lambda tx: remember_name(tx, "U0MEMBER", "Maya"))

    def named(reader, by):
        return [row["name"] for row in reader("spend.report", by=by)["rows"]]

    assert (named(agent, "owner"), named(agent, "task")) == (["Maya"], [f"#{task_id} Buy a rival"])
    assert named(towline.agent("codex"), "task") == [f"#{task_id}"]


def test_spend_booked_while_the_clock_was_ahead_counts_for_one_window(towline):
    agent = towline.agent("claude")
    towline.clock.freeze()
    towline.admin("budgets.set", limit_usd="100", window_seconds=60)
    towline.advance(365 * DAYS)
    spend(agent, "100", model="claude-opus-4-1")
    towline.advance(-365 * DAYS)
    towline.tick()
    assert micros(agent("gate.check")["resumes_at"]) <= towline.clock() + MINUTE
    towline.advance(60)
    spend(agent, "1", model="claude-haiku-4-5")
    assert status(towline)["spent_usd"] == "1.00"
    towline.admin("budgets.set", scope="model:opus", limit_usd="0")
    assert step(towline, agent).action == "go_on"
    assert_balanced(towline)


def test_each_of_many_models_counts_toward_the_budgets_that_cover_it(towline):
    agent = towline.agent()
    for text in ("own-1", "own-22", "n-3", "9own"):
        towline.admin("budgets.set", scope=f"model:{text}", limit_usd="3")
    records = [{"id": f"r{n}", "usd": "1", "model": f"Own.{n}"} for n in range(1, 31)]
    agent("spend.record_batch", records=records)
    found = {each["scope"]: each["spent_usd"] for each in towline.admin("budgets.list")["budgets"]}
    assert found == {
        "fleet": "30.00",
        "model:own-1": "11.00",
        "model:own-22": "1.00",
        "model:n-3": "2.00",
        "model:9own": "0.00",
    }
    assert [event["subject"] for event in towline.events("budget.state")] == ["model:own-1"]


def test_a_scope_has_at_most_ten_budgets(towline):
    for hours in range(1, 11):
        towline.admin("budgets.set", limit_usd="1", window_seconds=hours * HOURS)
    refused = towline.admin.fails("budgets.set", limit_usd="1", period="day")
    assert "10 budgets for one scope" in refused["message"]
    assert towline.admin("budgets.set", limit_usd="2", window_seconds=HOURS)["limit_usd"] == "2.00"


def test_at_most_twenty_budgets_are_for_models(towline):
    for number in range(20):
        towline.admin("budgets.set", scope=f"model:own-{number}", limit_usd="1")
    refused = towline.admin.fails("budgets.set", scope="model:opus", limit_usd="1")
    assert "20 budgets for models" in refused["message"]
    assert towline.admin("budgets.set", scope="model:own-7", limit_usd="2")["limit_usd"] == "2.00"
    assert towline.admin("budgets.set", scope="project:api", limit_usd="3")["limit_usd"] == "3.00"


def test_a_models_budget_sees_each_booking_of_one_commit(towline):
    towline.clock.freeze()
    towline.admin("budgets.set", scope="model:own", limit_usd="1", window_seconds=HOURS)

    def book_in_turn(tx):
        found = []
        for model, seconds_ago in (("own-1", 10), ("own-2", 5)):
            at = to_datetime(tx.now - seconds_ago * SECOND)
            assert record_many(tx, [SpendRecord(id=model, usd="1", model=model, at=at)]) == []
            balance = Balance(tx, own_budgets(tx, "model:own")[0])
            found.append((to_usd(balance.spent), (balance.resumes_at - tx.now) // SECOND))
        return found

    assert towline.write(book_in_turn) == [(1, HOURS - 10), (2, HOURS - 5)]
