from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.ledger.support import (
    HOURS,
    ago,
    alerts,
    assert_balanced,
    micros,
    notices,
    spend,
    status,
    tamper,
    task,
)
from tests.support.harness import eventually
from towline.core.base.clock import SECOND
from towline.core.ledger.throttle.fail_open import GateMonitor


def allowed(agent, **body):
    return agent("gate.check", **body)["allowed"]


def test_ten_agents_stop_at_a_limit_of_100_and_resume_at_200(towline):
    agents = [towline.agent(f"agent{number}") for number in range(10)]
    for agent in agents:
        spend(agent, "15.60")
        task(towline, 1)
    assert (status(towline)["spent_usd"], status(towline)["limit_usd"]) == ("156.00", None)
    assert towline.admin("budgets.set", limit_usd="100")["state"] == "cap"
    [(_, alert)] = notices(towline, "budget.cap")
    for words in ("$156.00 of $100.00", "agent0 $15.60", "$156.00 in the last hour", "Work resumes at"):
        assert words in alert
    assert {agent("tasks.take")["status"] for agent in agents} == {"throttled"}
    refusal = agents[0]("gate.check")
    assert (
        not refusal["allowed"]
        and "Work resumes at" in refusal["reason"]
        and "Only an operator can raise the limit or bypass it" in refusal["reason"]
    )
    assert "/towline" not in refusal["reason"] and "/towline bypass" in towline.admin("gate.check")["reason"]
    with ThreadPoolExecutor(10) as pool:
        takes = [pool.submit(agent, "tasks.take", wait_seconds=50) for agent in agents]
        eventually(lambda: towline.server.dispatcher.traffic.waiters == 10)
        towline.admin("budgets.set", limit_usd="200")
        assert {take.result()["status"] for take in takes} == {"taken"}
    assert alerts(towline) == ["budget.cap", "budget.resumed"]


def test_an_operators_change_and_what_comes_of_it_are_one_notice(towline):
    spend(towline.agent(), 156)
    for limit in ("1000", "100", "120", "200"):
        towline.admin("budgets.set", limit_usd=limit)
    said = notices(towline, "budget.set", "budget.warn", "budget.cap", "budget.resumed")
    assert [kind for kind, _ in said] == ["budget.set", "budget.cap", "budget.set", "budget.resumed"]
    assert all("set the budget for the fleet" in words for _, words in said)
    assert "still used up" in said[2][1] and "Work resumes at" in said[2][1]


def test_the_burn_rate_is_what_was_spent_and_no_extrapolation(towline):
    agent = towline.agent()
    for age, usd in ((2 * HOURS, 50), (1_800, 20), (1, 30)):
        spend(agent, usd, at=ago(towline, age))
    assert towline.admin("budgets.set", limit_usd="100")["burn_usd_per_hour"] == "50.00"
    [(_, alert)] = notices(towline, "budget.cap")
    assert "$50.00 in the last hour, $30.00 of it in the last 15 minutes" in alert


def test_the_team_is_told_once_when_work_stops_short_of_the_cap(towline):
    agents = [towline.agent() for _ in range(4)]
    towline.admin("budgets.set", limit_usd="100")
    spend(agents[0], 30)
    for _ in agents:
        task(towline, 40)
    assert [agent("tasks.take")["status"] for agent in agents] == ["taken", *["throttled"] * 3]
    [(_, told)] = notices(towline, "budget.waiting")
    assert "estimate of $40.00" in told and "$30.00 of $100.00" in told and "hold $40.00" in told
    assert (status(towline)["state"], alerts(towline)) == ("none", [])
    towline.admin("budgets.set", limit_usd="110")
    assert [agent("tasks.take")["status"] for agent in agents[1:]] == ["taken", *["throttled"] * 2]
    assert len(notices(towline, "budget.waiting")) == 2


def test_a_hundred_racing_takers_admit_exactly_as_many_tasks_as_fit(serve, database):
    towline = serve()
    agents = [towline.agent() for _ in range(100)]
    if database == "postgres":
        replica = serve()
        for agent in agents[::2]:
            agent.towline = replica
    for _ in agents:
        task(towline, 2)
    spend(towline.admin, 26)
    towline.admin("budgets.set", limit_usd="100")
    with ThreadPoolExecutor(100) as pool:
        outcomes = Counter(pool.map(lambda agent: agent("tasks.take")["status"], agents))
    assert outcomes == {"taken": 37, "throttled": 63}
    assert assert_balanced(towline)["held"] == -74


