"""A screenshot goes in and a diff comes out, with the agent CLIs themselves and a mock model."""

import base64
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conversation.helpers import mirrored, sent
from tests.hooks import real_clis
from tests.hooks.test_real_clis import cli, connected, database
from tests.support.harness import eventually

__all__ = ["cli", "connected", "database"]
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def one_red_pixel():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0\xff\0\0")) + chunk(b"IEND", b"")


@pytest.fixture
def towline(slack, serve):
    return slack.serve(serve, config={"slack": {"post_interval_seconds": 0}})


def attached(slack):
    return [slack.file(file["id"]) for message in slack.messages()[1:] for file in message.get("files", [])]


def test_a_screenshot_reaches_the_model_and_a_local_file_needs_permission(towline, slack, cli):
    slack.say("It looks wrong", files=[slack.upload("shot.png", one_red_pixel())])
    message = mirrored(towline.agent("reader"), "It looks wrong")
    (cli.cwd / "fix.diff").write_text("-red\n+green\n")
    steps = cli.tool("readFile", file=message["files"][0]["file"]), cli.tool("attachFile", path="fix.diff")
    # Gemini CLI has no hook that relays a prompt, so without a terminal it is refused the tool.
    is_asked = not isinstance(cli, real_clis.Gemini)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(cli.run, *steps)
        if is_asked:
            [approval] = eventually(lambda: towline.admin("approvals.list")["approvals"], 60)
            assert "fix.diff" in approval["text"] and attached(slack) == []
            towline.admin("approvals.answer", approval_id=approval["approval_id"], allow=True)
        run.result()
    sent(towline)
    assert base64.b64encode(one_red_pixel()).decode() in cli.model.requests[-1]
    assert attached(slack) == [b"-red\n+green\n"] * is_asked
