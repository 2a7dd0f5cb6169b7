import pytest

from tests.coordination.support import answer, inbox, until_waiting
from towline.core.base.caller import Role
from towline.core.base.errors import Forbidden


def create(api, title="Fix the flaky test", **options):
    return api("tasks.create", title=title, **options)["task_id"]


def taken(agent, **options):
    outcome = agent("tasks.take", **options)
    return outcome["task"]["task_id"] if outcome["status"] == "taken" else outcome["status"]


def state(towline, task_id):
    return towline.admin("tasks.get", task_id=task_id)["state"]


def held_usd(towline):
    return towline.admin("budgets.status")["held_usd"]


def test_a_task_is_taken_once_and_finished_only_by_its_taker(towline):
    first, second = towline.agent(), towline.agent()
    task_id = create(towline.admin, details="See the log", estimate_usd="2")
    assert first("tasks.take")["task"]["details"] == "See the log"
    assert [taken(second), taken(second, task_id=task_id), taken(first, task_id=task_id)] == ["none"] * 3
    assert held_usd(towline) == "2.00"
    for operation in ("tasks.done", "tasks.fail"):
        assert second.fails(operation, task_id=task_id)["code"] == "not_your_task"
    assert second.fails("tasks.hand_back", task_id=task_id)["http_status"] == 403
    for _ in range(2):
        assert first("tasks.done", task_id=task_id, labour=2, result="Fixed")["status"] == "done"
    assert second("tasks.get", task_id=task_id)["result"] == "Fixed"
    assert (held_usd(towline), second("tasks.list")["total"]) == ("0.00", 0)
    assert [event["kind"] for event in towline.events("task.")] == ["task.created", "task.taken", "task.done"]
    assert towline.admin.fails("tasks.take")["code"] == "identity_required"


def test_finishing_a_task_wakes_a_taker_for_what_came_after_it(towline, later):
    first, second = towline.agent(), towline.agent()
    build, test = create(first, "Build"), create(first, "Test")
    ship = create(first, "Ship", after=[build, test, test])
    assert [taken(first), taken(first)] == [build, test]
    waiting = later(second, "tasks.take", wait_seconds=60)
    until_waiting(towline)
    first("tasks.done", task_id=build)
    assert first("tasks.get", task_id=ship)["why"] == f"Waiting for task {test}."
    first("tasks.done", task_id=test)
    assert answer(waiting)["task"]["task_id"] == ship


@pytest.mark.parametrize("by", ["identity", "name"])
def test_after_idle_holds_a_task_until_the_agent_reports_idle(towline, later, by):
    builder, taker = towline.agent("builder"), towline.agent()
    address = builder.identity if by == "identity" else "Builder"
    task_id = create(taker, after_idle=address)
    assert "to report idle" in taker("tasks.take", task_id=task_id)["message"]
    waiting = later(taker, "tasks.take", task_id=task_id, wait_seconds=60)
    until_waiting(towline)
    builder("agents.set_state", state="idle")
    assert answer(waiting)["status"] == "taken"
    assert state(towline, create(taker, "It is idle already", after_idle=address)) == "ready"
    builder("agents.set_state", state="working")
    assert state(towline, create(taker, "It is busy again", after_idle=address)) == "waiting"


def test_a_task_that_waits_for_a_crashed_agent_says_so_and_can_start_without_it(towline):
    builder, maker = towline.agent("builder"), towline.agent()
    first = create(maker, "First")
    task_id = create(maker, "Second", after=[first], after_idle=builder.identity)
    assert "not running" not in maker("tasks.get", task_id=task_id)["why"]
    towline.advance(601)
    assert "not running" in maker("tasks.get", task_id=task_id)["why"]
    assert maker("tasks.set_after", task_id=task_id, skip_idle=True)["task"]["why"] == "Waiting for task 1."
    assert maker("tasks.set_after", task_id=task_id, after=[])["task"]["state"] == "ready"


def test_unknown_ids_unknown_agents_and_cycles_are_refused(towline):
    agent = towline.agent()
    assert agent.fails("tasks.create", title="After itself", after=[1])["code"] == "unknown_task"
    assert agent.fails("tasks.create", title=" ")["http_status"] == 400
    for field in ("assignee", "after_idle"):
        assert agent.fails("tasks.create", title="Typo", **{field: "cluade"})["nearest_matches"] == ["claude"]
    a = create(agent, "a")
    b = create(agent, "b", after=[a])
    c = create(agent, "c", after=[b])
    assert (
        f"task {a} after {c} after {b} after {a}"
        in agent.fails("tasks.set_after", task_id=a, after=[c])["message"]
    )
    assert agent.fails("tasks.set_after", task_id=a, after=[a])["code"] == "cycle"
    assert agent("tasks.set_after", task_id=c, after=[])["task"]["state"] == "ready"
    assert agent("tasks.list")["total"] == 3


