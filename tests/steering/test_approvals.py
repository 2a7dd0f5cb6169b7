import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.slack_ui.support import HOSTILE, ask, dialog, home, press, public, submit
from tests.steering.support import direct, event, info, on_sqlite, refusal, taken_task
from tests.support.harness import Api, eventually
from towline.adapters.sandbox.messages import pings
from towline.adapters.sandbox.workspace import ADMIN, GUEST, MEMBER
from towline.core.approvals.notices import OPERATORS_KEY
from towline.core.base.caller import Role
from towline.core.conversation import slack_cache

COMMAND = {"key": "one", "tool": "Bash", "text": "make deploy"}


@pytest.fixture
def agent(towline):
    return towline.agent(owner=MEMBER)


@pytest.fixture
def owner(towline):
    return towline.person(MEMBER)


def test_a_waiting_request_gets_its_owners_answer_across_a_restart(towline, agent, owner):
    event(agent, "prompt")
    approval_id = agent("approvals.relay", **COMMAND)["approval_id"]
    assert info(towline, agent)["state"] == "blocked"
    towline.restart()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(agent, "approvals.relay", wait_seconds=30, **COMMAND)
        [listed] = owner("approvals.list")["approvals"]
        assert (listed["identity"], listed["kind"], listed["text"]) == (
            agent.identity,
            "permission",
            "make deploy",
        )
        owner("approvals.answer", approval_id=approval_id, allow=True)
        assert waiting.result(8)["state"] == "allowed"
    assert info(towline, agent)["state"] == "working"
    audit = towline.admin("audit.list", kinds=["approval."])["events"]
    assert (audit[0]["kind"], audit[0]["actor"]) == ("approval.allowed", f"slack:{MEMBER}")
    assert "deploy" not in json.dumps(audit)


def test_of_many_answers_at_once_exactly_one_counts(towline):
    agent = towline.agent()
    approval_id = agent("approvals.relay", **COMMAND)["approval_id"]
    bodies = [{"approval_id": approval_id, "allow": number % 2 == 0} for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda body: towline.admin.post("approvals.answer", body), bodies))
    [winner] = [each.json() for each in answers if each.status_code == 200]
    assert agent("approvals.relay", **COMMAND) == winner


def test_an_answer_is_for_exactly_one_request(agent, owner):
    owner("approvals.answer", approval_id=agent("approvals.relay", **COMMAND)["approval_id"], allow=True)
    assert agent.fails("approvals.relay", **COMMAND | {"text": "make destroy"})["code"] == "key_reused"
    assert agent("approvals.relay", **COMMAND | {"key": "two"})["state"] == "open"


def test_only_the_owner_allows_and_an_operator_may_only_deny(towline, agent):
    which = {"approval_id": agent("approvals.relay", **COMMAND)["approval_id"]}
    operator = towline.person(ADMIN, Role.OPERATOR)
    for person in (operator, towline.person("U0OTHER")):
        assert person("approvals.list")["approvals"] == person("overview.get")["approvals"] == []
        assert refusal(person, "approvals.answer", allow=True, **which) == "forbidden"
    assert refusal(towline.person("U0OTHER"), "approvals.answer", allow=False, **which) == "forbidden"
    assert refusal(towline.person(GUEST, Role.GUEST), "approvals.answer", allow=False, **which) == "forbidden"
    for token in (towline.admin, agent, Api(towline, agent.token)):
        assert token.fails("approvals.answer", allow=True, **which)["http_status"] == 403
    assert agent("overview.get")["approvals"] == []
    assert operator("approvals.answer", allow=False, **which)["state"] == "denied"


def test_an_operator_cannot_allow_with_a_token_made_in_the_owners_name(towline, agent):
    which = {"approval_id": agent("approvals.relay", **COMMAND)["approval_id"]}
    in_their_name = Api(towline, towline.token("made", role="operator", owner=MEMBER))
    assert in_their_name("approvals.list")["approvals"] == []
    assert in_their_name.fails("approvals.answer", allow=True, **which)["http_status"] == 403


def test_a_stop_overtakes_a_yes_that_was_not_yet_fetched(agent, owner):
    event(agent, "prompt")
    owner("approvals.answer", approval_id=agent("approvals.relay", **COMMAND)["approval_id"], allow=True)
    owner("agents.stop", agent=agent.identity)
    assert agent("approvals.relay", **COMMAND)["state"] == "withdrawn"


def test_an_agent_with_an_operators_token_cannot_answer_itself(towline):
    agent = towline.agent("ops", role="operator")
    which = {"approval_id": agent("approvals.relay", **COMMAND)["approval_id"]}
    assert Api(towline, agent.token).fails("approvals.answer", allow=True, **which)["http_status"] == 403


