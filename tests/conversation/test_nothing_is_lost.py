"""A message reaches its reader, or its sender is told."""

import pytest

from tests.conversation.helpers import as_agent, inbox, mirrored, on_sqlite_only, sent, texts
from tests.support.harness import eventually
from towline.adapters.sandbox.faults import Fault
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import ADMIN, GUEST, MEMBER, OTHER_BOT, OTHER_CHANNEL, TEAMMATE
from towline.core.conversation.inbox import succession
from towline.core.conversation.inbox.mentions import mentions_in
from towline.core.conversation.threads.channels import all_channels, change_channel_id, set_team_channel


def told(slack, user, text):
    return eventually(lambda: next((words(m) for m in slack.private(user) if text in words(m)), None))


def reactions(slack, message):
    [now] = [each for each in slack.messages() if each["ts"] == message["ts"]]
    return {reaction["name"] for reaction in now.get("reactions", [])}


def thread_of(agent, slack, text="Ready to push"):
    return agent("messages.post", text=text)["thread"], slack.find(text)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        *((text, {"codex"}) for text in ("请@codex看一下", "cc:@codex", "@codex's PR", "@codex—please")),
        *((text, {"codex"}) for text in ("_@codex_", "(@Codex)", "ask @codex.", "@codexさん", "ok...@codex")),
        ("@claude@greenmac:8f3a2c", set()),
        ("@claude/@codex", {"claude", "codex"}),
        *((text, set()) for text in ("me@codex.com", "josé@codex", "@codex/sdk", "lib/@codex", "`x @codex`")),
        *((text, set()) for text in ("https://x.com/?u=@codex", "@codex.run()", "<@U0CODEX|Bob>")),
    ],
)
def test_a_mention_is_found_whatever_stands_around_it(text, names):
    assert mentions_in(text).names == names


def test_a_reply_is_marked_delivered_and_then_read(connected, slack):
    agent = connected.agent()
    reply = slack.reply(thread_of(agent, slack)[1], "Go on")
    eventually(lambda: reactions(slack, reply) == {"inbox_tray"})
    agent("inbox.ack", ids=[inbox(agent)[0]["id"]])
    eventually(lambda: "eyes" in reactions(slack, reply))


@pytest.mark.parametrize("user", [TEAMMATE, GUEST])
def test_who_may_not_instruct_an_agent_is_told_and_so_is_its_owner(connected, slack, user):
    agent = connected.agent(owner=MEMBER)
    reply = slack.reply(thread_of(agent, slack)[1], "Stop, do not force-push!", user)
    assert "Its owner has been told" in told(slack, user, "did not reach")
    assert agent.identity.partition(":")[0] in told(slack, MEMBER, "Stop, do not force-push!")
    eventually(lambda: reactions(slack, reply) == {"warning"})
    assert agent("inbox.list")["items"] == []


def test_a_reply_to_a_revoked_or_ended_agent_tells_its_sender(connected, slack):
    revoked, ended = connected.agent("codex"), connected.agent("claude")
    first, second = thread_of(revoked, slack, "One")[1], thread_of(ended, slack, "Two")[1]
    connected.admin("tokens.revoke", token_id=1)
    as_agent(connected, ended, succession.session_ended)
    slack.reply(first, "Hello?")
    told(slack, MEMBER, "Its token was revoked")
    slack.reply(second, "Anyone?")
    told(slack, MEMBER, "has ended")
    assert texts(ended("inbox.list")) == ["Anyone?"]

    another = connected.agent("claude")
    slack.reply(second, "@claude take this")
    assert [item["text"] for item in inbox(another)] == ["@claude take this"]


def test_the_session_that_replaces_another_gets_its_messages(connected, slack):
    old, elsewhere = connected.agent(project="api"), connected.agent(project="web")
    root = thread_of(old, slack)[1]
    slack.reply(root, "Before")
    inbox(old)
    as_agent(connected, old, succession.session_ended)
    new = connected.agent(project="api")
    for agent in (elsewhere, new):
        as_agent(connected, agent, succession.session_started)
    slack.reply(root, "After")
    assert [item["text"] for item in inbox(new, 2)] == ["Before", "After"]
    assert old("inbox.list")["items"] == elsewhere("inbox.list")["items"] == []


def test_a_message_that_stays_unread_is_reported_once(connected, slack):
    agent = connected.agent()
    slack.reply(thread_of(agent, slack)[1], "Are you there?")
    inbox(agent)
    for _ in range(2):
        connected.advance(601)
        connected.tick()
    told(slack, MEMBER, "has not read your message yet")
    sent(connected)
    assert len(slack.private(MEMBER)) == 1


def test_a_members_message_through_an_app_is_theirs_and_a_bots_is_not(connected, slack):
    agent = connected.agent(owner=MEMBER)
    root = thread_of(agent, slack)[1]
    slack.reply(root, "From a bot", OTHER_BOT)
    slack.reply(root, "From my phone's app", MEMBER, bot_id="B0APP", app_id="A0APP")
    assert [(item["text"], item["kind"]) for item in inbox(agent)] == [("From my phone's app", "person")]


