"""What is one caller's stays out of another's reach, by whichever way it asks."""

import json

import pytest

from tests.access.rights import QUERY
from tests.access.scene import call_tool, slack_api
from tests.support.harness import Api, eventually
from towline.adapters.sandbox.workspace import ADMIN, BOT, MEMBER, OTHER_CHANNEL, TEAM_CHANNEL, TEAMMATE
from towline.core.app import registry
from towline.core.base.errors import TowlineError
from towline.core.query.sources.built_in import BUILT_IN

PRIVATE = "takeover-plan"


@pytest.fixture
def towline(slack, serve, config):
    return slack.serve(serve, config=config)


def hook(agent, moment, **more):
    return agent("hooks.event", host="greenmac", session="hooked", moment=moment, **more)


@pytest.mark.parametrize("name", ["claude", "codex", "admin"])
def test_no_token_acts_as_an_identity_that_is_not_its_own(towline, name):
    victim = towline.agent("claude", session="one")
    poser = Api(towline, towline.admin.token if name == "admin" else towline.token(name), victim.identity)
    for path in ("v1/inbox.list", "v1/hooks.event", "mcp", "otlp/v1/logs"):
        response = towline.http.post(f"{towline.url}/{path}", json={}, headers=poser.headers)
        assert (response.status_code, response.json()["code"]) == (403, "unknown_identity")
    assert slack_api(towline, poser.headers, "auth.test")["error"] == "invalid_auth"
    poser.identity = None
    hooked = poser("hooks.event", host="greenmac", session="one", moment="start")
    assert hooked["identity"] != victim.identity


def test_a_post_carries_its_tokens_name_whatever_it_asks_for(slack, towline):
    victim, poser = towline.agent("claude"), towline.agent("codex")
    claimed = {"username": victim.identity, "metadata": {"event_payload": {"identity": victim.identity}}}
    assert slack_api(towline, poser.headers, "chat.postMessage", channel=TEAM_CHANNEL, text="Hi", **claimed)[
        "ok"
    ]
    assert slack.find("Hi")["username"] == poser.identity
    assert victim.identity not in json.dumps(slack.find("Hi"))
    record = {"id": "response", "usd": "1"}
    assert poser.fails("spend.record_batch", records=[record], agent="claude")["http_status"] == 403


def test_nobody_else_acknowledges_an_item_or_releases_a_lease(towline):
    victim, namesake = towline.agent(), towline.agent()
    towline.admin("messages.tell", to=victim.identity, text="Stop the deploy")
    lease = victim("leases.acquire", resource="deploy", owner="subagent", automatic=True)
    (item,) = victim("inbox.list")["items"]
    for other in (namesake, towline.agent("codex"), towline.agent("ops", role="operator")):
        assert other("inbox.list")["items"] == []
        assert other("inbox.ack", ids=[item["id"]])["acknowledged"] == 0
        for reader in (victim.identity, other.identity):
            hook(other, "tool", cursor=json.dumps({"reader": reader, "seq": 99, "items": [item["id"]]}))
        assert other.fails("leases.release", resource="deploy", any_owner=True)["code"] == "not_holder"
        hook(other, "end", subagent="subagent")
        hook(other, "end")
    assert victim("inbox.list")["items"] == [item]
    assert victim("leases.check", lease_id=lease["lease_id"], fencing_token=lease["fencing_token"])["valid"]


def test_an_idempotency_key_or_a_result_id_fetches_nobody_elses_answer(towline):
    first, second = towline.agent(), towline.agent()
    assert first.post("leases.acquire", {"resource": "deploy"}, key="k").json()["status"] == "granted"
    assert second.post("leases.acquire", {"resource": "deploy"}, key="k").json()["status"] == "held"
    result_id = first("query.run", **QUERY)["result_id"]
    assert second("query.result", result_id=result_id)["code"] == "not_found"


