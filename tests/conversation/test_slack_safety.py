"""People who leave, channels that outsiders read, stray servers, restarts, and the check of a live Slack."""

import asyncio
import json

import pytest
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from tests.conversation.helpers import on_sqlite_only, sent
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import ADMIN, GUEST, MEMBER, OUTSIDER, TEAM_CHANNEL, TEAMMATE


@pytest.mark.parametrize("told", [True, False], ids=["by an event", "at the next start"])
def test_a_deactivated_persons_tokens_and_schedules_end(connect, slack, tmp_path, told):
    (tmp_path / "sales.csv").write_text("region,revenue\nNorth,1\n")
    towline = connect(config={"sources": {"sales": {"path": "sales.csv"}}})
    theirs, other = towline.agent(owner=MEMBER), towline.agent("codex", owner=TEAMMATE)
    for user in (MEMBER, TEAMMATE):
        towline.person(user, name=user)("schedules.add", question="count from sales")
    if not told:
        slack.fail_events("lost")
    slack.change_person(MEMBER, deleted=True)
    if not told:
        towline.restart()
    eventually(lambda: theirs.post("inbox.list").status_code == 401)
    assert other("inbox.list")["items"] == []
    assert [each["creator"] for each in towline.admin("schedules.list")["schedules"]] == [TEAMMATE]


def test_a_shared_team_channel_is_warned_and_shown_no_spend(connected, slack):
    slack.share_channel(TEAM_CHANNEL)
    slack.find("This channel is shared with another organisation")
    assert connected.admin("slack.status")["team_channel_shared"]
    connected.admin("budgets.set", limit_usd="123")
    withheld = slack.find("is not shown")
    sent(connected)
    assert "$123" not in json.dumps(slack.messages())
    assert "$123" in words(slack.answer(slack.click(withheld, "Show me", MEMBER)))
    for user in (GUEST, OUTSIDER):
        assert "$123" not in words(slack.answer(slack.click(withheld, "Show me", user)))


@on_sqlite_only
def test_a_second_server_on_the_same_app_is_reported(connect, slack):
    first, second = connect(), connect()
    slack.find("Another server is connected to this Slack app")
    assert second.admin("slack.status")["other_connections"] == 1
    second.stop()
    eventually(lambda: first.admin("slack.status")["other_connections"] == 0)


@pytest.mark.parametrize("database", ["postgres"])
def test_a_replica_is_not_taken_for_a_stray_server(connect, slack):
    replicas = [connect(), connect()]
    slack.disconnect(warn=False)
    slack.connected(2)
    replicas[0].agent()("messages.post", text="Hello")
    slack.find("Hello")
    assert [each.admin("slack.status")["other_connections"] for each in replicas] == [0, 0]
    assert len(slack.messages()) == 1


@on_sqlite_only
def test_stopping_while_a_connection_closes_leaves_nothing_open(connected, slack, monkeypatch):
    closing = []
    disconnect = SocketModeClient.disconnect

    async def wait_for_slack(client):
        await disconnect(client)
        if not closing:
            closing.append(client)
            await asyncio.Event().wait()

    monkeypatch.setattr(SocketModeClient, "disconnect", wait_for_slack)
    slack.disconnect(warn=False)
    [client] = eventually(lambda: closing)
    connected.stop()
    assert client.aiohttp_client_session.closed


def acknowledge_and_stop(towline, slack, monkeypatch):
    monkeypatch.setattr("towline.bot.ui.handler.HOLD_SECONDS", 0.05)
    monkeypatch.setattr("towline.bot.ui.handler.FINISH_SECONDS", 0.05)
    slack.fail("users.info", "slow", seconds=60)
    command = slack.command("/towline pause fleet", ADMIN)
    assert command.ack is not None
    assert towline.admin("gate.check")["allowed"]
    towline.stop()
    return command


def test_an_acknowledged_command_survives_a_restart(connected, slack, monkeypatch):
    command = acknowledge_and_stop(connected, slack, monkeypatch)
    connected.start()
    slack.answer(command)
    eventually(lambda: not connected.admin("gate.check")["allowed"])


def test_a_command_that_is_found_late_is_not_run_and_its_author_is_told(connected, slack, monkeypatch):
    acknowledge_and_stop(connected, slack, monkeypatch)
    connected.clock.offset += 600 * 10**6
    connected.start()
    [notice] = eventually(lambda: slack.private(ADMIN))
    assert "/towline pause fleet" in words(notice)
    assert connected.admin("gate.check")["allowed"]


@on_sqlite_only
def test_the_answer_to_a_click_on_a_threads_root_is_shown_in_the_channel(connected, slack):
    connected.agent()("messages.post", text=f"replay {'a' * 64}")
    slack.reply(slack.find("replay"), "Hm")
    assert "thread_ts" not in slack.answer(slack.click(slack.find("replay"), "Verify"))


def statuses(towline, **arguments):
    return {each["check"]: each["status"] for each in towline.admin("slack.check", **arguments)["findings"]}


@on_sqlite_only
def test_the_live_check_tries_each_kind_of_message_and_leaves_none(connected, slack):
    found = statuses(connected, user=ADMIN)
    assert set(found.values()) == {"ok"}
    assert {"markdown", "table", "chart", "task card", "files", "events", "direct"} <= found.keys()
    assert slack.messages() == slack.messages(slack.direct(ADMIN)) == []
    assert slack.workspace.files == {}


@on_sqlite_only
def test_the_live_check_says_what_fails_and_what_falls_back(connect, slack):
    towline = connect(pacing={"timeout_seconds": 2})
    # A scan would find the post without its event.
    slack.fail("conversations.history", "server_error", times=float("inf"))
    slack.app.scopes -= {"files:read", "chat:write.customize"}
    slack.fail_events("lost")
    wrong = {check: status for check, status in statuses(towline).items() if status != "ok"}
    assert wrong == {
        "scopes": "fault",
        "files": "fault",
        "events": "fault",
        "name": "note",
        "private": "note",
    }
    assert slack.messages() == []
