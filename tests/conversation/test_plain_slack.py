"""The bot against a stand-in that has few of Slack's methods, and the fewest fields that make sense."""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from slack_sdk.signature import SignatureVerifier

from tests.conversation.conftest import QUICK
from tests.conversation.helpers import inbox, sent, texts
from tests.support.harness import eventually
from tests.support.postgres import free_port
from towline.bot.context import BOT
from towline.bot.ui.blocks import table
from towline.bot.ui.responders import UrlResponder

SECRET = "signing-secret"
UNKNOWN = {
    "unknown_method": (200, b'{"ok": false, "error": "unknown_method"}'),
    "not found": (404, b"Not Found"),
    "a bare ok": (200, b'{"ok": true}'),
}


class Plain(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.answers, self.answers_to_lose = [], [], 0
        self.unknown = UNKNOWN["unknown_method"]
        self.methods = {
            "auth.test": lambda _: {"user_id": "UBOT", "team_id": "T1"},
            "chat.postMessage": self.post,
            "respond": lambda body: self.answers.append(body["text"]) or {},
        }
        self._stamps = itertools.count(1)

    def ts(self):
        return f"1700000000.{next(self._stamps):06}"

    def post(self, body):
        kept = {name: body[name] for name in ("channel", "text", "thread_ts", "username") if name in body}
        self.posts.append(kept | {"ts": self.ts()})
        if self.answers_to_lose:
            self.answers_to_lose -= 1
            return {"ok": False, "error": "internal_error"}
        return {"ts": self.posts[-1]["ts"]}

    def serve(self, serve, channel="C1"):
        self.towline = serve(
            {"slack": QUICK},
            slack_bot_token="xoxb-test",
            slack_signing_secret=SECRET,
            slack_api_url=f"{self.url}/api",
            channel=channel,
            operators="UOPERATOR",
        )
        return self.towline

    def say(self, text, **more):
        event = {"type": "message", "channel": "C1", "user": "UMEMBER", "text": text, "ts": self.ts()} | more
        self._send(json.dumps({"type": "event_callback", "event": event}), "application/json")

    def ask(self, text, user):
        before = len(self.answers)
        command = {"command": "/towline", "text": text, "user_id": user, "channel_id": "C1"}
        form = urlencode(command | {"response_url": f"{self.url}/respond"})
        self._send(form, "application/x-www-form-urlencoded")
        return eventually(lambda: self.answers[before:])[0]

    def _send(self, body, content_type):
        now = str(int(time.time()))
        headers = {
            "Content-Type": content_type,
            "X-Slack-Request-Timestamp": now,
            "X-Slack-Signature": SignatureVerifier(SECRET).generate_signature(timestamp=now, body=body),
        }
        answer = self.towline.http.post(f"{self.towline.url}/slack/events", content=body, headers=headers)
        assert answer.status_code == 200


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        given = json.loads(body) if body.startswith("{") else dict(parse_qsl(f"{url.query}&{body}"))
        status, answer = self.server.unknown
        if method := self.server.methods.get(url.path.rpartition("/")[2]):
            fields = {"ok": True} | method(given)
            status, answer = fields.pop("status", 200), json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if status == 200 else "text/plain")
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def plain():
    with Plain() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("unknown", UNKNOWN)
def test_posts_replies_and_commands_need_only_two_methods(plain, serve, unknown):
    plain.unknown = UNKNOWN[unknown]
    towline = plain.serve(serve)
    claude = towline.agent()
    thread = claude("messages.post", text="Done")["thread"]
    sent(towline)
    plain.say("Thanks", thread_ts=plain.posts[0]["ts"])
    claude("inbox.ack", ids=[inbox(claude)[0]["id"]])
    assert texts(claude("threads.context", thread=thread)) == ["Done", "Thanks"]
    claude("messages.post", text="Welcome", thread=thread)
    plain.say("@claud hello")
    eventually(lambda: any("Did you mean claude" in post["text"] for post in plain.posts))
    sent(towline)
    assert [post["text"] for post in plain.posts if post["channel"] == "C1"] == ["Done", "Welcome"]
    assert "Only operators" in plain.ask("budget set 100", "UMEMBER")
    for limit in (100, 200, 100):
        assert f"${limit}.00" in plain.ask(f"budget set {limit}", "UOPERATOR")


