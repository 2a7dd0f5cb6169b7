"""What the server does for a worker: follow-ups and parked tasks."""

from decimal import Decimal

import pytest

from tests.support.harness import eventually
from tests.worker.support import approval, reaches, task

WEEK = 7 * 86_400


@pytest.fixture
def worker(towline):
    return towline.agent("worker", "box")


def take(worker):
    return worker("tasks.take", worker=True, ttl_seconds=120)


def begin(towline, worker, title="Fix it", **options):
    towline.person()("tasks.create", title=title, **options)
    return take(worker)["task"]["thread"]


def reply(towline, thread, text="And the tests?"):
    towline.person()("messages.tell", to="worker", text=text, thread=thread)


def park(worker, task_id=1):
    worker("approvals.ask", text="Staging or prod?", task_id=task_id)
    assert worker("approvals.park", task_id=task_id)["parked"]


def test_a_follow_up_is_gated_booked_and_stoppable(towline, worker):
    thread = begin(towline, worker, max_usd="7")
    worker("tasks.done", task_id=1)
    towline.admin("fleet.pause", agent="worker")
    reply(towline, thread)
    assert take(worker)["status"] == "throttled"
    towline.admin("fleet.resume", agent="worker")
    taken = take(worker)["task"]
    assert (taken["title"], taken["follows"], taken["max_usd"]) == ("And the tests?", 1, "7.00")
    assert worker("spend.record", id="one", usd="1")["task_id"] == 1
    towline.person()("agents.stop", task_id=2)
    assert take(worker)["status"] == "none"
    assert [task(towline, each).get("state") for each in (1, 2, 3)] == ["done", "stopped", None]


def test_follow_ups_are_booked_to_the_first_task_and_draw_on_their_own_holds(towline, worker):
    towline.admin("budgets.set", limit_usd="100")
    thread = begin(towline, worker)
    worker("spend.record", id="first", usd="4")
    worker("tasks.done", task_id=1)
    for task_id in (2, 3):
        towline.advance(1)
        reply(towline, thread, f"Follow-up {task_id}")
        estimate = Decimal(take(worker)["task"]["estimate_usd"])
        worker("spend.record", id=f"by-time-{task_id}", usd="0.25")
        worker("spend.record", id=f"by-name-{task_id}", usd="0.75", task_id=task_id)
        [budget] = towline.admin("budgets.list")["budgets"]
        assert Decimal(budget["held_usd"]) == estimate - 1
        worker("inbox.ack", ids=[item["id"] for item in worker("inbox.list")["items"]])
        assert worker("tasks.done", task_id=task_id)["status"] == "done"
    [row] = towline.admin("spend.report", by="task")["rows"]
    assert (row["key"], row["usd"]) == ("1", "6.00")
    assert [task(towline, each)["cost_usd"] for each in (1, 2, 3)] == ["6.00"] * 3
    assert towline.admin("ledger.check")["problems"] == []


def test_a_tasks_limit_covers_its_follow_ups_too(towline, worker):
    thread = begin(towline, worker, max_usd="5")
    worker("spend.record", id="first", usd="4")
    worker("tasks.done", task_id=1)
    reply(towline, thread)
    take(worker)
    worker("spend.record", id="second", usd="2")
    assert "Task 1 has cost $6.00, and its limit is $5.00" in reaches(towline, "needs_input", 2)["why"]


def test_what_was_written_before_a_cancellation_starts_nothing(towline, worker):
    reply(towline, begin(towline, worker))
    towline.admin("tasks.cancel", task_id=1)
    assert take(worker)["status"] == "none"


def test_a_parked_task_is_apart_from_the_one_that_runs(towline, worker):
    begin(towline, worker)
    park(worker)
    begin(towline, worker, "Another")
    assert worker("spend.record", id="one", usd="1")["task_id"] == 2
    towline.admin("agents.stop", task_id=2)
    towline.advance(86_400)
    assert task(towline)["state"] == "needs_input"
    towline.admin("approvals.answer", approval_id=approval(towline)["approval_id"], answer="staging")
    taken = take(worker)
    assert (taken["task"]["task_id"], taken["answer"]["text"]) == (1, "staging")


def test_stopping_a_parked_task_leaves_the_running_one_alone(towline, worker):
    begin(towline, worker)
    park(worker)
    begin(towline, worker, "Another")
    worker("agents.set_state", state="working")
    towline.admin("agents.stop", task_id=1)
    assert not worker("agents.await_stop")["stop"]
    assert worker("tasks.done", task_id=2)["status"] == "done"
    eventually(lambda: not towline.admin("approvals.list")["approvals"])


def test_a_reply_in_the_thread_answers_a_parked_task(towline, worker):
    thread = begin(towline, worker)
    park(worker)
    reply(towline, thread, "Staging")
    assert take(worker)["task"]["task_id"] == 1
    assert towline.admin("approvals.list")["approvals"] == []


def test_a_question_that_nobody_answers_for_a_week_stops_its_task(towline, worker):
    begin(towline, worker)
    park(worker)
    towline.advance(WEEK + 1)
    assert "nobody answered" in reaches(towline, "stopped")["why"]


def test_a_restarted_worker_gets_back_the_task_that_it_was_running(towline, worker):
    begin(towline, worker)
    taken = take(worker)
    assert (taken["task"]["task_id"], taken["resumed"]) == (1, True)


def test_a_worker_that_is_restarted_for_another_project_lets_go_of_the_old_ones_task(towline, worker):
    towline.admin("tasks.create", title="Fix the page", project="acme/web")
    assert worker("tasks.take", worker=True, project="acme/web")["status"] == "taken"
    assert worker("tasks.take", worker=True, project="acme/api")["status"] == "none"
    assert task(towline)["state"] == "ready"
