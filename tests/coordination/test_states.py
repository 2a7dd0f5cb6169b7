from tests.coordination.support import answer, said_in_slack, until_waiting


def changes(events):
    return [(event["data"]["state"], event["data"]["reason"]) for event in events]


def test_only_changes_are_recorded(towline):
    agent = towline.agent()
    for state, reason in [("idle", None), ("working", None), ("working", None), *[("blocked", "a")] * 2]:
        agent("agents.set_state", state=state, reason=reason)
        towline.advance(60)
    agent("agents.set_state", state="blocked", reason="b")
    events = towline.events("agent.state")
    assert changes(events) == [("working", None), ("blocked", "a"), ("blocked", "b")]
    assert [event["data"]["lasted"] // 60_000_000 for event in events] == [1, 2, 0]
    assert said_in_slack(towline) == []


def test_a_follower_misses_nothing_across_a_restart(towline, later):
    agent = towline.agent()
    cursor = agent("events.list")["cursor"]
    agent("agents.set_state", state="working")
    towline.restart()
    first = agent("events.list", cursor=cursor, kinds=["agent.state"])
    waiting = later(agent, "events.list", cursor=first["cursor"], kinds=["agent.state"], wait_seconds=60)
    until_waiting(towline)
    agent("agents.set_state", state="idle")
    assert changes(first["events"] + answer(waiting)["events"]) == [("working", None), ("idle", None)]


def test_the_list_puts_the_blocked_first_and_the_quiet_last(towline):
    gone = towline.agent("gone")
    gone("agents.set_state", state="blocked", reason="long ago")
    towline.advance(601)
    idle, working, blocked = towline.agent(), towline.agent(), towline.agent("codex")
    working("agents.set_state", state="working")
    blocked("agents.set_state", state="blocked", reason="permission")

    def listed(**filters):
        found = towline.admin("agents.list", **filters)
        return [agent["identity"] for agent in found["agents"]], found["total"]

    assert listed() == ([agent.identity for agent in (blocked, working, idle, gone)], 4)
    assert listed(agent="Claude", limit=1, offset=1) == ([idle.identity], 2)
    assert listed(state="blocked", quiet=False) == ([blocked.identity], 1)
    assert listed(quiet=True) == listed(agent=gone.identity) == ([gone.identity], 1)
    gone("leases.acquire", resource="any call counts")
    assert listed(quiet=True) == ([], 0)


def test_an_agent_blocked_for_long_is_announced_once_to_its_owner(towline):
    owned, shared, brief = towline.agent("laptop", owner="U0OWNER"), towline.agent(), towline.agent()
    for agent in (owned, shared, brief):
        agent("agents.set_state", state="blocked", reason="needs approval")
    brief("agents.set_state", state="working")
    for _ in range(2):
        towline.advance(601)
        towline.tick()
        towline.restart()
    said = {channel == "@U0OWNER": text for channel, text in said_in_slack(towline)}
    assert len(said_in_slack(towline)) == 2
    assert said == {
        private: f"{agent.identity} has been blocked for 10 minutes: needs approval"
        for private, agent in ((True, owned), (False, shared))
    }
