import asyncio
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from tests.support.outside import ROOT
from towline import Agent, AsyncAgent, ClientError, LeaseLost, LeaseRefused, Throttled


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def agent(towline):
    with Agent(towline.url, towline.token("claude"), retries=0) as agent:
        yield agent


def state_of(towline, agent):
    return towline.admin("agents.list", agent=agent.identity)["agents"][0]["state"]


def spent(towline):
    return towline.admin("budgets.status")["spent_usd"]


def test_turns_give_history_then_each_unread_thread_then_go_idle(towline, agent):
    thread = towline.agent("codex")("messages.post", text="The build is red")["thread"]
    turns = agent.turns("Fix it", thread=thread)
    first = next(turns)
    assert first.prompt.index("The build is red") < first.prompt.index("Fix it")
    assert state_of(towline, agent) == "working"
    asked = [towline.person()("messages.tell", to="claude", text=text)["thread"] for text in ("One?", "Two?")]
    one, two = turns
    assert [one.thread, two.thread] == asked
    assert "One?" in one.prompt
    assert "Two?" not in one.prompt
    assert state_of(towline, agent) == "idle"


def test_a_message_stays_unread_if_its_turn_fails(towline, agent):
    towline.person()("messages.tell", to="claude", text="Urgent")
    with pytest.raises(RuntimeError):
        for turn in agent.turns("Work"):
            if turn.items:
                raise RuntimeError
    assert [item["text"] for item in agent.inbox.list()["items"]] == ["Urgent"]
    assert state_of(towline, agent) == "idle"


def test_leaving_the_last_loop_early_sets_idle(towline, agent):
    for _ in agent.turns("Outer"):
        for _ in agent.turns("Inner"):
            break
        assert state_of(towline, agent) == "working"
        break
    assert state_of(towline, agent) == "idle"


async def test_an_async_loop_left_early_neither_idles_the_next_nor_outlasts_its_agent(towline):
    async with AsyncAgent(towline.url, towline.token("claude")) as agent:
        for _ in range(2):
            async for _ in agent.turns("Work"):
                assert state_of(towline, agent) == "working"
                break
    assert state_of(towline, agent) == "idle"


async def test_an_agent_closed_before_its_last_loop_says_idle_once(towline):
    bodies = []

    async def record(request):
        bodies.append(request.content)

    async with AsyncAgent(towline.url, towline.token("claude")) as agent:
        agent.driver.http.event_hooks["request"].append(record)
        async for _ in agent.turns("Work"):
            break
    assert sum(b'"idle"' in body for body in bodies) == 1


def test_a_reply_that_crosses_a_message_is_asked_for_again_and_then_posted_anyway(towline, agent):
    thread = towline.person()("messages.tell", to="claude", text="Pick a colour")["thread"]
    prompts, posted = [], []
    for number, turn in enumerate(agent.turns("Answer", thread=thread)):
        prompts.append(turn.prompt)
        if number < 4:
            towline.person()("messages.tell", to="claude", text=f"Not colour {number}", thread=thread)
        posted.append(turn.reply(f"Answer {number}"))
    assert posted == [False, False, False, True, True]
    assert prompts[1].index("Answer 0") < prompts[1].index("Not colour 0")
    # The message that the fourth answer crossed gets a turn of its own.
    assert [item["text"] for item in turn.items] == ["Not colour 3"]
    messages = agent.threads.context(thread=thread)["messages"]
    assert [message["text"] for message in messages if message["kind"] == "agent"] == ["Answer 3", "Answer 4"]


def test_threads_that_share_a_new_agent_share_its_identity(towline, agent):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: agent.leases.acquire(resource=f"gpu:{number}"), range(8)))
    assert [lease["holder"] for lease in towline.admin("leases.list")["leases"]] == [agent.identity] * 8
    assert len(towline.admin("agents.list")["agents"]) == 1


def test_the_cap_stops_a_turn_and_an_outage_does_not(towline, agent):
    agent.spend.record(id="a", usd="156")
    towline.admin("budgets.set", limit_usd="100")
    with pytest.raises(Throttled, match="resumes"):
        next(agent.turns("Work"))
    towline.stop()
    assert [turn.prompt for turn in agent.turns("Work")] == ["Work"]


