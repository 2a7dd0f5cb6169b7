"""The real agent CLIs, stopped and answered from the Slack sandbox."""

import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from decimal import Decimal

import pytest

from tests.hooks import real_clis
from tests.hooks.conftest import git, repository
from tests.hooks.mock_model import Call, MockModel
from tests.slack_ui.support import QUICK, ask, dialog, press, submit
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import MEMBER

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
PATIENCE = 90


def only(*kinds):
    return pytest.mark.parametrize("cli", kinds, indirect=True, ids=lambda kind: kind.name)


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def towline(slack, serve):
    return slack.serve(serve, config=QUICK | {"approvals": {"delay_seconds": 0.5}})


@pytest.fixture(params=[real_clis.Claude, real_clis.Codex, real_clis.Gemini], ids=lambda kind: kind.name)
def cli(request, towline, tmp_path):
    def connect(cli):
        token = towline.token(cli.name, owner=MEMBER)
        command = [sys.executable, "-m", "towline.cli", "connect", cli.name, "--url", towline.url]
        subprocess.run([*command, "--token", token], env=cli.environment, check=True)

    real_clis.install()
    with closing(MockModel()) as model:
        yield request.param(towline, model, tmp_path / "home", repository(tmp_path / "api"), connect=connect)


def agent_of(cli):
    return cli.towline.admin("agents.list", agent=cli.name)["agents"][0]


def files_of(cli):
    return sorted(path.name for path in cli.cwd.iterdir() if path.name != ".git")


def asked(slack, *texts):
    """Wait for a private message to the owner that shows all the texts."""

    def find():
        return next((m for m in slack.private(MEMBER) if all(text in words(m) for text in texts)), None)

    return eventually(find, PATIENCE)


@contextmanager
def in_a_terminal(cli, prompt, *steps):
    """Gives a function that presses keys, and the list of what the terminal has shown."""
    if cli.name == "claude":
        settings = cli.home / ".claude.json"
        first_run = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["made-up"]},
            "projects": {str(cli.cwd): {"hasTrustDialogAccepted": True}},
        }
        settings.write_text(json.dumps(json.loads(settings.read_text()) | first_run))
        command = [*cli.interactive(), prompt]
    else:
        with (cli.home / ".codex/config.toml").open("a") as config:
            config.write(f'\n[projects."{cli.cwd}"]\ntrust_level = "trusted"\n')
            config.write('\n[notice.model_migrations]\n"gpt-5.5" = "gpt-6-sol"\n')
        command = [cli.program, "--sandbox", "read-only", "--ask-for-approval", "on-request", prompt]
    cli.model.steps, cli.environment["TERM"] = list(steps), "xterm"
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 160, 0, 0))
    shown = []

    def watch():
        with suppress(OSError):
            while text := os.read(screen, 65536):
                shown.append(text.decode(errors="replace"))
                if b"\x1b[6n" in text:
                    os.write(screen, b"\x1b[1;1R")

    threading.Thread(target=watch, daemon=True).start()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    try:
        with cli.started(command, start_new_session=True, **streams):
            yield lambda keys: os.write(screen, keys.encode()), shown
    finally:
        print("".join(shown)[-6000:])
        os.close(terminal)
        os.close(screen)


def needing_permission(cli, command):
    if cli.name == "claude":
        return cli.shell(command)
    return Call(
        "exec_command", {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "?"}
    )


def make(name):
    return f"""python3 -c 'open("{name}", "w")'"""


def test_a_runaway_is_stopped_before_its_next_edit(slack, towline, cli):
    def stop():
        assert "Stopping" in ask(slack, f"stop {cli.name} it is in a loop", MEMBER)
        return cli.write("b.txt")

    cli.run(cli.write("a.txt"), stop, cli.write("c.txt"))
    assert files_of(cli) == ["a.txt"]
    # Codex goes on asking its model, which is told why each tool is denied.
    assert len(cli.model.requests) == (4 if cli.name == "codex" else 2)
    assert cli.name != "codex" or "it is in a loop" in cli.model.requests[2]
    slack.find(f"Stopped: {agent_of(cli)['identity']}")
    assert towline.admin("leases.list")["leases"] == []
    booked = Decimal(cli.response_usd) * len(cli.model.requests)
    eventually(lambda: Decimal(towline.admin("budgets.status")["spent_usd"]) == booked)


@only(real_clis.Claude, real_clis.Gemini)
def test_a_loop_of_calls_to_a_tool_that_does_not_exist_is_stopped(slack, cli):
    def stop():
        ask(slack, f"stop {cli.name}", MEMBER)
        return Call("Nonsense", {"try": 0})

    cli.run(stop, *(Call("Nonsense", {"try": number}) for number in range(1, 4)))
    assert len(cli.model.requests) == 1
    assert agent_of(cli)["stop"] == "stopped"


def test_revoking_its_token_stops_an_agent(towline, cli):
    def revoke():
        towline.admin("tokens.revoke", token_id=towline.admin("tokens.list")["tokens"][0]["token_id"])
        return cli.write("b.txt")

    cli.run(cli.write("a.txt"), revoke, cli.write("c.txt"))
    assert files_of(cli) == ["a.txt"]


