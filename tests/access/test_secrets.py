"""Secrets are planted in a real server, which is then used and misused, and searched for everywhere."""

import json
import socket
import stat
import subprocess

import httpx
import pytest

from tests.access.process import Process
from tests.access.rights import QUERY
from tests.access.scene import PAGE, sign_in, slack_api
from tests.support.harness import Api, eventually
from tests.support.postgres import find_binaries
from towline.adapters.sandbox.workspace import ADMIN, MEMBER, TEAM_CHANNEL

CONFIG = '[sources.sales]\npath = "sales.csv"\n[slack]\npost_interval_seconds = 0\nretry_seconds = 0.02\n'
PASSWORD = "planted-database-password"


def send_raw(url, request):
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30) as connection:
        connection.sendall(request.encode())
        return connection.recv(20)


def stored(server, database_url):
    files = [path for path in server.data_dir.iterdir() if path.is_file() and path.name != "admin-token"]
    if database_url is None:
        return b"".join(path.read_bytes() for path in files).decode("latin-1")
    dump = [find_binaries() / "pg_dump", database_url]
    return subprocess.run(dump, capture_output=True, text=True, check=True).stdout


@pytest.mark.usefixtures("config")
def test_no_secret_is_in_the_log_errors_metrics_database_or_slack(slack, tmp_path, database_url):
    (tmp_path / "towline.toml").write_text(CONFIG)
    settings = slack.environment("http") | slack.environment("socket")
    if database_url:
        settings["TOWLINE_DATABASE_URL"] = database_url.replace("towline@", f"towline:{PASSWORD}@")
    with Process(tmp_path, **settings) as server:
        slack.connected()
        admin, agent = server.admin, server.agent()
        spare = admin.post("tokens.create", {"name": "spare"}, key="made").json()
        rotated = admin.post("tokens.rotate", {"token_id": spare["token_id"]}, key="rotated").json()["token"]
        link = admin.post("dashboard.link", key="linked").json()
        cookie = sign_in(server, link)["Cookie"]
        line = slack.ask("/towline connect", MEMBER).partition("```")[2].partition("```")[0]
        slack_link = json.dumps(slack.answer(slack.command("/towline dashboard", ADMIN)))
        tokens = [admin.token, agent.token, spare["token"], rotated, line.split()[-1]]
        codes = [text.partition("#code=")[2][:43] for text in (link["path"], slack_link)]
        others = [value for name, value in settings.items() if name.endswith(("_TOKEN", "_SECRET"))]
        secrets = [*tokens, *codes, cookie.partition("=")[2], *others, PASSWORD]
        assert all(len(secret) >= 12 for secret in secrets), secrets

        # The ways that a token gets pasted where it should not be.
        pasted = f"TOWLINE_TOKEN={agent.token}"
        thread = agent("messages.post", text=f"My settings: {pasted}")["thread"]
        agent("tasks.create", title=pasted, details=pasted, thread=thread)
        agent("leases.acquire", resource="deploy", reason=pasted)
        agent("hooks.event", host="greenmac", session="one", moment="permission", reason=pasted)
        agent("query.run", **QUERY)
        section = {"type": "section", "text": {"type": "mrkdwn", "text": pasted}}
        posted = {"channel": TEAM_CHANNEL, "text": pasted, "blocks": [section]}
        assert slack_api(server, agent.headers, "chat.postMessage", **posted)["ok"]
        typed = slack.say(f"This fails for me: {line}", MEMBER)
        eventually(lambda: "This fails for me" in agent("threads.context")["prompt"])

        errors = [
            Api(server, spare["token"]).post("agents.list"),
            Api(server, agent.token, admin.token).post("agents.list"),
            agent.post(agent.token),
            agent.post("agents.list", {agent.token: agent.token, "limit": agent.token}),
            server.http.post(f"{server.url}/dashboard/sign-in", json={"code": codes[0]}, headers=PAGE),
            server.http.post(f"{server.url}/slack/events", json={}, headers={"X-Slack-Signature": "v0=0"}),
            server.http.get(f"{server.url}/slack/api/auth.test", params={"token": spare["token"]}),
        ]
        for header in (f"Authorization: Bearer {rotated}", f"Cookie: {cookie}"):
            for spoiler in ("\x01", "x" * 9_000):
                assert b"400" in send_raw(server.url, f"GET /metrics HTTP/1.1\r\n{header}{spoiler}\r\n\r\n")
        slack.fail("chat.postMessage", "error", error="invalid_auth")
        slack.fail("chat.postMessage", "drop")
        agent("messages.post", text="Through a bad spell")
        slack.find("Through a bad spell")

        places = {
            "errors": "".join(response.text for response in errors),
            "metrics": server.metrics(),
            "listings": json.dumps(
                [admin("tokens.list"), admin("events.list", cursor=0), admin("slack.status")]
            ),
            "the channel": json.dumps([each for each in slack.messages() if each["ts"] != typed["ts"]]),
            "the database": stored(server, database_url),
        }
        open_to_others = [
            path for path in (tmp_path / ".towline").rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077
        ]
    places["the log"] = server.log
    assert "Through a bad spell" in places["the database"]
    assert [(place, secret) for place, text in places.items() for secret in secrets if secret in text] == []
    assert "Traceback" not in server.log
    assert open_to_others == []
