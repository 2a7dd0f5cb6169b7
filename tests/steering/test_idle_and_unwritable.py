"""What hooks are told when the database takes no write, and what an idle session costs it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.steering.support import event
from tests.support.harness import Api, eventually
from towline.core.base.errors import Unavailable


@pytest.fixture
def refuse_writes(towline, monkeypatch):
    def write(*arguments, **options):
        raise Unavailable("The disk is full.")

    return lambda: monkeypatch.setattr(towline.server.store, "write", write)


def test_refusals_hold_when_nothing_can_be_stored(towline, refuse_writes):
    agent, stopped = towline.agent(), towline.agent("runaway")
    towline.agent("holder")("leases.acquire", resource="repo:acme/api/a.py")
    towline.admin("agents.stop", agent="runaway")
    spender = towline.agent("spender")
    towline.admin("budgets.set", scope="agent:spender", limit_usd="1")
    spender("spend.record", id="a", usd="5")
    refuse_writes()

    edit = event(agent, "edit", resources=["repo:acme/api/a.py"], cursor="unconfirmed")
    assert (edit["decision"], edit["recorded"], edit["cursor"]) == ("block", False, "unconfirmed")
    assert event(stopped, "tool")["stopped"] and event(spender, "tool")["stopped"]
    assert event(Api(towline, spender.token), "prompt")["decision"] == "block"

    def status(caller, **fields):
        return caller.post("hooks.event", {"host": "greenmac", "session": "lent"} | fields).status_code

    # A lease is never granted from a read, and no hook is led to drop its usage.
    assert status(agent, moment="edit", resources=["repo:acme/api/free.py"]) == 503
    assert status(spender, moment="prompt", usage=[{"id": "b", "usd": "1"}]) == 503
    assert status(spender, moment="prompt", usage=[{"id": "b", "usd": "1"}], resends_usage=True) == 200


def test_a_session_that_only_waits_needs_no_write(towline, refuse_writes):
    agent = towline.agent()
    event(agent, "idle", waker=1)
    refuse_writes()
    assert event(agent, "idle", waker=1, wait_seconds=0.05)["decision"] == "wait"


def test_a_message_held_back_by_a_pause_wakes_its_agent_when_that_ends(towline):
    agent = towline.agent()
    towline.admin("fleet.pause")
    towline.admin("messages.tell", to=agent.identity, text="Are you there?")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(event, agent, "idle", waker=1, wait_seconds=30)
        eventually(lambda: towline.server.dispatcher.traffic.waiters)
        towline.admin("fleet.resume")
        assert waiting.result(8)["decision"] == "wake"


def test_an_agent_woken_by_a_person_is_reminded_once_to_answer(towline):
    agent = towline.agent()
    towline.person()("messages.tell", to=agent.identity, text="Are you there?")
    assert event(agent, "idle", waker=1)["decision"] == "wake"
    cursor = event(agent, "prompt")["cursor"]
    assert [event(agent, "stop", cursor=cursor)["decision"] for _ in range(2)] == ["block", "proceed"]
