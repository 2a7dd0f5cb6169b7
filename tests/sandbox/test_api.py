"""The Web API as slack_sdk sees it."""

import http.client

import pytest
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from tests.support.slack import Slack
from towline.adapters.sandbox.messages import pings
from towline.adapters.sandbox.workspace import ADMIN, MEMBER, TEAM_CHANNEL, UNJOINED_CHANNEL


@pytest.fixture
def slack():
    slack = Slack(manifest=None)
    yield slack
    slack.close()


@pytest.fixture
def client(slack):
    return WebClient(slack.app.bot_token, base_url=slack.api_url, retry_handlers=[])


def refusal(call, *args, **options):
    with pytest.raises(SlackApiError) as caught:
        call(*args, **options)
    return caught.value.response


def section(text, **more):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, **more}}


def chart(*labels):
    series = [{"name": "spend", "data": [{"label": label, "value": 1} for label in labels]}]
    body = {"type": "bar", "series": series, "axis_config": {"categories": ["a", "b"]}}
    return {"type": "data_visualization", "title": "Spend", "chart": body}


def button(label):
    return {"type": "button", "action_id": "go", "text": {"type": "plain_text", "text": label}}


def test_tokens_scopes_and_membership_are_checked(slack, client):
    assert "chat:write" in client.auth_test().headers["x-oauth-scopes"].split(",")
    assert refusal(WebClient("xoxb-wrong", base_url=slack.api_url).auth_test)["error"] == "invalid_auth"
    assert refusal(client.chat_postMessage, channel=UNJOINED_CHANNEL, text="x")["error"] == "not_in_channel"
    slack.app.scopes.remove("channels:history")
    assert refusal(client.conversations_history, channel=TEAM_CHANNEL)["needed"] == "channels:history"


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ([section("x")], [section("")]),
        ([section("x" * 3000)], [section("x" * 3001)]),
        ([section("x")] * 50, [section("x")] * 51),
        ([section("x", verbatim=True)], [section("x", emoji=True)]),
        ([chart("a", "b")], [chart("a")]),
        ([chart("a", "b")] * 2, [chart("a", "b")] * 3),
        ([{"type": "markdown", "text": "x" * 6000}] * 2, [{"type": "markdown", "text": "x" * 6001}] * 2),
        (
            [{"type": "actions", "elements": [button("x" * 75)]}],
            [{"type": "actions", "elements": [button("x" * 76)]}],
        ),
        (
            [{"type": "actions", "elements": [button("x")]}],
            [{"type": "actions", "elements": [button("x")] * 2}],
        ),
        (
            [{"type": "table", "rows": [[{"type": "raw_text", "text": "x" * 100}]] * 100}],
            [{"type": "table", "rows": [[{"type": "raw_text", "text": "x" * 101}]] * 100}],
        ),
    ],
)
def test_blocks_pass_at_a_limit_and_fail_past_it(slack, client, good, bad):
    client.chat_postMessage(channel=TEAM_CHANNEL, text="x", blocks=good)
    assert "blocks" in refusal(client.chat_postMessage, channel=TEAM_CHANNEL, text="x", blocks=bad)["error"]
    assert len(slack.messages()) == 1


def test_home_takes_a_hundred_blocks_and_no_chart(slack, client):
    client.views_publish(user_id=ADMIN, view={"type": "home", "blocks": [section("x")] * 100})
    for blocks in ([section("x")] * 101, [chart("a", "b")]):
        view = {"type": "home", "blocks": blocks}
        assert refusal(client.views_publish, user_id=ADMIN, view=view)["error"] == "invalid_arguments"
    assert len(slack.home(ADMIN)["blocks"]) == 100


def test_metadata_follows_slacks_rules(client):
    good = {"event_type": "agent_post", "event_payload": {"id": 7}}
    ts = client.chat_postMessage(channel=TEAM_CHANNEL, text="a", blocks=[section("a")], metadata=good)["ts"]
    client.chat_update(channel=TEAM_CHANNEL, ts=ts, text="b")
    assert client.chat_postMessage(channel=TEAM_CHANNEL, text="c", metadata=good | {"event_type": "a.b"})[
        "warning"
    ]
    bad, updated = client.conversations_history(channel=TEAM_CHANNEL, include_all_metadata=True)["messages"]
    assert ("metadata" in bad, "blocks" in updated, updated["metadata"]) == (False, False, good)
    assert (
        "event_payload" not in client.conversations_history(channel=TEAM_CHANNEL)["messages"][1]["metadata"]
    )


def test_history_and_replies_are_paged(slack, client):
    roots = [slack.say(f"root {n}") for n in range(5)]
    for n in range(3):
        slack.reply(roots[0], f"reply {n}")
    pages = client.conversations_history(channel=TEAM_CHANNEL, limit=2, oldest=roots[1]["ts"])
    assert [[m["text"] for m in page["messages"]] for page in pages] == [["root 4", "root 3"], ["root 2"]]
    pages = client.conversations_replies(channel=TEAM_CHANNEL, ts=roots[0]["ts"], limit=2)
    assert [[m["text"] for m in page["messages"]] for page in pages] == [
        ["root 0", "reply 0", "reply 1"],
        ["root 0", "reply 2"],
    ]


def test_a_burst_of_posts_is_limited_for_its_channel_only(slack, client):
    slack.delivery.speed = 1

    def flood():
        for _ in range(500):
            client.chat_postMessage(channel=TEAM_CHANNEL, text="x")

    response = refusal(flood)
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    assert client.chat_postMessage(channel=MEMBER, text="x")["channel"] == slack.direct(MEMBER)


@pytest.mark.parametrize(("kind", "at_once", "later"), [("reset", 0, 0), ("drop", 1, 1), ("late", 0, 1)])
def test_an_unanswered_post_may_or_may_not_land(slack, client, kind, at_once, later):
    slack.fail("chat.postMessage", kind)
    with pytest.raises((OSError, http.client.HTTPException)):
        client.chat_postMessage(channel=TEAM_CHANNEL, text="x")
    assert len(slack.messages()) == at_once
    slack.land_late()
    assert len(slack.messages()) == later


def test_a_file_is_uploaded_and_shared(slack, client):
    client.files_upload_v2(channel=TEAM_CHANNEL, content="a,b\n", filename="rows.csv", initial_comment="Rows")
    [file] = slack.find("Rows")["files"]
    assert (file["name"], slack.file(file["id"])) == ("rows.csv", b"a,b\n")


def test_pings_are_told_from_text_that_only_looks_like_one():
    assert pings({"type": "message", "text": "<!channel>", "blocks": [section("@here")]}) == [
        "channel",
        "here",
    ]
    assert not pings(
        {"type": "message", "text": "&lt;!here&gt;", "blocks": [section("@here", verbatim=True)]}
    )