def test_the_window_rolls_to_the_microsecond_and_a_waiting_taker_goes_on(towline):
    towline.clock.freeze()
    agent = towline.agent()
    for hours, usd in ((5, 1_000), (4.5, 10), (4, 50), (1, 50)):
        spend(agent, usd, at=ago(towline, hours * HOURS))
    task(towline, 5)
    capped = towline.admin("budgets.set", limit_usd="100")
    assert (capped["spent_usd"], micros(capped["resumes_at"])) == ("110.00", towline.clock() + HOURS * SECOND)
    with ThreadPoolExecutor(1) as pool:
        take = pool.submit(agent, "tasks.take", wait_seconds=50)
        towline.advance(HOURS - 0.000_001)
        assert not allowed(agent) and not take.done()
        towline.advance(0.000_001)
        assert take.result()["status"] == "taken"
    assert alerts(towline) == ["budget.cap", "budget.resumed"]


def test_a_hold_stops_counting_the_moment_its_claim_expires(towline):
    towline.clock.freeze()
    taker, other = towline.agent(), towline.agent()
    towline.admin("budgets.set", limit_usd="10")
    task(towline, 8)
    taker("tasks.take", ttl_seconds=60)
    assert allowed(taker, estimate_usd="8") and allowed(other, estimate_usd="2")
    assert micros(other("gate.check", estimate_usd="3")["resumes_at"]) == towline.clock() + 60 * SECOND
    towline.advance(60)
    assert status(towline)["held_usd"] == "0.00"


def test_an_agents_call_extends_its_own_hold_and_no_other(towline):
    towline.clock.freeze()
    alive, silent = towline.agent(), towline.agent()
    for taker, estimate in ((alive, 1), (silent, 2)):
        task(towline, estimate)
        taker("tasks.take", ttl_seconds=60)
    towline.advance(40)
    alive("inbox.list")
    for seconds, held in ((59, "1.00"), (1, "0.00")):
        towline.advance(seconds)
        assert status(towline)["held_usd"] == held


def test_a_task_too_large_says_so_and_does_not_block_a_smaller_one(towline):
    agent = towline.agent()
    towline.admin("budgets.set", limit_usd="10")
    task(towline, 11)
    small = task(towline, 10)
    assert agent("tasks.take")["task"]["task_id"] == small
    refusal = towline.agent()("tasks.take")
    assert (refusal["too_large"], refusal["resumes_at"]) == (True, None)
    assert "too large" in refusal["message"]


def test_a_task_with_no_estimate_gets_the_default_and_then_what_recent_ones_cost(serve):
    towline = serve({"spend": {"default_estimate_usd": 7}})
    agent = towline.agent()
    for usd, expected in ((2, "7.00"), (4, "2.00"), (0, "3.00")):
        task_id = task(towline)
        agent("tasks.take")
        assert status(towline)["held_usd"] == expected
        spend(agent, usd)
        agent("tasks.done", task_id=task_id)


def test_the_tightest_of_several_budgets_decides(towline):
    agent = towline.agent("claude", project="api", owner="U0OWNER")
    bystander = towline.agent("codex", project="web")
    spend(agent, 10, at=ago(towline, 60))
    towline.admin("budgets.set", limit_usd="1000")
    for window, scope in enumerate(("agent:claude", "owner:U0OWNER", "project:api"), 1):
        towline.admin("budgets.set", limit_usd="10", scope=scope, window_seconds=window * HOURS)
        assert agent("gate.check")["scope"] == scope
    assert allowed(bystander)
    task(towline, 1, project="api")
    assert bystander("tasks.take")["status"] == "throttled"
    assert towline.admin("budgets.set", limit_usd="20", scope="project:api")["window_seconds"] == 3 * HOURS
    towline.admin("budgets.remove", scope="owner:U0OWNER")
    assert agent("gate.check")["scope"] == "agent:claude"
    assert "Did you mean claude" in towline.admin("budgets.set", limit_usd="1", scope="agent:cluade")["note"]
    for scope in ("team:a", "agent:", f"agent:{'a' * 201}", f"agent:{agent.identity}"):
        assert towline.admin.fails("budgets.set", limit_usd="0", scope=scope)["http_status"] == 400
    assert agent.fails("budgets.set", limit_usd="1")["http_status"] == 403


