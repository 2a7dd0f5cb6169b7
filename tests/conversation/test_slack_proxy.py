import pytest
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from tests.conversation.helpers import inbox, on_sqlite_only, sent, texts
from towline.adapters.sandbox.messages import pings
from towline.adapters.sandbox.workspace import OTHER_CHANNEL, TEAM_CHANNEL


def client_of(towline, token):
    return WebClient(token, f"{towline.url}/slack/api/")


def refusal(call, **arguments):
    with pytest.raises(SlackApiError) as raised:
        call(**arguments)
    return raised.value.response["error"]


def test_an_unmodified_bot_posts_updates_reacts_and_reads(slack, connected):
    claude, bot = connected.agent(), client_of(connected, connected.token("deploys"))
    identity = bot.auth_test()["user"]
    ts = bot.chat_postMessage(channel=TEAM_CHANNEL, text="*starting*", username="someone else")["ts"]
    post = slack.find("starting")
    assert (post["ts"], post["text"], post["username"]) == (ts, "*starting*", identity)
    assert identity.startswith("deploys@slack-api:")
    slack.reply(post, "a reply that the bot has not read")
    reply = bot.chat_postMessage(channel=TEAM_CHANNEL, thread_ts=ts, text="@claude verify it")
    assert reply["message"]["thread_ts"] == slack.find("verify it")["thread_ts"] == ts
    assert inbox(claude)[0]["speaker"] == identity
    bot.chat_update(channel=TEAM_CHANNEL, ts=ts, text="finished")
    bot.reactions_add(channel=TEAM_CHANNEL, timestamp=ts, name="tada")
    [root] = bot.conversations_history(channel=TEAM_CHANNEL)["messages"]
    assert (root["text"], root["reactions"][0]["name"]) == ("finished", "tada")
    assert len(bot.conversations_replies(channel=TEAM_CHANNEL, ts=ts)["messages"]) == 3
    assert texts(claude("threads.context", thread=ts))[0] == "finished"


def test_the_rest_is_refused_in_slacks_shape(slack, connected):
    bot, other = (client_of(connected, connected.token("deploys")) for _ in range(2))
    here = {"channel": TEAM_CHANNEL}
    ts = bot.chat_postMessage(**here, text="mine")["ts"]
    assert refusal(other.chat_update, **here, ts=ts, text="theirs") == "cant_update_message"
    assert refusal(bot.chat_delete, **here, ts=ts) == refusal(bot.users_list) == "unknown_method"
    for channel in (OTHER_CHANNEL, "D0MEMBER", "U0MEMBER"):
        assert refusal(bot.chat_postMessage, channel=channel, text="x") == "channel_not_found"
        assert refusal(bot.conversations_history, channel=channel) == "channel_not_found"
    assert refusal(client_of(connected, "xoxb-wrong").auth_test) == "invalid_auth"
    assert refusal(bot.chat_postMessage, **here, text="x", blocks=[{"type": "nonsense"}]) == "invalid_blocks"
    assert refusal(bot.chat_postMessage, **here, text="x", thread_ts="1.000001") == "thread_not_found"
    assert refusal(bot.api_call, api_method="chat.postMessage", json=here) == "no_text"
    slack.refusals.clear()
    assert (
        [message["text"] for message in slack.messages()]
        == texts(connected.admin("threads.context"))
        == ["mine"]
    )


@on_sqlite_only
def test_its_blocks_ping_nobody_and_cannot_pose_as_our_buttons(slack, connected):
    broadcast = {"type": "rich_text_section", "elements": [{"type": "broadcast", "range": "here"}]}
    button = {"type": "button", "text": {"type": "plain_text", "text": "OK"}, "action_id": "bypass.edit"}
    blocks = [
        {"type": "section", "text": {"type": "mrkdwn", "text": "@here <!channel>"}},
        {"type": "rich_text", "elements": [broadcast]},
        {"type": "actions", "elements": [button]},
    ]
    client_of(connected, connected.token("ci")).chat_postMessage(
        channel=TEAM_CHANNEL, text="<!everyone>", blocks=blocks
    )
    [post] = slack.messages()
    assert pings(post) == []
    assert slack.blocks(post, "button")[0]["action_id"] == "foreign:bypass.edit"


@on_sqlite_only
def test_a_post_that_could_not_be_sent_in_time_is_withdrawn(slack, connect):
    towline = connect(pacing={"timeout_seconds": 1, "post_interval_seconds": 60})
    towline.agent()("messages.post", text="takes this minute's turn")
    sent(towline)
    bot = client_of(towline, towline.token("ci"))
    assert refusal(bot.chat_postMessage, channel=TEAM_CHANNEL, text="late") == "ratelimited"
    assert towline.admin("slack.status")["outbox_depth"] == 0


@on_sqlite_only
def test_a_multipart_form_is_refused_by_name(slack, connected):
    fields = {"token": connected.token("ci"), "channel": TEAM_CHANNEL, "text": "done"}
    parts = {name: (None, value) for name, value in fields.items()}
    answer = connected.http.post(f"{connected.url}/slack/api/chat.postMessage", files=parts).json()
    assert answer["error"] == "invalid_post_type"


@on_sqlite_only
def test_a_long_pause_from_slack_is_passed_on_and_not_sat_out(slack, connected):
    bot = client_of(connected, connected.token("ci"))
    ts = bot.chat_postMessage(channel=TEAM_CHANNEL, text="done")["ts"]
    slack.fail("reactions.add", "rate_limited", seconds=600)
    for _ in range(2):
        with pytest.raises(SlackApiError) as raised:
            bot.reactions_add(channel=TEAM_CHANNEL, timestamp=ts, name="tada")
        assert 500 < int(raised.value.response.headers["Retry-After"]) <= 600
    assert len(slack.calls("reactions.add")) == 1
