"""What happens to work that is already running when a budget, or its task's own limit, is used up."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.ledger.support import HOURS, assert_balanced, spend, status, step, tamper, task
from tests.support.harness import eventually
from towline.core.ledger.config import Spend
from towline.core.tasks import interruptions


def state(towline, task_id):
    return towline.admin("tasks.get", task_id=task_id)["state"]


def started(towline, name="claude", estimate=1, **more):
    agent, task_id = towline.agent(name), task(towline, estimate, **more)
    assert agent("tasks.take", task_id=task_id)["status"] == "taken"
    return agent, task_id


def halted(towline):
    towline.admin("budgets.set", limit_usd="2")
    agent, task_id = started(towline)
    spend(agent, "2.20")
    assert step(towline, agent).action == "halt"
    return agent, task_id


def test_work_is_told_once_to_wrap_up_at_the_limit_and_is_halted_at_110_percent(towline):
    towline.admin("budgets.set", limit_usd="2")
    agent, task_id = started(towline)
    spend(agent, "1.99")
    assert step(towline, agent).action == "go_on"
    spend(agent, "0.01")
    told = step(towline, agent)
    assert told.action == "wrap_up" and "halted at $2.20" in told.reason
    assert step(towline, agent, "explorer").action == "wrap_up"
    spend(agent, "0.199999999")
    assert step(towline, agent).action == "go_on"
    spend(agent, "0.000000001")
    for verdict in (step(towline, agent), step(towline, agent, "explorer")):
        assert verdict.action == "halt" and "$2.20 of $2.00" in verdict.reason
        assert "bypass" not in verdict.reason
    assert state(towline, task_id) == "halted"
    assert agent.fails("tasks.done", task_id=task_id)["code"] == "wrong_state"
    assert_balanced(towline)


def test_an_agent_is_told_again_when_a_raised_limit_is_reached(towline):
    agent = towline.agent("claude")
    for limit in ("10", "20"):
        towline.admin("budgets.set", limit_usd=limit)
        spend(agent, "10")
        assert [step(towline, agent).action for _ in range(2)] == ["wrap_up", "go_on"]


def test_a_halted_task_goes_on_with_its_own_agent_as_soon_as_there_is_room(towline):
    agent, task_id = halted(towline)
    other = towline.agent("codex")
    assert agent("tasks.take")["status"] == "throttled"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(agent, "tasks.take", wait_seconds=50)
        eventually(lambda: towline.server.dispatcher.traffic.waiters == 1)
        towline.admin("budgets.set", limit_usd="2.50")
        assert other("tasks.take", task_id=task_id)["status"] == "none"
        again = waiting.result()
    assert (again["resumed"], again["task"]["task_id"], again["task"]["cost_usd"]) == (True, task_id, "2.20")
    assert agent("tasks.done", task_id=task_id)["status"] == "done"
    assert_balanced(towline)


def test_a_halted_task_whose_agent_has_gone_is_open_to_others_however_often_that_happens(towline):
    towline.admin("budgets.set", limit_usd="2")
    task_id = task(towline, 1)
    for _ in range(4):
        agent = towline.agent("claude")
        assert agent("tasks.take")["task"]["task_id"] == task_id
        spend(agent, "3")
        step(towline, agent)
        towline.advance(5 * HOURS)
        assert towline.admin("tasks.list", states=["ready"])["total"] == 1
    assert_balanced(towline)


def test_a_bypass_outranks_the_halt_and_a_pause_does_not_halt(towline):
    towline.admin("budgets.set", limit_usd="2")
    (urgent, task_id), (other, _) = started(towline), started(towline, "codex")
    towline.admin("fleet.pause")
    assert step(towline, other).action == "go_on"
    spend(other, "5")
    towline.admin("budgets.bypass", task_id=task_id, reason="An outage", duration_seconds=60)
    assert (step(towline, urgent).action, step(towline, other).action) == ("go_on", "halt")
    towline.advance(60)
    assert step(towline, urgent).action == "halt"


def test_a_stop_percent_of_zero_never_halts(serve):
    towline = serve(config={"spend": {"stop_percent": 0}})
    agent = towline.agent("claude")
    towline.admin("budgets.set", limit_usd="2")
    spend(agent, "200")
    assert [step(towline, agent).action for _ in range(2)] == ["wrap_up", "go_on"]
    with pytest.raises(ValueError, match="100 or more"):
        Spend(stop_percent=50)


def test_running_work_goes_on_when_the_budgets_cannot_be_checked(towline):
    agent, _ = halted(towline)
    tamper(towline, "ALTER TABLE ledger_budgets RENAME TO broken")
    assert step(towline, agent).action == "go_on"
    tamper(towline, "ALTER TABLE broken RENAME TO ledger_budgets")


def test_a_task_at_its_own_limit_waits_for_a_person_and_then_goes_on(towline):
    agent, task_id = started(towline, max_usd="3")
    later = task(towline, 1, after=[task_id])
    spend(agent, "2.39")
    assert step(towline, agent) == ("go_on", "", False)
    spend(agent, "0.60")
    assert step(towline, agent) == ("go_on", "", True)
    spend(agent, "0.51")
    assert "has cost $3.50, and its limit is $3.00" in step(towline, agent).reason
    towline.advance(24 * HOURS)
    towline.tick()
    assert (state(towline, task_id), state(towline, later)) == ("needs_input", "waiting")
    assert agent.fails("tasks.retry", task_id=task_id)["code"] == "forbidden"
    assert (
        "already cost $3.50" in towline.admin.fails("tasks.retry", task_id=task_id, max_usd="3.50")["message"]
    )
    towline.write(lambda tx: interruptions.limit_answered(tx, task_id, True))
    assert agent("tasks.take")["task"]["max_usd"] == "7.00"
    assert step(towline, agent).action == "go_on"

    spend(agent, "3.50")
    towline.tick()
    towline.write(lambda tx: interruptions.limit_answered(tx, task_id, False))
    assert state(towline, task_id) == "stopped"
    assert_balanced(towline)


def test_an_agent_cannot_raise_the_limit_of_a_task_that_it_made_and_has(towline):
    agent = towline.agent("claude")
    task_id = agent("tasks.create", title="Explore", max_usd="0.50")["task_id"]
    assert agent("tasks.take")["task"]["estimate_usd"] == "0.50"
    spend(agent, "1")
    assert agent.fails("tasks.retry", task_id=task_id, max_usd="100")["code"] == "forbidden"


def test_a_task_that_needs_input_keeps_its_claim_and_its_spend(towline):
    agent, task_id = started(towline)
    assert towline.write(lambda tx: interruptions.await_input(tx, task_id))
    towline.advance(24 * HOURS)
    towline.tick()
    assert towline.agent("codex")("tasks.take")["status"] == "none"
    agent("inbox.list")
    spend(agent, "0.25")
    assert towline.write(lambda tx: interruptions.input_arrived(tx, task_id))
    assert (state(towline, task_id), status(towline)["held_usd"]) == ("taken", "0.75")
    assert agent("tasks.done", task_id=task_id)["status"] == "done"


def test_a_stopped_task_waits_for_a_person_and_returns_to_its_agent(towline):
    agent, task_id = started(towline)
    assert towline.write(lambda tx: interruptions.stop_task(tx, task_id, "wrong branch"))
    assert (agent("tasks.take", task_id=task_id)["status"], status(towline)["held_usd"]) == ("none", "0.00")
    towline.admin("tasks.retry", task_id=task_id)
    assert towline.agent("codex")("tasks.take")["status"] == "none"
    assert agent("tasks.take")["resumed"]


def test_tasks_are_taken_by_priority_and_then_by_age(towline):
    made = [task(towline, 1, priority=priority) for priority in (0, -1, 5, 0, 5, 1)]
    agent = towline.agent("claude")
    assert [agent("tasks.take")["task"]["task_id"] for _ in made] == [made[n] for n in (2, 4, 5, 0, 3, 1)]


def hooked(towline, **task_fields):
    """The events of one session of an agent CLI, which has taken a task."""
    agent = towline.agent("claude", session="one")
    task_id = task(towline, 1, **task_fields)
    agent("tasks.take")
    return partial(agent, "hooks.event", host="greenmac", session="one"), task_id


def test_a_halted_session_is_woken_when_there_is_room(towline):
    towline.admin("budgets.set", limit_usd="2")
    event, task_id = hooked(towline)
    event(moment="prompt")
    assert event(moment="tool", usage=[{"id": "one", "usd": "3"}])["decision"] == "block"
    event(moment="stop")
    with ThreadPoolExecutor(1) as pool:
        idle = pool.submit(event, moment="idle", waker=1, wait_seconds=50)
        eventually(lambda: towline.server.dispatcher.traffic.waiters == 1)
        towline.admin("budgets.set", limit_usd="10")
        woken = idle.result()
    assert (woken["decision"], state(towline, task_id)) == ("wake", "taken")
    assert f"task {task_id}" in woken["context"]


def test_the_question_at_a_tasks_limit_is_an_approval_and_its_answer_wakes_the_session(towline):
    event, _ = hooked(towline, max_usd="2")
    event(moment="prompt")
    for number in range(2):
        assert event(moment="tool", usage=[{"id": str(number), "usd": "2"}])["decision"] == "block"
    event(moment="stop")
    [asked] = towline.admin("approvals.list")["approvals"]
    assert "its limit is $2.00" in asked["text"]
    assert event(moment="idle", waker=1)["decision"] == "wait"
    towline.admin("approvals.answer", approval_id=asked["approval_id"], allow=True)
    assert event(moment="idle", waker=1)["decision"] == "wake"
    assert event(moment="tool")["decision"] == "proceed"
