"""The hook never breaks its agent, loses no usage, and keeps the agent's words on the machine."""

import json
import os
import socket
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.hooks.conftest import Hook, respond
from tests.hooks.test_moments import api_of, denial, responses_booked, tell
from tests.support.harness import ADMIN_TOKEN, eventually
from towline.cli.remote import record_local_server
from towline.sdk.connect import tokens
from towline.sdk.connect.entries import program
from towline.sdk.hook.link import Link
from towline.sdk.hook.usage import MAX_BYTES_PER_CALL

PROCEED = {"identity": "a@b:c", "decision": "proceed", "context": "", "cursor": None, "warnings": []}


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def stranger(tmp_path):
    """A server that answers as a test tells it to, and a hook that calls it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.body.encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.hook = (
            [],
            Hook(f"http://127.0.0.1:{server.server_port}", "t", tmp_path / "api"),
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_usage_waits_out_an_outage_and_another_session_books_it_once(towline, hook_for):
    first, second = hook_for(towline), hook_for(towline)
    identity = api_of(towline, first).identity
    towline.stop()
    respond(first.transcript, 3)
    assert "Cannot reach Towline" in first("PostToolUse")["systemMessage"]
    respond(first.transcript, 2)
    assert first("SessionEnd") is None and "Cannot reach Towline" in first.stderr
    assert first("UserPromptSubmit").keys() == {"systemMessage"}
    first.transcript.unlink()
    towline.start()
    for _ in range(2):
        second("PostToolUse")
        assert responses_booked(towline) == 5
    assert {entry["identity"] for entry in towline.admin("ledger.entries")["entries"]} == {identity}


def test_waiting_usage_is_not_booked_under_anothers_name(towline, hook_for):
    first, second = hook_for(towline), hook_for(towline)
    first.environment["TOWLINE_TOKEN"] = "tow_mistyped"
    respond(first.transcript)
    assert "401" in first("PostToolUse")["systemMessage"]
    second("PostToolUse")
    assert responses_booked(towline) == 0
    first.environment["TOWLINE_TOKEN"] = towline.token("reviewer")
    first("PostToolUse")
    assert responses_booked(towline) == 1


def test_more_usage_than_one_call_takes_follows_it(towline, hook):
    respond(hook.transcript, 450)
    for _ in range(3):
        hook("PostToolUse")
    assert responses_booked(towline) == 450


def test_a_server_that_never_answers_is_given_up_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hook = Hook(f"http://127.0.0.1:{silent.getsockname()[1]}", "t", tmp_path / "api")
        hook.environment["TOWLINE_HOOK_TIMEOUT"] = "0.1"
        assert "did not answer in time" in hook.edit("a.py")["systemMessage"]


@pytest.mark.parametrize(
    ("status", "body"), [(502, "<html>"), (500, "{}"), (200, "{"), (200, "[]"), (200, '{"status": "ok"}')]
)
def test_a_strange_answer_is_a_warning_and_loses_no_usage(stranger, status, body):
    stranger.status, stranger.body = status, body
    respond(stranger.hook.transcript)
    assert stranger.hook("UserPromptSubmit").keys() == {"systemMessage"}
    stranger.status, stranger.body = 200, json.dumps(PROCEED | {"commands": {}})
    stranger.received.clear()
    stranger.hook("Stop")
    assert sum(len(json.loads(request)["usage"]) for request in stranger.received) == 1


@pytest.mark.parametrize("status", [401, 429])
def test_a_refusal_is_an_error_every_time(stranger, status):
    stranger.status, stranger.body = status, json.dumps({"code": "no", "message": "No.", "retryable": False})
    for name in ("UserPromptSubmit", "PostToolUse"):
        assert f"Towline error {status}: No. Neither the budget" in stranger.hook(name)["systemMessage"]


def test_prompts_replies_contents_and_commands_stay_on_the_machine(stranger):
    stranger.status, stranger.body = 200, json.dumps(PROCEED | {"commands": {"psql": "database"}})
    hook = stranger.hook
    respond(hook.transcript, text="secret")
    hook("UserPromptSubmit", prompt="secret")
    hook("PreToolUse", tool_name="Write", tool_input={"file_path": "a.py", "content": "secret"})
    hook.run("psql --password secret")
    hook("PermissionRequest", tool_name="Bash", tool_input={"command": "secret"})
    hook("PostToolUse", tool_response="secret")
    hook("Stop", last_assistant_message="secret")
    assert len(stranger.received) == 6 and '["database"]' in stranger.received[2]
    assert "secret" not in "".join(stranger.received)


@pytest.mark.parametrize(
    ("arguments", "event"),
    [
        (["claude"], b""),
        (["claude"], b"\xff{"),
        (["claude"], b"[]"),
        (["claude"], b'{"hook_event_name": "Stop"}'),
        (["codex"], b'{"hook_event_name": "Teleport", "session_id": "s"}'),
        (
            ["codex"],
            b'{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_input": 1}',
        ),
        (["cursor"], b"{}"),
        ([], b"{}"),
    ],
)
def test_bad_input_exits_0_with_a_warning(arguments, event):
    environment = os.environ | {"TOWLINE_URL": "http://127.0.0.1:1", "TOWLINE_TOKEN": "t"}
    done = subprocess.run(
        [program("towline-hook"), *arguments], input=event, capture_output=True, env=environment
    )
    assert (done.returncode, done.stdout) == (0, b"")
    assert done.stderr and b"Traceback" not in done.stderr


def test_the_admin_token_is_never_picked_up(towline, hook, tmp_path):
    (tmp_path / "admin-token").write_text(ADMIN_TOKEN)
    record_local_server(towline.url, tmp_path)
    hook.environment = {"TOWLINE_URL": towline.url, "TOWLINE_ADMIN_TOKEN": ADMIN_TOKEN}
    assert "towline connect claude" in hook("SessionStart")["systemMessage"]
    assert towline.admin("agents.list")["agents"] == []


def test_a_stored_token_goes_only_to_its_own_server(towline, stranger):
    tokens.save("claude", Link(towline.url, towline.token("stored")))
    del stranger.hook.environment["TOWLINE_TOKEN"]
    assert "You are stored@" in stranger.hook.context("SessionStart")
    assert stranger.received == []


def test_with_no_place_for_state_leases_still_hold(towline, hook, own_home):
    (own_home / ".towline").write_text("a file where the folder should be")
    towline.agent()("leases.acquire", resource="repo:acme/api")
    output = hook.edit("a.py")
    assert "is held" in denial(output) and "cannot use" in output["systemMessage"]


def test_damaged_state_is_rebuilt_and_books_nothing_twice(towline, hook, own_home):
    respond(hook.transcript, 2)
    hook("PostToolUse")
    for path in (own_home / ".towline/hooks/sessions").iterdir():
        path.write_text('{"transcr')
    assert hook("Stop") is None
    assert responses_booked(towline) == 2


def test_parallel_hooks_show_a_message_once_and_book_everything(towline, hook):
    tell(towline, api_of(towline, hook), "Only once")
    processes = []
    for _ in range(8):
        respond(hook.transcript)
        processes.append(hook.start("PostToolUse"))
    outputs = [hook.finish(process) for process in processes] + [hook("Stop")]
    assert json.dumps(outputs).count("Only once") == 1
    assert responses_booked(towline) == 8


def test_a_transcript_is_never_read_again(towline, hook):
    respond(hook.transcript, 2)
    hook("PostToolUse")
    hook.transcript.write_text(hook.transcript.read_text().replace("msg_", "new_"))
    respond(hook.transcript)
    hook("PostToolUse")
    assert responses_booked(towline) == 3


@pytest.mark.parametrize("is_new", [True, False])
def test_a_stretch_too_long_for_a_hook_is_booked_in_the_background(towline, hook, own_home, is_new):
    if not is_new:
        hook("SessionStart")
    respond(hook.transcript, 250, text="x" * (MAX_BYTES_PER_CALL // 250))
    towline.stop()
    hook("PostToolUse")
    respond(hook.transcript)
    towline.start()
    assert hook("SessionEnd") is None and responses_booked(towline) >= 1
    eventually(lambda: not list(own_home.glob(".towline/hooks/unread/*/[!.]*")), 60)
    assert responses_booked(towline) == 251


def test_a_long_codex_session_keeps_its_model_past_the_skipped_stretch(towline, hook_for):
    def write(*rows):
        with hook.transcript.open("a") as file:
            for kind, payload in rows:
                row = {"type": kind, "payload": payload, "timestamp": datetime.now(UTC).isoformat()}
                print(json.dumps(row), file=file)

    def used(total):
        info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": 1000}}
        return "event_msg", {"type": "token_count", "info": info}

    hook = hook_for(towline, "codex")
    hook.transcript.parent.mkdir()
    write(("session_meta", {"id": "one"}), ("turn_context", {"model": "gpt-5"}), used(1000))
    write(("response_item", "x" * MAX_BYTES_PER_CALL))
    hook("PostToolUse")
    eventually(lambda: towline.admin("ledger.entries")["entries"], 60)
    write(used(2000))
    hook("Stop")
    assert [entry["model"] for entry in towline.admin("ledger.entries")["entries"]] == ["gpt-5"] * 2


def test_a_cursor_from_another_server_marks_nothing_as_read(towline, serve, hook):
    tell(towline, api_of(towline, hook), "Old")
    hook("PostToolUse")
    second = serve()
    agent = second.agent("claude", socket.gethostname(), hook.session)
    tell(second, agent, "New")
    hook.environment |= {"TOWLINE_URL": second.url, "TOWLINE_TOKEN": agent.token}
    assert "New" in hook("Stop")["reason"]


@pytest.mark.parametrize("damage", ["", '{"registration": {"ho', '{"usage": 1}'])
def test_damaged_waiting_usage_is_read_again_from_the_transcript(towline, hook, own_home, damage):
    towline.stop()
    respond(hook.transcript, 3)
    hook("PostToolUse")
    [waiting] = own_home.glob(".towline/hooks/waiting/*/[!.]*")
    waiting.write_text(damage)
    towline.start()
    assert "damaged" in json.dumps([hook("PostToolUse"), hook("Stop")])
    eventually(lambda: responses_booked(towline) == 3)
    assert hook("Stop") is None


@pytest.mark.parametrize("foreign", [{"cursor_version": "3"}, {"hookEventName": "stop"}])
def test_another_program_that_loads_claudes_hooks_is_left_alone(towline, hook, foreign):
    assert hook("SessionStart", **foreign) is None and not hook.stderr
    assert towline.admin("agents.list")["agents"] == []