@pytest.mark.parametrize(
    "asked",
    [
        {"text": "x" * 8_001},
        {"whole": False},
        {"text": "curl http://a:b;reboot;@example.com"},
        {"text": f"ls # secret_access_key\n{'/' * 40}sbin/reboot"},
        {"text": "curl http://a:b$OTHER@example.com"},
    ],
    ids=["long", "cut", "a command hidden as a password", "a path hidden as a key", "a hidden variable"],
)
def test_what_cannot_be_shown_whole_can_only_be_denied(agent, owner, asked):
    which = {"approval_id": agent("approvals.relay", **COMMAND | asked)["approval_id"]}
    assert refusal(owner, "approvals.answer", allow=True, **which) == "not_shown_whole"
    assert refusal(owner, "approvals.answer", answer="yes", **which) == "invalid_request"
    assert owner("approvals.answer", allow=False, **which)["state"] == "denied"


def test_secrets_are_hidden_and_unseen_characters_are_shown(agent, owner):
    agent("approvals.relay", key="one", text=f"KEY=sk-ant-{'a' * 40} ls \u202e\r")
    assert owner("approvals.list")["approvals"][0]["text"] == r"KEY=[secret hidden] ls \u202e\r"


@pytest.mark.parametrize(
    ("moment", "state"),
    [
        ({"moment": "after_tool", "tool_call": "this"}, "at_keyboard"),
        ({"moment": "after_tool", "tool_call": "another"}, "open"),
        ({"moment": "after_tool", "after_all_tools": True}, "at_keyboard"),
        ({"moment": "after_tool", "after_all_tools": True, "subagent": "helper"}, "open"),
        ({"moment": "stop", "subagent": "helper"}, "open"),
        ({"moment": "prompt"}, "at_keyboard"),
        ({"moment": "end"}, "withdrawn"),
    ],
)
def test_what_the_agent_does_next_shows_that_the_keyboard_answered(agent, moment, state):
    approval_id = agent("approvals.relay", tool_call="this", **COMMAND)["approval_id"]
    event(agent, **moment)
    assert agent("approvals.get", approval_id=approval_id)["state"] == state


def test_an_agent_that_waits_for_a_person_stays_blocked_while_its_subagent_works(towline, agent):
    event(agent, "prompt")
    agent("approvals.relay", tool_call="this", **COMMAND)
    event(agent, "after_tool", subagent="helper")
    assert info(towline, agent)["state"] == "blocked"
    event(agent, "after_tool", tool_call="this")
    assert info(towline, agent)["state"] == "working"


def test_a_stop_withdraws_an_approval_and_one_that_nobody_waits_for_lapses(towline, agent, owner):
    first = agent("approvals.relay", **COMMAND)["approval_id"]
    towline.advance(700)
    towline.tick()
    assert refusal(owner, "approvals.answer", approval_id=first, allow=True) == "already_answered"
    assert agent("approvals.relay", **COMMAND)["approval_id"] != first
    owner("agents.stop", agent=agent.identity)
    assert agent("approvals.relay", **COMMAND)["state"] == "withdrawn"


def test_a_question_holds_its_task_and_its_answer_wakes_the_agent(towline, agent, owner):
    task_id = taken_task(owner, agent)
    question = {"text": "Which region?", "options": ["North", "South"], "task_id": task_id}
    asked = agent("approvals.ask", **question)
    assert agent("approvals.ask", wait_seconds=0.05, **question) == asked
    assert agent("tasks.get", task_id=task_id)["state"] == "needs_input"
    assert towline.agent().fails("approvals.ask", **question)["code"] == "not_your_task"
    owner("approvals.answer", approval_id=asked["approval_id"], answer="West, in fact")
    assert agent("tasks.get", task_id=task_id)["state"] == "taken"
    assert event(agent, "idle", waker=1)["decision"] == "wake"
    shown = event(agent, "prompt")
    assert "West, in fact" in shown["context"]
    event(agent, "tool", cursor=shown["cursor"])
    assert agent("approvals.ask", **question)["state"] == "open"


def test_a_question_that_waits_gets_its_answer_once(agent, owner):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(agent, "approvals.ask", text="Which region?", wait_seconds=30)
        [listed] = eventually(lambda: owner("approvals.list")["approvals"])
        owner("approvals.answer", approval_id=listed["approval_id"], answer="North")
        assert waiting.result(8)["answer"] == "North"
    assert agent("inbox.list")["items"] == []


@pytest.mark.parametrize(("allow", "state"), [(True, "halted"), (False, "stopped")])
def test_a_task_at_its_limit_asks_its_maker(towline, owner, allow, state):
    agent = towline.agent()
    task_id = taken_task(owner, agent, estimate_usd="1", max_usd="2")
    assert event(agent, "after_tool", usage=[{"id": "a", "usd": "3"}])["stopped"]
    [listed] = owner("approvals.list")["approvals"]
    owner("approvals.answer", approval_id=listed["approval_id"], allow=allow)
    assert owner("tasks.get", task_id=task_id)["state"] == state


