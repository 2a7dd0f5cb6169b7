"""What the overview, the lists and the charts say is what the server would do."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from tests.support.harness import eventually


def wait_of(towline, task_id):
    """As `tasks.get` gives it, which the list and the overview must agree with."""
    task = towline.admin("tasks.get", task_id=task_id)
    for listing in ("tasks.list", "overview.get"):
        [listed] = [each for each in towline.admin(listing)["tasks"] if each["task_id"] == task_id]
        assert listed == {name: task[name] for name in listed}
    return task["waits_for"], task["needs_person"], task["why"]


def headline(towline):
    return towline.admin("overview.get")["headline"]


def test_a_task_behind_a_cancelled_one_needs_a_person_however_long_the_queue(towline):
    agent = towline.agent()
    first, other, *_ = (agent("tasks.create", title=f"Task {n}")["task_id"] for n in range(3))
    for n in range(12):
        agent("tasks.create", title=f"Later {n}", after=[other])
    stuck = agent("tasks.create", title="Stuck", after=[first])["task_id"]
    assert headline(towline).startswith("Nothing needs you.")
    agent("tasks.cancel", task_id=first)
    overview = towline.admin("overview.get", limit=1)
    assert overview["headline"] == "A task is stuck behind one that did not finish."
    assert [task["task_id"] for task in overview["tasks"]] == [stuck]
    assert wait_of(towline, stuck)[:2] == ("task", True)


def test_a_task_that_the_budget_has_no_room_for_says_so_and_when_it_can_start(towline):
    agent = towline.agent()
    towline.admin("budgets.set", limit_usd="100")
    agent("spend.record", id="r1", usd="60")
    small, large = (agent("tasks.create", title=usd, estimate_usd=usd)["task_id"] for usd in ("5", "50"))
    assert wait_of(towline, small) == (None, False, None)
    waits_for, needs_person, why = wait_of(towline, large)
    assert (waits_for, needs_person) == ("budget", True)
    assert why.startswith("The estimate of $50.00 is too large for the $40.00 left")
    assert headline(towline) == "A task is held by a budget."
    refused = agent("tasks.take", task_id=large)
    assert towline.admin("tasks.get", task_id=large)["resumes_at"] == refused["resumes_at"]

    towline.admin("budgets.bypass", task_id=large, reason="urgent", duration_seconds=60)
    assert wait_of(towline, large) == (None, False, None)
    assert agent("tasks.take", task_id=large)["status"] == "taken"


def test_a_task_waits_for_a_pause_or_an_agent_only_if_nobody_else_can_take_it(towline):
    claude, codex = towline.agent("claude"), towline.agent("codex")
    anyones = codex("tasks.create", title="For anyone")["task_id"]
    claudes = codex("tasks.create", title="For one", assignee="claude")["task_id"]
    towline.admin("fleet.pause", agent="claude", reason="looping")
    assert wait_of(towline, anyones) == (None, False, None)
    assert wait_of(towline, claudes) == ("pause", True, "admin paused agent claude (looping).")
    towline.admin("fleet.resume", agent=claude.identity)
    assert wait_of(towline, claudes) == (None, False, None)
    towline.advance(601)
    assert wait_of(towline, claudes) == ("agent", True, "claude is not running.")
    assert headline(towline) == "Tasks are waiting for an agent that is not running."


def test_a_task_says_so_while_every_agent_that_it_is_for_is_blocked(towline):
    claude = towline.agent("claude")
    task_id = claude("tasks.create", title="Deploy", assignee="claude")["task_id"]
    claude("agents.set_state", state="blocked", reason="waiting for staging")
    assert wait_of(towline, task_id) == ("agent", False, "claude is blocked.")
    assert headline(towline) == "1 agent is blocked."
    towline.agent("claude", "ci")("agents.set_state", state="idle")
    assert wait_of(towline, task_id) == (None, False, None)


def test_a_models_budget_holds_a_task_while_every_agent_uses_that_model(towline):
    agent = towline.agent()
    agent(
        "spend.record",
        id="r1",
        provider="anthropic",
        model="claude-opus-4-5",
        usage={"input_tokens": 200_000},
    )
    towline.admin("budgets.set", scope="model:opus", limit_usd="0.50")
    task_id = agent("tasks.create", title="Review", estimate_usd="0.10")["task_id"]
    assert (wait_of(towline, task_id)[0], agent("tasks.take")["status"]) == ("budget", "throttled")
    towline.agent("codex")
    assert wait_of(towline, task_id) == (None, False, None)


def test_work_is_said_to_resume_only_when_it_will(towline):
    agent = towline.agent()
    agent("spend.record", id="r1", usd="156")
    room_at = towline.admin("budgets.set", limit_usd="100")["resumes_at"]

    def resumes():
        return towline.admin("budgets.status")["work_resumes_at"]

    assert resumes() == room_at is not None
    towline.admin("budgets.bypass", reason="release", duration_seconds=600)
    assert (resumes(), headline(towline)) == (None, "The budget is used up but bypassed.")
    for seconds, is_the_last_obstacle in ((60, True), (1_200, False), (86_400, True)):
        until = towline.admin("fleet.pause", duration_seconds=seconds)["until"]
        assert resumes() == (until if is_the_last_obstacle else room_at)
    towline.admin("fleet.pause")
    assert resumes() is None
    towline.admin("budgets.end_bypass")
    halt = agent("hooks.event", host="greenmac", session="s", moment="tool")["context"]
    towline.admin("fleet.pause", duration_seconds=60)
    assert "halted" in halt and "Work resumes" not in halt + agent("gate.check")["reason"]


def test_a_wait_that_is_still_going_on_is_charted(towline):
    holder, waiter = towline.agent(), towline.agent()
    lease = holder("leases.acquire", resource="deploy")
    holder("leases.acquire", resource="docs")
    waiter("leases.acquire", resource="docs", wait_seconds=0.01)
    with ThreadPoolExecutor() as pool:
        pool.submit(waiter, "leases.acquire", resource="deploy", wait_seconds=60)

        def charted():
            [chart] = towline.admin("stats.get", charts=["bottlenecks"])["charts"]
            return chart["categories"] == ["deploy", "docs"] and chart

        chart = eventually(charted)
        holder("leases.release", lease_id=lease["lease_id"])
    assert chart["finding"].startswith("deploy cost") and "1 still going on" in chart["finding"]


def test_an_agent_has_one_status_on_every_page(towline):
    blocked, silent = towline.agent("claude"), towline.agent("codex")
    blocked("agents.set_state", state="blocked")
    silent("agents.set_state", state="working")
    towline.advance(45 * 60)
    expected = [(blocked.identity, "blocked"), (silent.identity, "quiet")]
    for listing in ("agents.list", "timeline.get"):
        assert [(each["identity"], each["status"]) for each in towline.admin(listing)["agents"]] == expected
    for identity, status in expected:
        assert [each["identity"] for each in towline.admin("agents.list", status=status)["agents"]] == [
            identity
        ]
        assert towline.admin("overview.get")["agent_counts"][status] == 1
    drawn = towline.admin("timeline.get", period_seconds=600)
    assert [span["state"] for span in drawn["agents"][0]["spans"]] == ["blocked"]
    ended = datetime.fromisoformat(drawn["agents"][0]["spans"][0]["until"])
    assert datetime.fromisoformat(drawn["until"]) - ended < timedelta(seconds=10)


def test_a_revoked_agent_is_in_no_list_and_keeps_its_history(towline):
    kept, revoked = towline.agent("claude"), towline.agent("codex")
    revoked("agents.set_state", state="blocked")
    [token] = [each for each in towline.admin("tokens.list")["tokens"] if each["name"] == "codex"]
    towline.admin("tokens.revoke", token_id=token["token_id"])
    assert [each["identity"] for each in towline.admin("agents.list")["agents"]] == [kept.identity]
    assert towline.admin("agents.list", agent=revoked.identity)["agents"][0]["status"] == "revoked"
    assert headline(towline) == "Nothing needs you. 0 agents are working and 1 idle."
    assert [each["status"] for each in towline.admin("timeline.get")["agents"]] == ["idle", "revoked"]


def test_ended_tasks_are_listed_by_when_they_ended(towline):
    agent = towline.agent()
    oldest, *later = (agent("tasks.create", title=f"Task {n}")["task_id"] for n in range(4))
    for task_id in later:
        agent("tasks.cancel", task_id=task_id)
    towline.advance(1)
    agent("tasks.take", task_id=oldest)
    agent("tasks.fail", task_id=oldest)
    ended = towline.admin("tasks.list", states=["done", "failed", "cancelled"], newest_first=True, limit=2)
    assert [task["task_id"] for task in ended["tasks"]] == [oldest, later[-1]]


def test_a_conflict_between_branches_is_a_concern(towline):
    for branch in ("login", "signup"):
        changed = [{"path": "app.py", "hunks": [{"line": 3}]}]
        towline.agent()("conflicts.report", project="acme/api", branch=branch, files=changed)
    assert headline(towline) == "1 conflict is unresolved between branches."
