import base64

import pytest
from yarl import URL

from tests.conversation.helpers import inbox, mirrored, on_sqlite_only, sent
from tests.mcp_server.test_mcp import client_of
from tests.support.harness import eventually
from towline.adapters.sandbox.workspace import OTHER_CHANNEL
from towline.bot.files import is_file_host

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
DIFF = "diff --git a/x b/x\n" + "".join(f"+line {number}\n" for number in range(2_000))


def shared_files(slack):
    return [file for message in slack.messages() for file in message.get("files", [])]


def test_an_agent_reads_a_screenshot_and_a_long_log(connected, slack):
    agent, log = connected.agent(), "".join(f"línea {number}\n" for number in range(9_000))
    slack.say(
        "@claude look", files=[slack.upload("shot.png", PNG), slack.upload("../../a.log", log.encode())]
    )
    picture, text = inbox(agent)[0]["files"]
    assert f'readFile opens "shot.png" as file {picture["file"]}' in agent("inbox.list")["prompt"]
    answer = agent("files.read", file=picture["file"])
    assert (answer["media_type"], base64.b64decode(answer["content_base64"])) == ("image/png", PNG)
    read, offset = "", 0
    while offset is not None:
        answer = agent("files.read", file=text["file"], offset=offset)
        read, offset = read + answer["text"], answer["next_offset"]
    assert (answer["name"], read) == ("a.log", log)


def test_a_file_is_read_only_by_those_who_may_read_its_thread(connected, slack):
    insider, outsider = connected.agent("insider", channels=["other"]), connected.agent()
    slack.say("Salaries", channel=OTHER_CHANNEL, files=[slack.upload("pay.csv", b"a,b")])
    file = mirrored(insider, "Salaries", channel="other")["files"][0]["file"]
    assert insider("files.read", file=file)["text"] == "a,b"
    assert outsider.fails("files.read", file=file)["code"] == "file_not_found"


@on_sqlite_only
def test_a_file_that_is_too_large_elsewhere_or_out_of_scope_is_refused(connected, slack):
    agent = connected.agent()
    large, external = slack.upload("large.log", b"x" * 10_000_001), slack.upload("doc.txt", b"x")
    large["size"], external["url_private"] = 5, f"{connected.url}/healthz"
    slack.say("@claude look", files=[large, external])
    ids = [file["file"] for file in inbox(agent)[0]["files"]]
    assert [agent.fails("files.read", file=each)["code"] for each in ids] == ["too_large", "external_file"]
    slack.app.scopes.remove("files:read")
    assert "files:read" in agent.fails("files.read", file=ids[0])["message"]


@pytest.mark.parametrize(
    ("url", "is_slacks"),
    [
        ("https://files.slack.com/files-pri/T1-F1/a.png", True),
        ("http://files.slack.com/a", False),
        ("https://files.slack.com.example.com/a", False),
        ("https://files.slack.com@example.com/a", False),
        ("", False),
    ],
)
def test_only_slacks_own_hosts_count_as_file_hosts(url, is_slacks):
    assert is_file_host(URL(url), "https://slack.com/api/") == is_slacks


@pytest.mark.parametrize("fault", [None, "drop", "server_error"])
def test_an_attached_file_reaches_its_thread_once_and_other_agents_can_read_it(connected, slack, fault):
    agent, reader = connected.agent(), connected.agent("reader")
    if fault:
        slack.fail("files.completeUploadExternal", fault)
    posted = agent("files.attach", name="/tmp/shot.png", content_base64=base64.b64encode(PNG).decode())
    sent(connected)
    [file] = shared_files(slack)
    assert (file["name"], slack.file(file["id"])) == ("shot.png", PNG)
    slack.reply(slack.find("shot.png"), "Nice")
    mirrored(reader, "Nice")
    post, _ = reader("threads.context", thread=posted["thread"])["messages"]
    assert base64.b64decode(reader("files.read", file=post["files"][0]["file"])["content_base64"]) == PNG
    assert [item["text"] for item in inbox(agent)] == ["Nice"]


@on_sqlite_only
def test_secrets_are_hidden_in_a_log_that_is_not_utf8(connected, slack):
    log = base64.b64encode(b"caf\xe9 postgres://app:hunter2@db\n").decode()
    connected.agent()("files.attach", name="build.log", content_base64=log)
    [file] = eventually(lambda: shared_files(slack))
    assert slack.file(file["id"]) == b"caf\xe9 postgres://app:[secret hidden]@db\n"


@on_sqlite_only
def test_secrets_are_hidden_in_an_attached_text_and_bad_files_are_refused(connected, slack):
    agent = connected.agent()
    agent("files.attach", name=".env", text="DB=postgres://app:hunter2@db\n")
    [file] = eventually(lambda: shared_files(slack))
    assert slack.file(file["id"]) == b"DB=postgres://app:[secret hidden]@db\n"
    for content in ({}, {"text": ""}, {"content_base64": "é!"}, {"text": "a", "content_base64": "YQ=="}):
        assert agent.fails("files.attach", name="a", **content)["code"] == "invalid_request"
    assert agent.fails("files.attach", name="a", text="x" * 2_500_001)["code"] == "too_large"


@on_sqlite_only
def test_an_agent_learns_that_slack_refused_its_file(connected, slack):
    agent = connected.agent()
    slack.fail("files.getUploadURLExternal", "error", error="file_uploads_disabled")
    agent("files.attach", name="a.log", text="x")
    assert "file_uploads_disabled" in inbox(agent)[0]["text"]


@on_sqlite_only
@pytest.mark.parametrize(
    "text", [f"Here:\n```diff\n{DIFF}```\nDone.", f"Here:\n{DIFF}"], ids=["fenced", "bare"]
)
def test_a_long_diff_is_one_post_and_a_file(connected, slack, text):
    connected.agent()("messages.post", text=text)
    sent(connected)
    assert len(slack.messages()) == 2
    assert slack.file(shared_files(slack)[0]["id"]).decode() == DIFF


@on_sqlite_only
def test_a_long_diff_is_sent_as_text_where_slack_takes_no_files(connected, slack):
    slack.app.scopes.remove("files:write")
    connected.agent()("messages.post", text=f"```diff\n{DIFF}```")
    sent(connected)
    assert sum(message["text"].count("+line ") for message in slack.messages()) == 2_000


@on_sqlite_only
async def test_over_mcp_a_screenshot_is_an_image_and_a_local_file_goes_by_its_path(
    connected, slack, tmp_path
):
    (tmp_path / "fix.diff").write_text(DIFF)
    slack.say("Look", files=[slack.upload("shot.png", PNG), slack.upload("fake.png", b"\x00\x01")])
    picture, fake = mirrored(connected.agent("reader"), "Look")["files"]
    async with client_of(connected, connected.token("claude"), "stdio") as client:
        [attach] = [tool for tool in (await client.list_tools()).tools if tool.name == "attachFile"]
        assert "path" in attach.input_schema["properties"]
        _, image = (await client.call_tool("readFile", {"file": picture["file"]})).content
        assert (image.type, image.mime_type, base64.b64decode(image.data)) == ("image", "image/png", PNG)
        assert (await client.call_tool("readFile", {"file": fake["file"]})).is_error
        assert (await client.call_tool("attachFile", {"path": str(tmp_path)})).is_error
        assert not (await client.call_tool("attachFile", {"path": str(tmp_path / "fix.diff")})).is_error
    sent(connected)
    assert slack.file(shared_files(slack)[-1]["id"]).decode() == DIFF
