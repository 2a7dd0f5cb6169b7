from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.slack_ui.support import ask, home, press, shown
from tests.steering.support import event, info, on_sqlite, refusal, taken_task
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import MEMBER
from towline.core.base.errors import TowlineError


def working(towline, name="claude", **options):
    agent = towline.agent(name, project="acme/api", **options)
    event(agent, "prompt")
    return agent


def test_a_stop_denies_the_next_step_frees_leases_books_usage_and_ends_at_the_next_prompt(towline):
    agent = working(towline)
    event(agent, "edit", resources=["repo:acme/api/a.py"])
    agent("leases.acquire", resource="deploy")
    assert towline.admin("agents.stop", agent="claude", reason="a loop")["stopping"] == [agent.identity]
    assert info(towline, agent)["stop"] == "stopping"

    usage = [{"id": "last", "usd": "0.25"}]
    answer = event(agent, "edit", resources=["repo:acme/api/b.py"], usage=usage, ends_turn=True)
    assert (answer["decision"], answer["stopped"]) == ("block", True)
    assert "a loop" in answer["context"]
    assert (info(towline, agent)["stop"], info(towline, agent)["state"]) == ("stopped", "idle")
    assert towline.admin("leases.list")["total"] == 0
    assert towline.admin("budgets.status")["spent_usd"].startswith("0.25")

    assert event(agent, "tool", subagent="in the background", ends_turn=True)["stopped"]
    assert event(agent, "prompt")["decision"] == "proceed"
    assert event(agent, "tool")["decision"] == "proceed"
    assert info(towline, agent)["stop"] is None


def test_a_hook_that_cannot_end_a_turn_has_each_tool_denied_and_is_stopped_only_when_it_stops(towline):
    agent = working(towline)
    towline.admin("agents.stop")
    towline.admin("messages.tell", to=agent.identity, text="This must not keep it going")
    assert [event(agent, moment)["decision"] for moment in ("command", "tool")] == ["block", "block"]
    assert info(towline, agent)["stop"] == "stopping"
    assert event(agent, "stop")["decision"] == "proceed"
    assert info(towline, agent)["stop"] == "stopped"
    assert event(agent, "idle", waker=1)["decision"] == "wait"
    towline.admin("messages.tell", to=agent.identity, text="Now go on")
    assert event(agent, "idle", waker=1)["decision"] == "wake"


def test_a_subagents_halt_does_not_count_as_its_agents(towline):
    agent = working(towline)
    towline.admin("agents.stop", agent=agent.identity)
    assert event(agent, "tool", subagent="helper", ends_turn=True)["stopped"]
    assert info(towline, agent)["stop"] == "stopping"
    assert event(agent, "after_tool", ends_turn=True)["stopped"]
    assert info(towline, agent)["stop"] == "stopped"


def test_a_stop_of_the_fleet_leaves_an_idle_agent_its_leases(towline):
    idle = towline.agent("deployer")
    idle("leases.acquire", resource="deploy")
    assert towline.admin("agents.stop")["stopping"] == []
    idle("agents.set_state", state="idle")
    assert towline.admin("leases.list")["total"] == 1
    assert info(towline, idle)["stop"] is None


def test_an_agent_with_no_hooks_finds_the_stop_in_its_inbox_until_it_has_stopped(towline):
    agent = towline.agent()
    agent("agents.set_state", state="working")
    towline.admin("agents.stop", agent="claude")
    assert "End your turn" in agent("inbox.list")["prompt"]
    agent("agents.set_state", state="idle")
    assert agent("inbox.list")["items"] == []


@pytest.mark.parametrize("typed", ["claude", "codex"])
def test_a_member_who_gives_the_clis_name_is_told_their_agents(towline, typed):
    towline.agent("claude")
    mine = towline.agent("member-agent", owner=MEMBER)
    event(mine, "prompt")
    with pytest.raises(TowlineError, match=f"Your running agents: {mine.identity}"):
        towline.person(MEMBER)("agents.stop", agent=typed)