@pytest.mark.parametrize("counted", [True, False])
def test_flat_rate_dollars_are_notional_and_count_unless_configured(serve, counted):
    towline = serve({"spend": {"count_flat_rate": counted}})
    towline.admin("budgets.set", limit_usd="10")
    agent = towline.agent(flat_rate=True)
    spend(agent, 12)
    assert towline.admin("spend.report")["notional_usd"] == "12.00"
    assert allowed(agent) is not counted
    assert_balanced(towline)


def test_alerts_come_once_for_each_change_and_do_not_flap_or_repeat_after_a_restart(towline):
    towline.clock.freeze()
    agent = towline.agent()
    towline.admin("budgets.set", limit_usd="100", window_seconds=1_000)
    for age in (990, 980, 970):
        spend(agent, 1, at=ago(towline, age))
    spend(agent, 77)
    assert alerts(towline) == ["budget.warn"]
    spend(agent, 20)
    towline.restart()
    towline.tick()
    assert alerts(towline) == ["budget.warn", "budget.cap"]
    for _ in range(3):
        towline.advance(10)
        towline.tick()
        assert alerts(towline) == ["budget.warn", "budget.cap", "budget.resumed"]
        spend(agent, 1)
        assert alerts(towline) == ["budget.warn", "budget.cap", "budget.cap"]
    towline.advance(1_000)
    spend(agent, 100)
    assert alerts(towline) == ["budget.warn", "budget.cap", "budget.resumed", "budget.cap"]


def test_a_bypass_is_for_operators_ends_by_itself_and_is_still_booked(towline):
    agent, other = towline.agent("claude"), towline.agent("codex")
    towline.admin("budgets.set", limit_usd="0")
    bypass = {"reason": "incident", "duration_seconds": 600}
    assert agent.fails("budgets.bypass", **bypass)["http_status"] == 403
    assert towline.admin.fails("budgets.bypass", **bypass | {"reason": " "})["http_status"] == 400
    assert towline.admin.fails("budgets.bypass", **bypass, agent="cluade")["nearest_matches"][0] == "claude"
    towline.admin("budgets.bypass", **bypass, agent="claude")
    assert agent("gate.check")["bypassed"] and not allowed(other)
    assert spend(agent, 5)["status"] == "booked"

    task(towline, 1)
    urgent = task(towline, 1)
    towline.admin("budgets.bypass", **bypass, task_id=urgent)
    assert other("tasks.take")["task"]["task_id"] == urgent and allowed(other)
    assert towline.agent("codex")("tasks.take")["status"] == "throttled"
    towline.advance(600)
    assert not allowed(agent) and not allowed(other)
    towline.tick()
    assert towline.events("budget.bypass")[0]["data"]["reason"] == "incident"
    assert len(notices(towline, "budget.bypass")) == len(notices(towline, "budget.bypass_ended")) == 2


def test_a_pause_closes_the_gate_even_past_a_bypass(towline):
    one, two, other = towline.agent("claude"), towline.agent("claude"), towline.agent("codex")
    task(towline, 1)
    towline.admin("budgets.bypass", reason="incident", duration_seconds=600)
    for target, expected in ((one.identity, [0, 1, 1]), ("claude", [0, 0, 1]), (None, [0, 0, 0])):
        towline.admin("fleet.pause", agent=target, reason="looping")
        assert [allowed(agent) for agent in (one, two, other)] == expected
    assert towline.admin("fleet.pause")["status"] == "unchanged"
    assert "looping" in other("tasks.take")["message"]
    assert "still applies" in towline.admin("fleet.resume", agent="claude")["message"]
    assert [towline.admin("fleet.resume")["status"] for _ in range(2)] == ["ok", "unchanged"]
    assert [allowed(agent) for agent in (one, two, other)] == [0, 1, 1]
    assert towline.server.store.services[GateMonitor].decisions == {"allowed": 5, "paused": 8}