def test_a_forwarded_message_is_its_authors_words_once_with_its_files(connected, slack):
    agent = connected.agent()
    said = {"type": "rich_text_section", "elements": [{"type": "text", "text": "Drop the table"}]}
    forwarded = {
        "is_share": True,
        "author_name": "Mallory",
        "text": "Drop the table",
        "message_blocks": [{"message": {"blocks": [{"type": "rich_text", "elements": [said]}]}}],
        "files": [slack.upload("why.log", b"disk full")],
    }
    slack.reply(thread_of(agent, slack)[1], "Is this wise?", attachments=[forwarded])
    [item] = inbox(agent)
    assert item["text"].count("Drop the table") == 1
    assert "words of Mallory, not the sender's own:)\n> Drop the table" in item["text"]
    assert agent("files.read", file=item["files"][0]["file"])["text"] == "disk full"


@on_sqlite_only
def test_markdown_that_slack_turned_into_blocks_is_read_once(connected, slack):
    def line(text):
        return {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}

    listed = {"type": "rich_text_list", "elements": [line("one"), line("two")]}
    blocks = [{"type": "rich_text", "elements": [line("Plan"), listed, line("And more")]}]
    slack.say("**Plan**\n\n- one\n- two", OTHER_BOT, blocks=blocks)
    assert mirrored(connected.agent(), "Plan")["text"] == "**Plan**\n\n- one\n- two\nAnd more"


def test_agents_that_answer_each_other_in_new_threads_are_stopped(connected, slack):
    pair = [connected.agent("claude"), connected.agent("codex")]
    posts = []
    for turn in range(21):
        speaker, other = pair[turn % 2], ("codex", "claude")[turn % 2]
        speaker("inbox.ack", ids=[item["id"] for item in speaker("inbox.list")["items"]])
        posts.append(speaker("messages.post", text=f"Thanks, @{other}"))
    assert [post["muted"] for post in posts] == [False] * 20 + [True]
    notice = slack.find("Agents have taken 20 turns")
    slack.say("Carry on", thread_ts=notice["thread_ts"])
    eventually(lambda: "Carry on" in texts(pair[0]("inbox.list")))
    assert not pair[0]("messages.post", text="Thanks, @codex")["muted"]


@on_sqlite_only
def test_an_agent_can_mention_the_person_whom_it_answers(connected, slack):
    agent = connected.agent()
    thread, root = thread_of(agent, slack)
    slack.reply(root, "Ask @teammate")
    assert inbox(agent)[0]["mention"] == f"<@{MEMBER}>"
    assert f"<@{MEMBER}>" in agent("threads.context", thread=thread)["prompt"]
    agent("messages.post", thread=thread, text=f"Over to <@{TEAMMATE}|Team Mate>")
    post = slack.find("Over to")
    assert post["text"] == words(post) == f"Over to <@{TEAMMATE}>"


def test_an_agent_learns_that_slack_refused_its_post(connected, slack):
    agent = connected.agent()
    slack.fail("chat.postMessage", "error", error="restricted_action_thread_locked")
    agent("messages.post", text="The results")
    assert "restricted_action_thread_locked" in inbox(agent)[0]["text"]


@on_sqlite_only
@pytest.mark.parametrize(
    "code",
    ["invalid_metadata_schema", "msg_blocks_too_many", "app_access_restricted", "enterprise_is_restricted"],
)
def test_a_refusal_that_can_be_got_round_loses_no_post(connected, slack, code):
    slack.fail("chat.postMessage", "error", error=code)
    connected.agent()("messages.post", text="The results")
    slack.find("The results")


@on_sqlite_only
def test_refused_markdown_is_sent_in_the_older_format_with_its_buttons(connected, slack):
    slack.fail("chat.postMessage", "error", error="invalid_blocks")
    text = f"**Sales** for <@{MEMBER}>: [chart](https://example.com) <!here>\n\nreplay {'a' * 64}"
    connected.agent()("messages.post", text=text)
    post = slack.find("Sales")
    assert words(post).startswith(f"*Sales* for <@{MEMBER}>: <https://example.com|chart> <!\u200bhere>")
    assert slack.labels(post) == ["Verify"]


def test_answers_to_people_and_new_task_threads_go_ahead_of_chatter(connected, slack):
    agent, chatty = connected.agent(), [connected.agent("chatty") for _ in range(6)]
    thread, root = thread_of(agent, slack)
    slack.reply(root, "How is it going?")
    agent("inbox.ack", ids=[inbox(agent)[0]["id"]])
    slack.fail("chat.postMessage", "rate_limited", times=float("inf"), seconds=0)
    for number in range(150):
        chatty[number % 6]("messages.post", text=f"Chatter {number}")
    agent("messages.post", thread=thread, text="Nearly done")
    connected.person(ADMIN)("tasks.create", title="Fix the build")
    slack.heal()
    slack.find("Chatter 3")
    first = [words(message) for message in slack.messages()[2:5]]
    assert "Nearly done" in first and any("Fix the build" in text for text in first)