def test_the_dependants_of_a_failed_task_say_why_and_go_on_after_a_retry(towline):
    agent = towline.agent()
    build = create(agent, "Build")
    ship = create(agent, "Ship", after=[build])
    taken(agent)
    assert agent("tasks.fail", task_id=build, reason="No compiler")["task"]["why"] == "No compiler"
    assert f"task {build}, which failed" in agent("tasks.list")["tasks"][0]["why"]
    assert taken(agent) == "none"
    agent("tasks.retry", task_id=build)
    assert taken(agent) == build
    agent("tasks.done", task_id=build)
    assert taken(agent) == ship
    assert agent.fails("tasks.retry", task_id=build)["code"] == "wrong_state"


def test_assigning_handing_back_and_cancelling(towline):
    claude, codex = towline.agent(), towline.agent("codex")
    task_id = create(towline.admin, assignee="codex")
    assert [taken(claude), taken(claude, task_id=task_id), taken(codex)] == ["none", "none", task_id]
    assert claude("tasks.list", agent="codex")["total"] == 1
    assert claude("tasks.list", agent="claude")["total"] == 0
    codex("tasks.hand_back", task_id=task_id)
    assert codex.fails("tasks.done", task_id=task_id)["code"] == "not_your_task"
    for operation in ("tasks.assign", "tasks.cancel"):
        assert codex.fails(operation, task_id=task_id)["http_status"] == 403
    towline.admin("tasks.assign", task_id=task_id, assignee=claude.identity)
    assert [taken(codex), taken(towline.agent()), taken(claude)] == ["none", "none", task_id]
    towline.admin("tasks.cancel", task_id=task_id)
    assert f"cancelled task {task_id}" in inbox(claude)[0]
    assert claude.fails("tasks.done", task_id=task_id)["state"] == "cancelled"
    assert held_usd(towline) == "0.00"


def test_any_call_extends_a_claim_but_none_revives_it(towline):
    first, second = towline.agent(), towline.agent()
    task_id = create(towline.admin, estimate_usd="3")
    taken(first, ttl_seconds=100)
    for _ in range(3):
        towline.advance(80)
        first("agents.list")
    towline.advance(80)
    assert (state(towline, task_id), held_usd(towline)) == ("taken", "3.00")
    towline.advance(21)
    first("agents.list")
    assert (state(towline, task_id), held_usd(towline)) == ("ready", "0.00")
    assert second("tasks.list", states=["ready"])["total"] == 1
    assert taken(second) == task_id
    assert f"taken by {second.identity}" in first.fails("tasks.done", task_id=task_id)["message"]


def test_a_late_done_counts_while_nobody_else_has_taken_the_task(towline):
    agent = towline.agent()
    task_id = create(agent)
    taken(agent)
    towline.advance(1000)
    towline.tick()
    assert agent("tasks.done", task_id=task_id)["status"] == "done"
    assert taken(agent) == "none"


def test_a_dead_agents_task_returns_a_bounded_number_of_times(towline, later):
    task_id = create(towline.admin)
    taken(towline.agent())
    for _ in range(2):
        waiting = later(towline.agent(), "tasks.take", wait_seconds=60)
        until_waiting(towline)
        towline.advance(1000)
        assert answer(waiting)["task"]["task_id"] == task_id
    towline.advance(1000)
    assert "went quiet 3 times" in towline.admin("tasks.list", states=["failed"])["tasks"][0]["why"]
    assert taken(towline.agent()) == "none"


def test_a_repeated_take_gives_the_same_task_only_while_the_claim_lasts(towline):
    agent, other = towline.agent(), towline.agent()
    first, second = create(agent, "a"), create(agent, "b")

    def repeat():
        return agent.post("tasks.take", key="once").json()["task"]["task_id"]

    assert [repeat(), repeat()] == [first, first]
    towline.advance(1000)
    assert [taken(other), repeat()] == [first, second]


def test_creating_open_work_again_returns_the_open_task(towline):
    agent = towline.agent()
    task_id = create(agent, "Fix caf\u00e9", key="bug-1")
    for same in ({"title": " Fix  cafe\u0301"}, {"title": "Other words", "key": "bug-1"}):
        again = towline.admin("tasks.create", **same)
        assert (again["status"], again["task_id"]) == ("exists", task_id)
    thread = agent("messages.post", text="A thread")["thread"]
    assert agent("tasks.create", title="Fix caf\u00e9", thread=thread)["status"] == "created"
    assert agent("tasks.create", title="Fix caf\u00e9", key="bug-2")["status"] == "created"
    agent("tasks.cancel", task_id=task_id)
    assert agent("tasks.create", title="Again", key="bug-1")["status"] == "created"
    assert agent.fails("tasks.retry", task_id=task_id)["code"] == "exists"


