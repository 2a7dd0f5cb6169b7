import json
import random
import re
import shlex

import pytest

from tests.slack_ui.support import QUICK, ask, everywhere, mention, press, public, settled, shown
from tests.support.harness import Api, eventually
from tests.support.outside import shared_data
from towline.adapters.sandbox.messages import pings, words
from towline.adapters.sandbox.workspace import (
    ADMIN,
    BOT,
    GUEST,
    MEMBER,
    OTHER_BOT,
    OUTSIDER,
    TEAM_CHANNEL,
    UNJOINED_CHANNEL,
)
from towline.bot.ui import handler
from towline.bot.ui.commands import routes

PUBLISHED = "status agents leases lease release tasks task tell budget bypass spend sources query explain"


def test_the_command_alone_shows_every_subcommand_privately(slack, towline):
    answer = slack.answer(slack.command("/towline", MEMBER))
    assert answer["recipient"] == MEMBER
    for name in [*PUBLISHED.split(), "replay", "stats", "connect", "dashboard"]:
        assert f"`/towline {name}" in words(answer)
    assert "for agent NAME" in ask(slack, "help budget")
    assert ask(slack, "task —help") == ask(slack, "help task")


@pytest.mark.parametrize(
    ("typo", "meant"), [("budgte set 5", "budget"), ("Statsu", "status"), ("leasse x", "lease")]
)
def test_a_typo_gets_the_nearest_subcommand_and_does_nothing(slack, towline, typo, meant):
    assert f"`/towline {meant}`" in ask(slack, typo).partition("Did you mean")[2]
    assert towline.events() == []


@everywhere
def test_a_command_works_by_either_transport_and_where_the_bot_is_not_a_member(slack, serve, transport):
    towline = slack.serve(serve, transport, config=QUICK)
    assert "$1,000.00" in ask(slack, "BUDGET\xa0set $1,000", ADMIN, UNJOINED_CHANNEL)
    assert towline.admin("budgets.status")["limit_usd"] == "1000.00"
    slack.find("set the budget")


def test_a_quick_command_is_done_before_it_is_acknowledged_and_a_slow_one_after(slack, towline, monkeypatch):
    monkeypatch.setattr(handler, "HOLD_SECONDS", 15)
    assert slack.command("/towline status").answers
    monkeypatch.setattr(handler, "HOLD_SECONDS", 0.01)
    slack.fail("users.info", "slow", seconds=600)
    command = slack.command("/towline status")
    assert (command.ack, command.answers) == ({}, [])
    monkeypatch.setattr(handler, "FINISH_SECONDS", 0)


def test_a_mention_cut_short_by_a_stop_is_finished_once_by_slacks_repeat(slack, serve, monkeypatch):
    monkeypatch.setattr(handler, "HOLD_SECONDS", 0.01)
    monkeypatch.setattr(handler, "FINISH_SECONDS", 0)
    towline = slack.serve(serve, "http", config=QUICK)
    claude = towline.agent()
    event = {"type": "app_mention", "user": MEMBER, "channel": TEAM_CHANNEL, "ts": "1700000000.000100"}
    payload = {"type": "event_callback", "event": event | {"text": f"<@{BOT}> tell claude go"}}
    methods = ["users.info", "chat.postEphemeral"]
    # Both are set beforehand, since a server that restarts goes on with the mention by itself.
    for method in methods:
        slack.fail(method, "slow", seconds=600)
    for number, method in enumerate(methods):
        slack.replay(payload | {"event_id": f"Ev{number}"})
        eventually(lambda method=method: slack.calls(method))
        towline.restart()
    slack.replay(payload | {"event_id": "Ev2"})
    # The private confirmation may come more than once after a restart. The message itself may not.
    eventually(lambda: len(slack.ephemerals(MEMBER)) >= 2)
    assert [item["text"] for item in claude("inbox.list")["items"]] == ["go"]