def test_a_member_stops_only_their_own_agents(towline):
    own, others = working(towline, owner=MEMBER), working(towline, owner="U0OTHER")
    member = towline.person(MEMBER)
    for target in ({"agent": others.identity}, {"agent": working(towline, "ci").identity}, {}):
        assert refusal(member, "agents.stop", **target) == "forbidden"
    assert refusal(member, "agents.stop", agent="cluade") == "not_found"
    assert member("agents.stop", agent="claude")["stopping"] == [own.identity]
    assert not event(others, "tool")["stopped"]


@pytest.mark.parametrize("by_task", [True, False])
def test_a_task_and_its_agent_stop_together_and_a_worker_hears_at_once(towline, by_task):
    agent = towline.agent()
    task_id = taken_task(towline.admin, agent)
    agent("agents.set_state", state="working")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(agent, "agents.await_stop", wait_seconds=30)
        target = {"task_id": task_id} if by_task else {"agent": "claude"}
        assert towline.admin("agents.stop", **target) == {"stopping": [agent.identity], "tasks": [task_id]}
        assert waiting.result(8)["stop"]
    assert event(agent, "prompt", worker_thread=0, ends_turn=True)["stopped"]
    assert agent.fails("tasks.done", task_id=task_id)["http_status"] == 409
    agent("agents.set_state", state="working")
    assert not event(agent, "tool", worker_thread=0)["stopped"]


def test_revoking_a_token_stops_its_agents_and_frees_what_they_hold(towline):
    agent = working(towline)
    agent("leases.acquire", resource="deploy")
    towline.admin("tokens.revoke", token_id=towline.admin("tokens.list")["tokens"][0]["token_id"])
    towline.tick()
    assert info(towline, agent)["stop"] == "stopped"
    assert towline.admin("leases.list")["total"] == 0


def test_a_turn_is_warned_at_the_cap_and_halted_past_it_and_woken_when_there_is_room(towline):
    towline.admin("budgets.set", limit_usd="10")
    agent = working(towline)
    task_id = taken_task(towline.admin, agent, estimate_usd="1")
    assert "Wrap up" in event(agent, "after_tool", usage=[{"id": "a", "usd": "10"}])["context"]
    assert event(agent, "after_tool", usage=[{"id": "b", "usd": "2"}], ends_turn=True)["stopped"]
    assert event(agent, "idle", waker=1)["decision"] == "wait"
    towline.admin("budgets.set", limit_usd="100")
    assert event(agent, "idle", waker=1)["context"] == f"Go on with task {task_id}."


@on_sqlite
def test_slack_shows_what_an_agent_is_doing_and_then_stopping_and_stopped(slack, in_slack):
    agent = working(in_slack, owner=MEMBER)
    task_id = taken_task(in_slack.admin, agent)
    usage = [{"id": "a", "usd": "0.25"}]
    event(agent, "edit", resources=["repo:acme/api/src/a.py"], branch="fix-login", usage=usage)
    listing = shown(slack, "agents", MEMBER)
    slack.open_home(MEMBER)
    for place in (listing, home(slack, "fix-login", MEMBER)):
        assert f"`acme/api` on `fix-login` · task #{task_id} · last step `edit src/a.py`" in words(place)
        assert "$0.25 this turn" in words(place)
    assert "Stopping" in press(slack, listing, "Stop", MEMBER)
    notice = slack.find(f"Stopping: {agent.identity}")
    event(agent, "tool", ends_turn=True)
    assert slack.find(f"Stopped: {agent.identity}")["ts"] == notice["ts"]
    assert "No turn is running" in ask(slack, "stop claude", MEMBER)
    assert "Say what to stop" in ask(slack, "stop")


@on_sqlite
def test_the_terminal_stops_an_agent(towline):
    agent = working(towline)
    assert towline.cli("stop", "task").returncode == 2
    assert agent.identity in towline.cli("stop", "fleet").stdout
    assert eventually(lambda: "stopping" in towline.cli("agent", "list").stdout)