def test_a_persons_task_has_a_thread_and_a_reply_there_holds_up_done(towline):
    member, agent = towline.person(), towline.agent()
    task = member("tasks.create", title="Fix it")["task"]
    assert member("tasks.create", title="Fix it")["status"] == "exists"
    taken(agent)
    member("messages.post", thread=task["thread"], text="And the docs")
    refused = agent("tasks.done", task_id=task["task_id"])
    assert (refused["status"], refused["items"][0]["text"]) == ("unread_inbox", "And the docs")
    agent("inbox.ack", ids=[refused["items"][0]["id"]])
    agent("tasks.done", task_id=task["task_id"], result="Both fixed")
    assert [message["text"] for message in agent("threads.context", thread=task["thread"])["messages"]] == [
        "Task 1 from Member: Fix it",
        f"{agent.identity} took task 1.",
        "And the docs",
        f"{agent.identity} finished task 1: Both fixed",
    ]


def test_an_owned_agent_takes_only_what_its_owner_operators_and_fellow_agents_ask(towline):
    mine, fellow = towline.agent("laptop", owner="U0OWNER"), towline.agent("fellow", owner="U0OWNER")
    teammate, owner = towline.person("U0TEAM", name="Teammate"), towline.person("U0OWNER", name="Owner")
    strangers = [teammate, towline.agent("shared"), towline.agent("other", owner="U0TEAM")]
    refused = [create(api, f"Stranger {index}") for index, api in enumerate(strangers)]
    trusted = [owner, fellow, towline.person("U0OP", Role.OPERATOR, "Operator")]
    allowed = [create(api, f"Trusted {index}") for index, api in enumerate(trusted)]
    assert [taken(mine) for _ in range(4)] == [*allowed, "none"]
    assert {taken(mine, task_id=task_id) for task_id in refused} == {"none"}
    with pytest.raises(Forbidden, match="Only its owner"):
        create(teammate, "Drive it", assignee="laptop")
    assert (
        towline.admin.fails("tasks.assign", task_id=refused[0], assignee="laptop")["code"] == "not_its_owner"
    )
    with pytest.raises(Forbidden, match="not yours"):
        teammate("tasks.cancel", task_id=allowed[1])
    assert owner("tasks.cancel", task_id=allowed[1])["task"]["state"] == "cancelled"


def test_a_task_in_another_channel_is_hidden_from_agents_without_that_channel(towline):
    insider, outsider = towline.agent("insider", channels=["secret"]), towline.agent()
    thread = insider("messages.post", text="Plans", channel="secret")["thread"]
    task_id = create(insider, "Secret work", thread=thread, key="k")
    assert outsider.fails("tasks.create", title="x", thread=thread)["http_status"] == 404
    assert outsider("tasks.list") == {"tasks": [], "total": 0}
    assert taken(outsider) == "none"
    for operation in ("tasks.get", "tasks.take"):
        assert outsider.fails(operation, task_id=task_id)["code"] == "unknown_task"
    assert outsider("tasks.create", title="Guess", key="k")["status"] == "created"
    assert "Secret work" not in str(outsider("events.list", cursor=0))
    assert taken(insider) == task_id


def test_large_tasks_do_not_block_a_small_or_a_bypassed_one(towline):
    agent = towline.agent()
    towline.admin("budgets.set", limit_usd="10")
    large = [create(agent, f"Large {index}", estimate_usd="50") for index in range(40)]
    small = create(agent, "Small", estimate_usd="1")
    assert taken(agent) == small
    refused = agent("tasks.take")
    assert (refused["status"], refused["too_large"], refused["task_id"]) == ("throttled", True, large[0])
    towline.admin("budgets.bypass", task_id=large[-1], reason="Urgent", duration_seconds=600)
    assert taken(agent) == large[-1]


def test_a_throttled_taker_resumes_when_the_limit_rises_or_spend_grows_old(towline, later):
    agent = towline.agent()
    towline.admin("budgets.set", limit_usd="100", window_seconds=600)
    agent("spend.record", id="r1", usd="156")
    for index, relief in enumerate(
        [
            lambda: towline.admin("budgets.set", limit_usd="200", window_seconds=600),
            lambda: towline.advance(601),
        ]
    ):
        task_id = create(agent, f"Work {index}", estimate_usd="30")
        assert agent("tasks.take")["resumes_at"]
        waiting = later(agent, "tasks.take", wait_seconds=60)
        until_waiting(towline)
        relief()
        assert answer(waiting)["task"]["task_id"] == task_id