def test_a_lease_outlives_its_ttl_excludes_other_blocks_and_is_released(towline, agent):
    with agent.lease("deploy", ttl_seconds=2) as lease:
        time.sleep(2.2)
        lease.check()
        with pytest.raises(LeaseRefused, match="deploy"), agent.lease("deploy"):
            pass
        assert agent.leases.check(lease_id=lease.lease_id, fencing_token=lease.fencing_token)["valid"]
    assert towline.admin("leases.list")["leases"] == []


def test_a_broken_lease_is_reported_during_and_after_its_block(towline, agent):
    told = threading.Event()
    with (
        pytest.raises(LeaseLost),
        agent.lease("deploy", ttl_seconds=2, on_lost=lambda why: told.set()) as lease,
    ):
        towline.admin("leases.break", lease_id=lease.lease_id)
        assert told.wait(10)
        assert lease.lost


def test_a_lease_that_cannot_be_renewed_counts_as_lost_by_its_own_clock(towline, agent):
    with pytest.raises(LeaseLost, match="could not be reached"), agent.lease("deploy", ttl_seconds=1):
        towline.stop()
        time.sleep(1.05)


async def test_tasks_of_one_async_agent_take_turns(towline):
    inside, most = set(), []

    async def work(agent, number):
        async with agent.lease("deploy", wait_seconds=30):
            inside.add(number)
            await asyncio.sleep(0.01)
            most.append(len(inside))
            inside.remove(number)

    async with AsyncAgent(towline.url, towline.token("claude")) as agent:
        await asyncio.gather(*(work(agent, number) for number in range(5)))
    assert most == [1] * 5


@pytest.mark.parametrize("stream", [False, True])
def test_the_providers_own_responses_and_streams_are_metered(towline, agent, model, stream):
    def meter(response):
        metered = agent.meter(response)
        assert list(metered) if stream else metered is response

    ask = {"messages": [], "stream": stream}
    with anthropic.Anthropic() as claude, openai.OpenAI() as gpt:
        meter(claude.messages.create(model="any", max_tokens=1, **ask))
        assert spent(towline) == "0.198"
        # 2,000 at $1.25 a million, 8,000 cached at $0.125 and 1,000 out at $10 make $0.0135.
        meter(gpt.responses.create(model="any", input="", stream=stream))
        assert spent(towline) == "0.2115"
        meter(gpt.chat.completions.create(model="any", stream_options={"include_usage": True}, **ask))
        assert spent(towline) == "0.225"
        with pytest.raises(ClientError, match="include_usage"):
            list(agent.meter(gpt.chat.completions.create(model="any", messages=[], stream=True)))


def test_usage_waits_on_disk_through_an_outage(towline, agent, own_home):
    def response(name):
        usage = {"input_tokens": 100_000, "output_tokens": 0}
        return {
            "id": name,
            "type": "message",
            "model": "claude-sonnet-4-5",
            "content": "secret",
            "usage": usage,
        }

    towline.stop()
    agent.meter(response("first"))
    (waiting,) = (path for path in own_home.rglob("*") if path.is_file())
    assert "secret" not in waiting.read_text()
    towline.start()
    agent.meter(response("second"))
    agent.meter(response("second"))
    assert spent(towline) == "0.60"
    assert not waiting.exists()


@pytest.mark.slow
@pytest.mark.parametrize(("example", "cost"), [("own_loop.py", "0.396"), ("async_stream.py", "0.027")])
def test_the_examples_run(towline, model, example, cost):
    environment = os.environ | {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.token("claude")}
    thread = towline.person()("messages.tell", to="claude", text="And the changelog?")["thread"]
    subprocess.run([sys.executable, ROOT / "examples" / example, "Review it"], env=environment, check=True)
    assert "Review it" in str(model[0])
    assert towline.admin("threads.context", thread=thread)["messages"][-1]["text"] == "A secret answer"
    assert spent(towline) == cost