def test_when_slack_cannot_say_who_asked_nothing_is_done(slack, towline):
    slack.fail("users.info", "server_error", times=float("inf"))
    slack.add_person("U0NEWADMIN", "New admin", is_admin=True)
    assert "Try again" in ask(slack, "budget set 5", "U0NEWADMIN")
    assert towline.admin("budgets.status")["limit_usd"] is None


@pytest.mark.parametrize("user", [GUEST, OUTSIDER])
def test_guests_and_outsiders_run_nothing(slack, towline, user):
    for line in ("", "status", "task do it", "lease deploy", "connect", "dashboard", "sources"):
        assert "full members" in ask(slack, line, user)
    assert "full members" in words(mention(slack, "task do it", user))
    slack.open_home(user)
    assert "full members" in words(eventually(lambda: slack.home(user)))
    assert towline.events("task", "lease", "token") == []


def test_only_operators_steer_and_rights_are_read_at_each_command(slack, serve):
    towline = slack.serve(serve, config=QUICK, operators="U0TEAMMATE")
    towline.agent()("leases.acquire", resource="deploy")
    before = towline.events()
    for line in (
        "budget set 5",
        "budget remove",
        "bypass 30m now",
        "bypass end",
        "break deploy",
        "pause fleet",
        "resume",
        "priority claude 5",
        "reprice m",
        "ledger check",
    ):
        assert "Only operators" in ask(slack, line, MEMBER)
    assert towline.events() == before
    assert "$5.00" in ask(slack, "budget set 5", "U0TEAMMATE")
    assert "$6.00" in ask(slack, "budget set 6")
    slack.change_person(ADMIN, is_admin=False, is_owner=False)
    assert "Only operators" in ask(slack, "budget set 7")


def test_a_mention_in_a_thread_is_answered_there_privately_and_fills_no_inbox(slack, towline):
    agent = towline.agent()
    agent("messages.post", text="The tests pass")
    root = slack.find("The tests pass")
    answer = mention(slack, "`/towline agents`", MEMBER, root)
    assert agent.identity in words(answer)
    assert answer["thread_ts"] == root["ts"]
    slack.reply(root, "thanks")
    assert [item["text"] for item in eventually(lambda: agent("inbox.list")["items"])] == ["thanks"]


def test_a_mention_in_passing_or_by_a_bot_is_no_command(slack, towline):
    slack.say(f"ask <@{BOT}> task one", MEMBER)
    slack.say(f"<@{BOT}> task two", OTHER_BOT)
    mention(slack, "task three", MEMBER)
    assert [task["title"] for task in towline.admin("tasks.list")["tasks"]] == ["three"]


@everywhere
def test_a_repeated_event_acts_once_even_after_a_restart(slack, serve):
    towline = slack.serve(serve, "http", config=QUICK)
    event = {"type": "app_mention", "user": MEMBER, "channel": TEAM_CHANNEL, "ts": "1700000000.000100"}
    payload = {
        "type": "event_callback",
        "team_id": "T0SANDBOX",
        "event": event | {"text": f"<@{BOT}> connect"},
    }
    slack.replay(payload | {"event_id": "Ev1"})
    slack.replay(payload | {"event_id": "Ev1"})
    eventually(lambda: slack.ephemerals(MEMBER))
    towline.restart()
    slack.replay(payload | {"event_id": "Ev2"})
    assert "1 token" in ask(slack, "tokens", MEMBER)
    assert len(slack.ephemerals(MEMBER)) == 2


def test_a_repeated_command_acts_once(slack, towline):
    agent = towline.agent()
    first = slack.command("/towline help")
    payload = {"command": "/towline", "text": "tell claude go", "user_id": MEMBER, "channel_id": TEAM_CHANNEL}
    payload |= {
        "team_id": "T0SANDBOX",
        "trigger_id": "1.2.3",
        "response_url": f"{slack.url}/respond/{first.id}",
    }
    for _ in range(2):
        slack._call(slack.delivery.send, "slash_commands", payload)
    eventually(lambda: len(first.answers) == 2)
    ask(slack, "status")
    assert len(agent("inbox.list")["items"]) == 1