def test_a_person_without_a_named_workspace_is_a_member(plain, serve):
    plain.methods["users.info"] = lambda given: {"user": {"id": given["user"], "name": "teammate"}}
    claude = plain.serve(serve).agent()
    plain.say("claude, hello")
    assert inbox(claude)[0]["speaker"] == "teammate"


@pytest.mark.parametrize("replies", [None, {"ok": False, "error": "thread_not_found"}])
def test_a_reply_in_a_thread_that_cannot_be_fetched_is_kept_and_answered(plain, serve, replies):
    if replies:
        plain.methods["conversations.replies"] = lambda _: replies
    towline, root = plain.serve(serve), plain.ts()
    claude = towline.agent()
    plain.say("claude, look", thread_ts=root)
    context = claude("threads.context", thread=inbox(claude)[0]["thread"], wait_seconds=15)
    assert (texts(context), context["complete"]) == (["claude, look"], True)
    claude("messages.post", text="Looking", thread=root)
    sent(towline)
    assert [(post["text"], post["thread_ts"]) for post in plain.posts] == [("Looking", root)]


def test_a_channels_name_is_found_in_the_list_of_all_channels(plain, serve):
    channels = [{"id": "C1", "name": "agents"}, {"id": "C2", "name": "other", "is_member": False}]
    plain.methods["conversations.list"] = lambda _: {"channels": channels}
    towline = plain.serve(serve, channel="agents")
    towline.agent()("messages.post", text="Done")
    sent(towline)
    assert [post["channel"] for post in plain.posts] == ["C1"]
    assert towline.admin.fails("threads.context", channel="other")["code"] == "channel_not_found"


def test_a_post_in_doubt_is_found_by_its_words_where_history_has_no_metadata(plain, serve):
    plain.methods["conversations.history"] = lambda _: {"messages": plain.posts[::-1]}
    towline = plain.serve(serve)
    claude = towline.agent()
    claude("messages.post", text="same")
    sent(towline)
    plain.answers_to_lose = 1
    claude("messages.post", text="same")
    sent(towline)
    stored = [message["ts"] for message in claude("threads.context")["messages"]]
    assert stored == [post["ts"] for post in plain.posts] and len(stored) == 2


def test_a_post_in_doubt_is_sent_again_where_there_is_no_history(plain, serve):
    plain.answers_to_lose = 1
    towline = plain.serve(serve)
    towline.agent()("messages.post", text="at least once")
    sent(towline)
    assert (len(plain.posts), towline.events("message.undeliverable")) == (2, [])


def test_posts_wait_while_the_url_leads_to_no_slack(plain, serve):
    plain.unknown, post = UNKNOWN["not found"], plain.methods.pop("chat.postMessage")
    towline = plain.serve(serve)
    towline.agent()("messages.post", text="kept")
    eventually(lambda: "chat.postMessage" in (towline.admin("slack.status")["last_error"] or ""))
    plain.methods["chat.postMessage"] = post
    sent(towline)
    assert [post["text"] for post in plain.posts] == ["kept"]


def test_an_answer_is_shared_as_text_where_its_table_gets_a_500(plain, serve):
    keep = plain.methods["respond"]
    plain.methods["respond"] = lambda body: {"status": 500} if "rows" in body["blocks"][0] else keep(body)
    towline = plain.serve(serve)
    door = UrlResponder(towline.server.app[BOT], "UMEMBER", f"{plain.url}/respond")
    assert towline.run(door.share([table(["region"], [["north"]])[0]], None))
    assert plain.answers == ["```region\nnorth```"]


def test_a_proxy_and_slacks_other_variables_do_not_get_in_the_way(slack, connect, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("SLACK_CLIENT_ID", "1.2")
    monkeypatch.setenv("SLACK_CLIENT_SECRET", "unused")
    connect()
    assert "No budget is set" in slack.ask("/towline budget")