def test_an_approval_is_withdrawn_when_its_task_moves_on(towline, owner):
    agent = towline.agent()
    task_id = taken_task(owner, agent, estimate_usd="1", max_usd="2")
    event(agent, "after_tool", usage=[{"id": "a", "usd": "3"}])
    owner("tasks.cancel", task_id=task_id)
    towline.tick()
    assert owner("approvals.list")["approvals"] == []


@on_sqlite
def test_slack_asks_the_owner_privately_after_a_delay_and_forgets_the_text(slack, in_slack):
    agent = in_slack.agent(owner=MEMBER)
    in_slack.clock.freeze()
    agent("approvals.relay", key="quick", text="make lint", at_keyboard=True)
    agent("approvals.withdraw", key="quick", at_keyboard=True)
    request = {"key": "slow", "tool": "Bash", "text": f"make deploy {HOSTILE}", "at_keyboard": True}
    agent("approvals.relay", **request)
    in_slack.advance(7)
    in_slack.tick()
    message = direct(slack, "make deploy", MEMBER)
    assert slack.private(MEMBER) == [message]
    assert not pings(message) and "deploy" not in message["text"] + public(slack)
    assert "You allowed it" in press(slack, message, "Allow", MEMBER)
    assert agent("approvals.relay", **request)["state"] == "allowed"
    assert slack.labels(direct(slack, "Member allowed it", MEMBER)) == []
    in_slack.advance(301)
    in_slack.tick()
    eventually(lambda: "deploy" not in json.dumps(slack.private(MEMBER)))

    def every_row(tx):
        # The search index cannot be scanned, but the ordinary tables that hold its data can.
        run = tx._batch.cursor.connection.execute
        tables = run("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%'").fetchall()
        return str([run(f'SELECT * FROM "{name}"').fetchall() for (name,) in tables])

    stored = in_slack.read(every_row)
    assert MEMBER in stored and "make deploy" not in stored


@on_sqlite
def test_slack_takes_a_reason_an_option_and_a_typed_reply(slack, in_slack):
    agent = in_slack.agent(owner=MEMBER)
    agent("approvals.relay", **COMMAND)
    slack.open_home(MEMBER)
    assert "Allow" in slack.labels(home(slack, "Needs you (1)", MEMBER))
    assert "make deploy" in ask(slack, "approvals", MEMBER)
    assert "make deploy" not in ask(slack, "approvals") + ask(slack, "status")
    dialog(slack, direct(slack, "make deploy", MEMBER), "Deny with a reason", MEMBER)
    submit(slack, {"text": "Not on a Friday"}, MEMBER)
    outcome = agent("approvals.relay", **COMMAND)
    assert (outcome["state"], outcome["answer"]) == ("denied", "Not on a Friday")

    chosen = agent("approvals.ask", text="Which region?", options=["North", "South"])["approval_id"]
    press(slack, direct(slack, "Which region?", MEMBER), "South", MEMBER)
    typed = agent("approvals.ask", text="Which name?")["approval_id"]
    dialog(slack, direct(slack, "Which name?", MEMBER), "Reply", MEMBER)
    submit(slack, {"text": "orders_v2"}, MEMBER)
    assert [agent("approvals.get", approval_id=each)["answer"] for each in (chosen, typed)] == [
        "South",
        "orders_v2",
    ]


@on_sqlite
def test_a_question_of_an_agent_with_no_owner_goes_to_its_tasks_thread(slack, in_slack):
    agent = in_slack.agent()
    taken_task(in_slack.person(MEMBER), agent)
    agent("approvals.ask", text="Which region?", options=["North"])
    message = slack.find("Which region?")
    assert message["thread_ts"]
    assert "You answered it" in press(slack, message, "North", MEMBER)
    agent("approvals.relay", **COMMAND)
    assert "No permission" in ask(slack, "approvals", MEMBER)
    assert "make deploy" in ask(slack, "approvals", ADMIN) and "make deploy" not in public(slack)


@on_sqlite
def test_the_operators_are_asked_privately_for_an_agent_with_no_owner(slack, in_slack):
    eventually(lambda: in_slack.read(lambda tx: slack_cache.recall(tx, OPERATORS_KEY)))
    agent = in_slack.agent()
    agent("approvals.relay", **COMMAND)
    assert "You denied it" in press(slack, direct(slack, "make deploy", ADMIN), "Deny")
    assert slack.private(MEMBER) == [] and "permission" not in public(slack)


@on_sqlite
def test_the_terminal_lists_and_answers(towline):
    agent = towline.agent()
    approval_id = agent("approvals.relay", **COMMAND)["approval_id"]
    assert "make deploy" in towline.cli("approval", "list").stdout
    assert towline.cli("approval", "deny", approval_id, "not", "now").returncode == 0
    assert agent("approvals.relay", **COMMAND)["answer"] == "not now"