def test_connect_gives_a_working_token_to_its_owner_alone(slack, towline):
    for answer in (shown(slack, "connect codex", MEMBER), mention(slack, "connect codex", MEMBER)):
        assert answer["recipient"] == MEMBER
        install, *_, connect = re.search("(?s)```(.*)```", words(answer))[1].splitlines()
        assert install.startswith("uv tool install") and f"{towline.url}/client/towline_client-" in install
        *line, token = shlex.split(connect)
        assert line == ["towline", "connect", "codex", "--url", towline.url, "--token"]
        agent = Api(towline, token)
        agent("agents.register", host="laptop", session="1")
    assert {token["owner"] for token in towline.admin("tokens.list")["tokens"]} == {MEMBER}
    settled(slack, towline)
    assert "tow_" not in public(slack)
    assert "revoked" in press(slack, shown(slack, "tokens", MEMBER), "Revoke", MEMBER, nth=1)
    assert agent.fails("agents.list")["http_status"] == 401


def test_the_dashboard_link_is_private(slack, towline):
    answer = mention(slack, "dashboard", MEMBER)
    assert f"<{towline.url}/dashboard/#code=" in words(answer)
    assert "#code=" not in public(slack)


def test_a_button_from_another_version_says_so(slack, towline):
    message = shown(slack, "budget")
    for change in ({"action_id": "gone"}, {"value": '{"other":1}'}, {"value": "junk"}):
        old = message | {
            "blocks": [message["blocks"][0] | {"accessory": message["blocks"][0]["accessory"] | change}]
        }
        assert "no longer in use" in press(slack, old, "Set a budget")


def test_whatever_is_typed_gets_a_clear_answer_and_pings_nobody(slack, towline):
    towline.agent()
    usages = [usage for command in routes.commands.values() for usage in command.usages]
    vocabulary = sorted({word for usage in usages for word in re.findall(r"[\w$#:.-]+", usage)})
    odd = [
        "<!channel>",
        "@here",
        "<@U0MEMBER>",
        "<@UNOBODY>",
        "<#C0OTHER|x>",
        "“a b”",
        '"',
        "`",
        "\x00",
        "\xa0",
        "٣",
        "²",
    ]
    odd += [
        "—for",
        "-1",
        "0m",
        "0",
        "9" * 30,
        "999999999d",
        "x" * 2500,
        "..",
        "**",
        "claude",
        "&lt;",
        "\n",
        "agent:",
    ]
    chance = random.Random(7)
    for _ in range(250):
        typed = re.findall(r"[\w$#:.-]+", chance.choice(usages))
        for _ in range(chance.randrange(4)):
            at = chance.randrange(1, len(typed) + 1)
            typed[at : at + chance.randrange(2)] = [chance.choice(chance.choice([vocabulary, odd]))]
        if not any("wait" in word for word in typed):
            answer = shown(slack, " ".join(typed))
            assert "inside the server" not in words(answer), typed
            assert not pings(answer), typed
    assert not any(map(pings, slack.messages()))


def test_an_answer_that_slack_will_not_whisper_comes_as_a_direct_message(slack, towline):
    slack.fail("chat.postEphemeral", "error", times=2, error="user_not_in_channel")
    slack.say(f"<@{BOT}> connect", MEMBER)
    slack.find("--token tow_", slack.direct(MEMBER))
    assert "tow_" not in public(slack)


def test_a_command_and_a_click_recorded_from_slack_are_answered(slack, towline):
    folder = shared_data("slack/vercel-chat")
    command = json.loads((folder / "slash-commands-slack.json").read_text())["slashCommand"]
    click = json.loads((folder / "modals-slack.json").read_text())["action"]
    slack.add_person(command["user_id"], "Recorded")
    del click["container"]["thread_ts"]
    for kind, payload, expected in (
        ("slash_commands", command, "/towline status"),
        ("interactive", click, "no longer in use"),
    ):
        ours = slack.command("/towline pauses")
        slack.answer(ours)
        slack._call(slack.delivery.send, kind, payload | {"response_url": f"{slack.url}/respond/{ours.id}"})
        assert expected in words(eventually(lambda ours=ours: ours.answers[1:])[0])