def test_the_gate_fails_open_and_says_so_when_the_budget_code_fails(towline):
    agent, paused = towline.agent(), towline.agent("codex")
    towline.admin("budgets.set", limit_usd="0")
    towline.admin("fleet.pause", agent="codex")
    task(towline, 1)
    tamper(towline, "ALTER TABLE ledger_budgets RENAME COLUMN limit_nanos TO broken")
    answer = agent("gate.check")
    assert (answer["allowed"], answer["degraded"]) == (True, True)
    assert not allowed(paused)
    assert agent("tasks.take")["status"] == "taken"
    assert spend(agent, 1)["status"] == "booked"
    eventually(lambda: notices(towline, "budget.degraded"))
    tamper(towline, "ALTER TABLE ledger_budgets RENAME COLUMN broken TO limit_nanos")
    towline.tick()
    assert len(notices(towline, "budget.degraded")) == 1
    assert not allowed(agent)


@pytest.mark.parametrize("database", ["postgres"])
def test_a_full_disk_is_no_reason_to_admit_a_task_without_its_hold(towline):
    agent = towline.agent()
    task(towline, 1)
    tamper(
        towline,
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER no_room BEFORE INSERT ON ledger_entries EXECUTE FUNCTION no_room()",
    )
    assert agent.post("tasks.take").status_code == 503
    tamper(towline, "DROP FUNCTION no_room CASCADE")
    assert agent("tasks.take")["status"] == "taken"
    assert towline.admin("budgets.status")["held_usd"] == "1.00"


def test_the_digest_is_posted_once_a_day(serve):
    towline = serve({"spend": {"digest_at": "09:00"}})
    towline.advance((10 * HOURS - towline.clock() / SECOND) % (24 * HOURS))
    towline.tick()
    spend(towline.agent(), 12)
    towline.advance(24 * HOURS)
    towline.tick()
    towline.restart()
    towline.tick()
    [(_, digest)] = notices(towline, "budget.digest")
    assert "claude $12.00" in digest


def test_an_alert_says_what_else_keeps_the_gate_open_or_closed(towline):
    def after(operation, kind, **body):
        towline.admin(operation, **body)
        return notices(towline, kind)[-1][1]

    spend(towline.agent("claude"), "10")
    own = {"scope": "agent:claude"}
    assert "bypass" not in after("budgets.set", "budget.cap", limit_usd="5", **own)
    towline.admin("budgets.bypass", reason="incident", duration_seconds=600)
    assert "The bypass for the fleet still applies." in after("budgets.set", "budget.cap", limit_usd="5")
    towline.admin("budgets.end_bypass")
    resumed = after("budgets.set", "budget.resumed", limit_usd="50", **own)
    assert resumed.endswith("The budget for the fleet is still used up.")
    towline.admin("fleet.pause")
    removed = after("budgets.remove", "budget.removed")
    assert removed.endswith("the fleet. The pause for the fleet still applies.")


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_command_says_once_why_the_gate_is_open(towline):
    towline.stop()
    answer = towline.cli("gate")
    assert (answer.returncode, answer.stderr.count("Cannot reach Towline")) == (0, 1)


def test_a_digest_that_fails_once_is_still_posted_that_day(serve, monkeypatch):
    towline = serve({"spend": {"digest_at": "09:00"}})
    towline.advance((10 * HOURS - towline.clock() / SECOND) % (24 * HOURS))
    spend(towline.agent(), 12)
    with monkeypatch.context() as broken:
        broken.setattr("towline.core.ledger.digest.announce", lambda *args, **options: 1 / 0)
        towline.advance(24 * HOURS)
        with pytest.raises(ZeroDivisionError):
            towline.tick()
    towline.tick()
    assert len(notices(towline, "budget.digest")) == 1


def test_ending_a_pause_by_its_start_leaves_one_that_has_replaced_it(towline):
    first = towline.admin("fleet.pause", duration_seconds=60)["override"]
    towline.advance(1)
    second = towline.admin("fleet.pause", duration_seconds=600)["override"]
    answer = towline.admin("fleet.resume", since=first["since"])
    assert (answer["status"], answer["override"]) == ("unchanged", second)
    assert towline.admin("fleet.resume", since=second["since"])["status"] == "ok"
    assert towline.admin("budgets.list")["overrides"] == []