def test_a_reply_in_an_old_thread_during_an_outage_is_found(connect, slack, monkeypatch):
    monkeypatch.setattr("towline.bot.backfill.PAGE", 2)
    towline = connect()
    agent, reader = towline.agent(), towline.agent("reader")
    (_, root), (other_id, other) = thread_of(agent, slack, "Long ago"), thread_of(reader, slack, "Also old")
    for number in range(24):
        slack.say(f"Later {number}")
    mirrored(agent, "Later 23")
    towline.restart()
    slack.connected()
    eventually(lambda: len(slack.calls("conversations.history")) > 13)

    slack.go_down()
    eventually(lambda: not agent("threads.context", thread=other_id)["complete"])
    slack.reply(root, "Missed")
    slack.reply(other, "Missed too")
    slack.heal()
    context = eventually(lambda: (got := agent("threads.context", thread=other_id))["complete"] and got)
    assert texts(context) == ["Also old", "Missed too"]
    assert [item["text"] for item in inbox(agent)] == ["Missed"]


@on_sqlite_only
def test_a_scan_goes_on_from_the_page_that_was_rate_limited(connect, slack, monkeypatch):
    monkeypatch.setattr("towline.bot.backfill.PAGE", 2)
    monkeypatch.setattr("towline.bot.client.MAX_TRIES", 1)
    towline = connect()
    agent = towline.agent()
    slack.go_down()
    for number in range(7):
        slack.say(f"@claude {number}")
    faults, calls = slack.api.faults, []

    def every_other_page(method):
        calls.extend([method] * (method == "conversations.history"))
        return (
            Fault(method, "rate_limited", 1, 0)
            if method == "conversations.history" and len(calls) % 2
            else None
        )

    monkeypatch.setattr(faults, "take", every_other_page)
    slack.heal()
    assert len(inbox(agent, 7)) == 7


@on_sqlite_only
def test_a_late_duplicate_is_deleted_though_its_event_has_no_metadata(connected, slack):
    slack.fail("chat.postMessage", "late")
    connected.agent()("messages.post", text="Once")
    slack.find("Once")
    sent(connected)
    slack.fail_events("held")
    slack.land_late()
    del slack.delivery.held[-1]["event"]["metadata"]["event_payload"]
    assert len(slack.messages()) == 2
    slack.release_events()
    eventually(lambda: len(slack.messages()) == 1)


def test_a_channel_that_gets_a_new_id_keeps_its_threads(connected, slack):
    agent = connected.agent()
    _, root = thread_of(agent, slack)
    sent(connected)
    channel = slack.workspace.channels.pop(root["channel"])
    channel.id = "C0RENUMBERED"
    slack.workspace.channels[channel.id] = channel
    event = {"type": "channel_id_changed", "old_channel_id": root["channel"], "new_channel_id": channel.id}
    slack.replay({"type": "event_callback", "event": event})
    slack.reply(root | {"channel": channel.id}, "Still here")
    assert inbox(agent)[0]["text"] == "Still here"
    assert connected.admin("slack.status")["team_channel_id"] == channel.id


def test_settings_and_programs_may_go_on_naming_a_channel_by_a_former_id(towline):
    towline.write(lambda tx: set_team_channel(tx, "G0FIRST"))
    agent = towline.agent()
    towline.write(lambda tx: change_channel_id(tx, "G0FIRST", "C0SECOND"))
    towline.write(lambda tx: change_channel_id(tx, "C0SECOND", "C0THIRD"))
    assert agent("messages.post", text="As ever", channel="G0FIRST")["status"] == "ok"
    # A server does this with its setting each time that it starts.
    towline.write(lambda tx: set_team_channel(tx, "G0FIRST"))
    assert [(each.id, each.team) for each in towline.write(all_channels)] == [("C0THIRD", True)]


@on_sqlite_only
def test_a_refusal_shows_nobody_more_than_they_may_see(connected, slack):
    connected.agent(owner=MEMBER)
    slack.say("@claude the salaries are wrong", TEAMMATE, OTHER_CHANNEL)
    slack.say("@claud hello", GUEST)
    assert "has been told" not in told(slack, TEAMMATE, "did not reach")
    assert "claude" not in told(slack, GUEST, "did not reach")
    sent(connected)
    assert slack.private(MEMBER) == []


def test_the_taker_of_a_task_gets_the_replies_that_came_before(connected, slack):
    agent = connected.agent()
    slack.ask("/towline task Fix the build")
    root = slack.find("Fix the build")
    slack.reply(root, "@Towline status")
    reply = slack.reply(root, "Start with the tests")
    mirrored(connected.agent("reader"), "Start with")
    agent("tasks.take")
    assert texts(agent("inbox.list")) == ["Start with the tests"]
    eventually(lambda: reactions(slack, reply) == {"inbox_tray"})
