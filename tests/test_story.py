"""The whole product at once: agents over HTTP, and people through real Bolt by both transports."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words


def test_agents_and_people_coordinate_spend_and_query_in_one_channel(slack, serve, transport, tmp_path):
    (tmp_path / "sales.csv").write_text("region,revenue\nNorth,10.10\nSouth,5\nNorth,0.20\n")
    config = {"sources": {"sales": {"path": "sales.csv"}}, "slack": {"post_interval_seconds": 0}}
    towline = slack.serve(serve, transport, config)
    claude, codex = towline.agent("claude"), towline.agent("codex", "ci")

    thread = claude("messages.post", text="The tests pass")["thread"]
    root = slack.find("The tests pass")
    assert root["username"] == claude.identity
    assert claude.identity in root["metadata"]["event_payload"].values()
    slack.reply(root, "And the docs?")
    (item,) = claude("inbox.list", wait_seconds=15)["items"]
    assert item["text"] == "And the docs?"
    assert claude("inbox.check_stop")["allow"] is False
    claude("inbox.ack", ids=[item["id"]])
    assert claude("inbox.check_stop")["allow"] is True

    blind = codex("messages.post", text="A blind answer", thread=thread)
    assert [message["text"] for message in blind["messages"]] == ["The tests pass", "And the docs?"]
    assert codex("messages.post", text="I will write them", thread=thread)["status"] == "ok"
    assert slack.find("I will write them")["thread_ts"] == root["ts"]

    grant = claude("leases.acquire", resource="repo:api")
    (holder,) = codex("leases.acquire", resource="repo:api")["holders"]
    assert (holder["holder"], holder["expires_at"]) == (claude.identity, grant["expires_at"])

    claude("spend.record", id="one", usd="156")
    claude("tasks.create", title="Write the docs")
    slack.ask("/towline budget set 100")
    slack.find("$156.00 of $100.00")
    assert codex("tasks.take")["status"] == "throttled"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(codex, "tasks.take", wait_seconds=30)
        eventually(lambda: towline.server.dispatcher.traffic.waiters)
        slack.ask("/towline budget set 200")
        assert waiting.result(8)["status"] == "taken"

    answer = slack.ask("/towline query sum revenue by region from sales")
    assert re.search(r"North\s+10\.30?\s+South\s+5\b", answer)
    (replay_hash,) = re.findall("[0-9a-f]{64}", answer)
    assert codex("query.replay", hash=replay_hash)["replay"] == "match"
    assert not [message for message in slack.messages() if "A blind answer" in words(message)]


def test_the_demo_plays_and_ignores_real_settings(transport, own_home):
    real = {"TOWLINE_DATABASE_URL": "postgresql://127.0.0.1:9/real", "SLACK_APP_TOKEN": "xapp-real"}
    command = [sys.executable, "-m", "towline.cli", "demo", "--exit", "--transport", transport]
    done = subprocess.run(command, env=os.environ | real, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"claude@greenmac:[0-9a-f]{6}", done.stdout)
    for shown in (
        "[Allow]",
        "[Stop]",
        "of an estimated",
        "ends its turn",
        "will conflict",
        "claude-opus-4-5",
    ):
        assert shown in done.stdout
    assert not list(own_home.iterdir())