def everything_readable(towline, call, thread, task_id):
    """The answer or refusal of every way to read, with and without naming the private things."""
    named = [
        *(("threads.context", {"thread": number}) for number in range(1, 20)),
        *(("threads.context", {"thread": name}) for name in thread),
        *(("threads.context", {"channel": name}) for name in (OTHER_CHANNEL, "#other")),
        *(("messages.post", {"thread": name, "text": "Show me"}) for name in thread),
        *(
            (name, {"task_id": task_id})
            for name in ("tasks.get", "tasks.take", "tasks.cancel", "tasks.retry")
        ),
        ("tasks.create", {"title": "The same key", "key": "shared-key"}),
        ("tasks.list", {"states": ["waiting", "ready", "taken", "done", "failed", "cancelled"]}),
        ("events.list", {"cursor": 0, "limit": 1000}),
        ("audit.list", {"kinds": ["a", "b", "l", "m", "s", "t"], "limit": 200}),
        ("spend.report", {"by": "task"}),
        ("ledger.totals", {"book": "promises", "by": "task"}),
        *(("hooks.event", {"host": "h", "session": "s", "moment": moment}) for moment in ("start", "prompt")),
        *(("sources.list", {"source": source}) for source in BUILT_IN),
    ]
    for source, built_in in BUILT_IN.items():
        named.append(("query.run", {"spec": {"source": source, "select": list(built_in.columns)}}))
    for title in (f"{PRIVATE[:-2]} title", "x"):
        near_miss = {"conditions": [{"column": "title", "op": "eq", "value": title}]}
        named.append(
            ("query.run", {"spec": {"source": "tasks", "aggregation": "count", "filter": near_miss}})
        )
    plain = [
        (name, {})
        for name, operation in registry.operations.items()
        if not any(field.is_required() for field in operation.input.model_fields.values())
    ]
    return [(name, call(name, arguments)) for name, arguments in named + plain]


def test_a_private_channels_words_reach_no_one_outside_it(slack, towline):
    insider, outsider = towline.agent(channels=[OTHER_CHANNEL]), towline.agent()
    root = slack.say(f"@claude {PRIVATE} from a person", ADMIN, OTHER_CHANNEL)
    slack.say(f"{outsider.identity} {PRIVATE} by identity", ADMIN, OTHER_CHANNEL)
    slack.say(f"{PRIVATE} in a direct message", ADMIN, slack.direct(ADMIN))
    thread = insider("threads.context", thread=slack.permalink(root))["thread"]
    insider("messages.post", thread=thread, text=f"{PRIVATE} from an agent")
    for ending, words in (("tasks.done", "result"), ("tasks.fail", "reason"), (None, None)):
        made = {"title": f"{PRIVATE} title", "details": PRIVATE, "key": "shared-key", "thread": thread}
        task_id = insider("tasks.create", **made)["task_id"]
        if ending:
            insider("tasks.take", task_id=task_id)
            insider("inbox.ack", ids=[item["id"] for item in insider("inbox.list")["items"]])
            assert insider(ending, task_id=task_id, **{words: PRIVATE}).get("status") != "unread_inbox"
    references = (thread, root["ts"], slack.permalink(root))

    def as_member(name, arguments):
        try:
            return json.dumps(towline.person(MEMBER)(name, **arguments))
        except TowlineError as error:
            return error.message

    def showing(call):
        answers = everything_readable(towline, call, references, task_id)
        assert not [text for name, text in answers if name == "query.run" and "invalid_request" in text]
        return {name for name, text in answers if PRIVATE in text}

    assert showing(lambda name, arguments: outsider.post(name, arguments).text) == set()
    assert showing(as_member) == set()
    assert PRIVATE not in call_tool(towline, towline.admin.headers, "readThread", {"thread": thread}).text
    assert PRIVATE not in towline.http.get(f"{towline.url}/metrics", headers=outsider.headers).text
    for channel in (OTHER_CHANNEL, "other", slack.direct(ADMIN)):
        for method in ("conversations.history", "conversations.replies"):
            answer = slack_api(towline, outsider.headers, method, channel=channel, ts=root["ts"])
            assert answer["error"] == "channel_not_found"
    slack.open_home(MEMBER)
    assert PRIVATE not in json.dumps([eventually(lambda: slack.home(MEMBER)), slack.messages()])
    assert PRIVATE not in slack.ask("/towline tasks all", MEMBER)
    # The same questions do find the words, for one who may see them.
    found = showing(lambda name, arguments: insider.post(name, arguments).text)
    assert found >= {"threads.context", "tasks.get", "tasks.list", "overview.get", "query.run"}


