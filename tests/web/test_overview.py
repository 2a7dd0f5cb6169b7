from concurrent.futures import ThreadPoolExecutor

from tests.support.harness import eventually


def test_an_empty_server_says_so(towline):
    overview = towline.admin("overview.get")
    assert (overview["is_empty"], overview["headline"]) == (True, "No agent has connected yet.")
    assert all(chart["finding"] and not chart["series"] for chart in towline.admin("stats.get")["charts"])
    assert towline.admin("timeline.get")["agents"] == []


def test_it_shows_who_is_stuck_on_what_and_what_it_costs(towline):
    holder, waiter, late = towline.agent("claude"), towline.agent("codex"), towline.agent("gemini")
    holder("agents.set_state", state="working")
    waiter("spend.record", id="r1", usd="156")
    waiter("agents.set_state", state="blocked", reason="needs the repository")
    late("agents.set_state", state="blocked")
    towline.admin("budgets.set", limit_usd="100")
    towline.admin("fleet.pause", agent="codex")
    towline.admin("tasks.create", title="Review")
    lease = holder("leases.acquire", resource="repo:api")
    with ThreadPoolExecutor() as pool:
        pool.submit(waiter, "leases.acquire", resource="repo:api/src", wait_seconds=30)
        eventually(lambda: towline.admin("leases.list")["waiters"])
        overview = towline.person()("overview.get")
        holder("leases.release", lease_id=lease["lease_id"])

    assert overview["headline"] == "The budget is used up, 2 agents are blocked and 1 resource has a queue."
    assert overview["budget"]["resumes_at"]
    assert [(a["identity"], a["reason"], a["spent_usd"], a["paused"]) for a in overview["blocked"]] == [
        (waiter.identity, "needs the repository", "156.00", True),
        (late.identity, None, "0.00", False),
    ]
    [queue] = overview["contended"]
    assert (queue["holders"][0]["holder"], queue["waiters"][0]["holder"]) == (
        holder.identity,
        waiter.identity,
    )
    assert [task["title"] for task in overview["tasks"]] == ["Review"]
    assert [agent["identity"] for agent in overview["others"]] == [holder.identity]


def test_lists_are_bounded_and_totals_are_whole(towline):
    for state in ("blocked", "working", "idle") * 3:
        towline.agent()("agents.set_state", state=state)
    towline.advance(601)
    for n in range(3):
        towline.agent()("tasks.create", title=f"Task {n}")
    overview = towline.admin("overview.get", limit=2)
    assert [len(overview[part]) for part in ("blocked", "others", "tasks")] == [2, 2, 2]
    assert overview["agent_counts"] == {"blocked": 3, "working": 0, "idle": 3, "quiet": 6}
    assert {state: count for state, count in overview["task_counts"].items() if count} == {"ready": 3}


def test_the_audit_log_pages_backwards_and_keeps_operators_matters_from_members(towline):
    agent = towline.agent()
    for limit in ("1", "2", "3"):
        towline.admin("budgets.set", limit_usd=limit)
        agent("leases.acquire", resource=f"r{limit}")
    first = towline.admin("audit.list", limit=2)
    rest = towline.admin("audit.list", before=first["older"])
    assert [e["data"]["limit_usd"] for e in first["events"]] == ["3.00", "2.00"]
    assert ([e["kind"] for e in rest["events"]], rest["older"]) == (["budget.set", "token.created"], None)
    assert first["names"][first["events"][0]["actor"]] == "admin"
    assert len(towline.admin("audit.list", kinds=["lease."])["events"]) == 3
    assert towline.person()("audit.list", kinds=["token."])["events"] == []
    assert agent.fails("audit.list")["code"] == "forbidden"


def test_a_queue_for_a_file_whose_name_is_no_glob_is_shown(towline):
    holder, waiter, file = towline.agent(), towline.agent(), {"resource": "repo:api/a**b.md", "files": True}
    lease = holder("leases.acquire", **file)
    with ThreadPoolExecutor() as pool:
        pool.submit(waiter, "leases.acquire", wait_seconds=30, **file)
        [queue] = eventually(lambda: towline.admin("overview.get")["contended"])
        holder("leases.release", lease_id=lease["lease_id"])
    assert (queue["holders"][0]["holder"], queue["total_waiters"]) == (holder.identity, 1)