@only(real_clis.Claude)
@pytest.mark.parametrize("in_background", [False, True])
def test_a_subagent_is_stopped_and_the_session_is_resumed_from_slack(slack, towline, cli, in_background):
    def step():
        """The agent and its subagent ask at once, so the request decides what each is told."""
        if "Towline, which links" in cli.model.requests[-1]:
            return (
                cli.write("parent.txt") if towline.events("stop.requested") else "It runs in the background."
            )
        if in_background:
            eventually(lambda: agent_of(cli)["state"] == "idle", PATIENCE)
        ask(slack, "stop claude", MEMBER)
        return cli.write("child.txt")

    task = {"description": "Help", "prompt": "Help", "subagent_type": "general-purpose"}
    with in_a_terminal(cli, "Work", Call("Agent", task | {"run_in_background": in_background}), *[step] * 6):
        eventually(lambda: towline.events("stop.requested"), PATIENCE)
        eventually(lambda: agent_of(cli)["state"] == "idle", PATIENCE)
        time.sleep(4)
        assert files_of(cli) == []
        cli.model.steps = [cli.write("resumed.txt")]
        ask(slack, f"tell {agent_of(cli)['identity']} Go on", MEMBER)
        eventually(lambda: files_of(cli) == ["resumed.txt"], PATIENCE)


@only(real_clis.Claude, real_clis.Codex)
def test_a_command_is_allowed_another_denied_and_a_question_answered_with_no_key_pressed(slack, cli):
    question = cli.tool("askPerson", text="Which region?", options=["North", "South"], wait_seconds=50)
    if cli.name == "claude":
        options = [{"label": label, "description": "A region"} for label in ("North", "South")]
        asked_for = {
            "question": "Which region?",
            "header": "Region",
            "options": options,
            "multiSelect": False,
        }
        question = Call("AskUserQuestion", {"questions": [asked_for]})
    commands = [needing_permission(cli, make(name)) for name in ("allowed", "denied")]
    with in_a_terminal(cli, "Work", *commands, question):
        press(slack, asked(slack, make("allowed")), "Allow", MEMBER)
        dialog(slack, asked(slack, make("denied")), "Deny with a reason", MEMBER)
        submit(slack, {"text": "Not on a Friday"}, MEMBER)
        dialog(slack, asked(slack, "Which region?"), "Reply", MEMBER)
        submit(slack, {"text": "The far west"}, MEMBER)
        eventually(lambda: any("The far west" in body for body in cli.model.requests), PATIENCE)
    assert files_of(cli) == ["allowed"]
    assert any("Not on a Friday" in body for body in cli.model.requests)


@only(real_clis.Claude, real_clis.Codex)
@pytest.mark.parametrize("allow", [True, False])
def test_slack_shows_at_once_that_the_keyboard_answered(slack, cli, allow):
    with in_a_terminal(cli, "Work", needing_permission(cli, make("made") + "; sleep 60")) as (keys, shown):
        asked(slack, make("made"))
        if cli.name == "codex":
            keys("\x1b[C")
            eventually(lambda: "proceed" in "".join(shown), PATIENCE)
        time.sleep(1.5)
        keys("\r" if allow else "\x1b")
        eventually(lambda: any("at the keyboard" in words(each) for each in slack.private(MEMBER)), 20)
        eventually(lambda: files_of(cli) == ["made"] * allow)


@only(real_clis.Claude)
def test_slack_shows_which_of_two_open_prompts_the_keyboard_answered(slack, cli):
    def answered():
        return sum("at the keyboard" in words(each) for each in slack.private(MEMBER))

    searches = [Call("WebSearch", {"query": each}) for each in ("tides", "winds")]
    with in_a_terminal(cli, "Work", searches) as (keys, _):
        asked(slack, "tides")
        asked(slack, "winds")
        time.sleep(1.5)
        keys("\r")
        assert eventually(answered, PATIENCE) == 1


@only(real_clis.Claude)
def test_a_write_is_put_down_to_a_command_that_a_prompt_overtook_and_not_to_a_denied_one(slack, towline, cli):
    git(cli.cwd, "commit", "--allow-empty", "--message", "Begin")
    towline.agent("reviewer")("leases.acquire", resource="repo:acme/api/*.txt")
    slow = "touch began; until test -e go; do sleep 0.1; done; touch by-command.txt"
    with in_a_terminal(cli, "Work", cli.shell(make("denied")), cli.shell(slow)) as (keys, _):
        prompt = asked(slack, make("denied"))
        (cli.cwd / "by-person.txt").touch()
        press(slack, prompt, "Deny", MEMBER)
        eventually(lambda: "began" in files_of(cli), PATIENCE)
        fired = cli.home / ".towline/hooks/fired/claude"
        before = fired.read_text()
        keys("And hurry")
        time.sleep(1)
        keys("\r")
        eventually(lambda: fired.read_text() != before, PATIENCE)
        (cli.cwd / "go").touch()
        [event] = eventually(lambda: towline.events("lease.overwritten"), PATIENCE)
    assert (event["subject"], event["data"]["files"]) == ("repo:acme/api/by-command.txt", 1)


@only(real_clis.Claude)
def test_a_stop_ends_a_turn_that_waits_for_permission(slack, cli):
    with in_a_terminal(cli, "Work", cli.shell(make("made")), cli.write("a.txt")):
        asked(slack, make("made"))
        ask(slack, "stop claude", MEMBER)
        slack.find("Stopped: claude@")
        time.sleep(2)
    assert files_of(cli) == []


@only(real_clis.Claude)
def test_a_run_with_no_terminal_is_denied_when_nobody_answers(slack, cli):
    cli.environment["TOWLINE_APPROVAL_SECONDS"] = "2"
    cli.run(cli.shell(make("made")))
    asked(slack, make("made"), "no longer needs an answer")
    assert files_of(cli) == []


@only(real_clis.Gemini)
def test_a_model_asks_with_its_tool(slack, cli):
    question = cli.tool("askPerson", text="Which region?", options=["North", "South"], wait_seconds=50)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(cli.run, question)
        press(slack, asked(slack, "Which region?"), "South", MEMBER)
        running.result()
    assert "answered_by" in cli.model.requests[1] and "Member" in cli.model.requests[1]