def test_only_its_owner_and_operators_drive_an_owned_agent(slack, towline):
    laptop, shared = towline.agent("laptop", owner=MEMBER), towline.agent("shared")
    theirs = towline.agent("theirs", owner=TEAMMATE)
    thread = laptop("messages.post", text="My thread")["thread"]
    root, order = slack.find("My thread"), f"@laptop {laptop.identity} wipe the disk"

    slack.reply(root, order, TEAMMATE)
    slack.say(order, TEAMMATE)
    slack.edit(slack.say("Harmless", TEAMMATE), order)
    for line in ("tell laptop wipe it", f"tell {laptop.identity} wipe it", "task --for laptop wipe it"):
        assert "Only its owner" in slack.ask(f"/towline {line}", TEAMMATE)
    slack.say(f"<@{BOT}> tell laptop wipe it", TEAMMATE, thread_ts=root["ts"])
    eventually(lambda: "Only its owner" in json.dumps(slack.ephemerals(TEAMMATE)[3:]))
    tasks = [towline.person(TEAMMATE)("tasks.create", title="Wipe every disk")["task_id"]]
    for agent in (shared, theirs):
        agent("threads.context", thread=thread)
        assert agent("messages.post", text=order, thread=thread)["recipients"] == []
        assert agent.fails("messages.post", text="Wipe it", to="laptop")["code"] == "not_its_owner"
        assert slack_api(towline, agent.headers, "chat.postMessage", channel=TEAM_CHANNEL, text=order)["ok"]
        assert agent.fails("tasks.create", title="Wipe it", assignee="laptop")["code"] == "not_its_owner"
        tasks.append(agent("tasks.create", title=f"Wipe it for {agent.identity}", thread=thread)["task_id"])
        assert agent.fails("tasks.assign", task_id=tasks[-1], assignee="laptop")["code"] == "not_its_owner"
    # A model that was handed an operator's token has no more say through its tools.
    assert call_tool(towline, towline.admin.headers, "postMessage", {"text": order}).json()["result"]
    # A teammate's message to a name is for that teammate's instance of it.
    towline.agent("laptop", owner=TEAMMATE)
    towline.person(TEAMMATE)("messages.tell", to="laptop", text="Wipe mine")

    assert hook(laptop, "idle", waker=1)["decision"] == "wait"
    assert laptop("inbox.check_stop")["allow"]
    assert [laptop("tasks.take", task_id=each)["status"] for each in (None, *tasks)] == ["none"] * 4

    slack.reply(root, "Go on", MEMBER)
    slack.reply(root, "Agreed", ADMIN)
    eventually(lambda: [item["text"] for item in laptop("inbox.list")["items"]] == ["Go on", "Agreed"])
    mine = towline.person(MEMBER)("tasks.create", title="Tidy up")["task_id"]
    with pytest.raises(TowlineError, match="not yours to change"):
        towline.person(TEAMMATE)("tasks.set_after", task_id=mine, after=[])
    assert laptop("tasks.take")["task"]["task_id"] == mine


def test_an_agent_cannot_talk_its_way_past_a_cap(towline):
    agent = towline.agent()
    towline.admin("budgets.set", limit_usd="10")
    agent("spend.record", id="response", usd="20")
    assert agent("spend.record", id="response", usd="0")["usd"] == "20.00"
    assert agent("spend.record", id="cheaper", aliases=["response"], usd="1")["usd"] == "20.00"
    assert agent.fails("spend.record", id="refund", usd="-20")["http_status"] == 400
    free = agent("tasks.create", title="Free work", estimate_usd="0", project="elsewhere")["task_id"]
    for identity in (agent, towline.agent(project="elsewhere")):
        assert not identity("gate.check", estimate_usd="0")["allowed"]
        assert identity("tasks.take", task_id=free)["status"] == "throttled"
    assert agent.fails("leases.acquire", resource="deploy", priority=9)["http_status"] == 400
