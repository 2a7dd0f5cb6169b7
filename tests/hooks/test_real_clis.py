"""Claude Code, Codex and Gemini CLI themselves, connected by `towline connect`, against a mock model."""

import json
import os
import pty
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial

import pytest

from tests.hooks import real_clis
from tests.hooks.conftest import git, repository
from tests.hooks.mock_model import Call, MockModel
from tests.support.harness import ADMIN_TOKEN, eventually
from towline.adapters.sandbox.workspace import MEMBER
from towline.sdk.connect.entries import program

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
ONLY_CLAUDE = pytest.mark.parametrize("connected", [real_clis.Claude], indirect=True)


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def towline(serve):
    return serve({"hooks": {"commands": {"touch deployed": "deploy"}}})


@pytest.fixture(params=[real_clis.Claude, real_clis.Codex, real_clis.Gemini], ids=lambda kind: kind.name)
def connected(request, tmp_path):
    """`connected(towline)` is a CLI in a repository, connected to that server."""
    real_clis.install()
    with closing(MockModel()) as model:
        yield partial(request.param, model=model, home=tmp_path / "home", cwd=repository(tmp_path / "api"))


@pytest.fixture
def cli(connected, towline):
    return connected(towline)


def agents_of(cli):
    return [
        agent
        for agent in cli.towline.admin("agents.list")["agents"]
        if agent["identity"].startswith(cli.name)
    ]


def responses_booked(cli):
    return Decimal(cli.towline.admin("budgets.status")["spent_usd"]) / Decimal(cli.response_usd)


def test_history_reaches_the_model_and_usage_is_booked_once(towline, cli):
    towline.agent("reviewer")("messages.post", text="The schema is frozen today")
    cli.run(cli.write("a.txt"), cli.write("b.txt"))
    [agent] = agents_of(cli)
    assert (
        "The schema is frozen today" in cli.model.requests[0] and agent["identity"] in cli.model.requests[0]
    )
    assert (cli.cwd / "b.txt").exists()
    assert (len(cli.model.requests), responses_booked(cli)) == (3, 3)
    assert (agent["state"], towline.admin("leases.list")["leases"]) == ("idle", [])


def test_a_colliding_edit_and_command_are_denied(towline, cli):
    holder = towline.agent("reviewer")
    holder("leases.acquire", resources=["repo:acme/api/taken.txt", "deploy"])
    cli.permissions = cli.may_run_commands
    cli.run(cli.write("taken.txt"), cli.shell("touch deployed"), cli.write("free.txt"))
    assert sorted(path.name for path in cli.cwd.iterdir()) == [".git", "free.txt"]
    assert f"taken.txt` is held by {holder.identity}" in cli.model.requests[1]
    assert f"`deploy` is held by {holder.identity}" in cli.model.requests[2]


def test_slack_replies_arrive_mid_turn_and_block_the_stop(slack, serve, connected):
    towline = slack.serve(serve)

    def reply(text, step):
        slack.reply(slack.find("Starting on the migration"), text, MEMBER)
        eventually(lambda: text in towline.admin("threads.context")["prompt"])
        return step

    cli = connected(towline)
    cli.run(
        cli.tool("postMessage", text="Starting on the migration"),
        lambda: reply("Use staging", cli.write("a.txt")),
        lambda: reply("Add a test too", "Finished."),
    )
    first_seen = [
        next(i for i, body in enumerate(cli.model.requests) if text in body)
        for text in ("Use staging", "Add a test too")
    ]
    assert (first_seen, len(cli.model.requests)) == ([2, 3], 4)


def test_doctor_names_what_keeps_hooks_from_firing_and_sees_them_fire(towline, connected):
    def doctor():
        findings = json.loads(cli.output_of([sys.executable, "-m", "towline.cli", "doctor", "--json"]))
        [hooks] = [finding for finding in findings["findings"] if finding["check"] == "hooks"]
        return hooks["status"], hooks["message"]

    cli = connected(towline, trusted=False)
    if cli.name != "claude":
        status, message = doctor()
        assert status == "fault" and "untrusted" in message
    cli.trust()
    assert doctor()[0] == "note"
    cli.run()
    assert doctor()[0] == "ok"
    if cli.name == "codex":
        hooks = cli.home / ".codex/hooks.json"
        hooks.write_text(hooks.read_text().replace('"timeout": 15', '"timeout": 16'))
        assert doctor()[0] == "fault"


def test_the_command_in_an_agents_shell_is_that_agent_and_not_the_admin(towline, cli):
    (cli.home / "admin-token").write_text(ADMIN_TOKEN)
    local = {"url": towline.url, "data_dir": str(cli.home)}
    (cli.home / ".towline/local-server.json").write_text(json.dumps(local))
    cli.permissions, command = cli.may_run_commands, program("towline")
    cli.run(cli.shell(f"{command} budget bypass 7d mine; {command} lease acquire gpu"))
    [agent], [lease] = agents_of(cli), towline.admin("leases.list")["leases"]
    assert lease["holder"] == agent["identity"]
    assert "Ask an operator" in cli.model.requests[1] and not towline.events("budget.bypass")


@pytest.mark.parametrize("connected", [real_clis.Gemini], indirect=True)
def test_a_resumed_session_remembers_its_first_prompt(cli):
    cli.output_of(cli.command("Remember the albatross"))
    cli.output_of([*cli.command("Go on"), "--resume", "latest"])
    assert "You are gemini@" in cli.model.requests[0] and "albatross" in cli.model.requests[-1]


def test_the_cap_blocks_a_prompt(towline, cli):
    towline.admin("budgets.set", limit_usd="100")
    towline.agent("reviewer")("spend.record", id="earlier", usd="156")
    output = cli.run()
    assert cli.model.requests == []
    # Without its interface, Codex prints only that a hook blocked the prompt.
    assert ("Blocked" if cli.name == "codex" else "/towline bypass") in output


def test_a_dead_server_stops_nothing_and_its_usage_is_booked_later(towline, cli):
    towline.stop()
    cli.run(cli.write("a.txt"))
    assert (cli.cwd / "a.txt").exists() and len(cli.model.requests) == 2
    towline.start()
    cli.run()
    assert responses_booked(cli) == 3


@pytest.mark.parametrize("token_from", ["file", "environment"])
def test_two_sessions_in_one_folder_each_share_an_identity_with_their_tools(towline, cli, token_from):
    if token_from == "environment":
        cli.environment |= {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.token(f"{cli.name}-ci")}
    both_started = threading.Barrier(2, timeout=120)

    def lease():
        return cli.tool("acquireLease", resource=f"gpu:{both_started.wait()}")

    with ThreadPoolExecutor() as pool:
        first = pool.submit(cli.run, lease)
        eventually(lambda: both_started.n_waiting or first.done(), 120)
        cli.run(lease)
        first.result()
    holders = sorted(lease["holder"] for lease in towline.admin("leases.list")["leases"])
    assert len(set(holders)) == 2 and holders == sorted(agent["identity"] for agent in agents_of(cli))
    for lease in towline.admin("leases.list")["leases"]:
        assert any(lease["holder"] in body and str(lease["lease_id"]) in body for body in cli.model.requests)


@pytest.mark.parametrize("connected", [real_clis.Codex], indirect=True)
def test_a_patch_sent_as_a_command_is_an_edit(towline, cli):
    (cli.cwd / "src").mkdir()
    towline.agent("reviewer")("leases.acquire", resource="repo:acme/api/src/taken.txt")
    patches = (cli.write(name).arguments for name in ("taken.txt", "free.txt"))
    cli.run(*(cli.shell(f"cd src && apply_patch <<'EOF'\n{patch}EOF") for patch in patches))
    assert [path.name for path in (cli.cwd / "src").iterdir()] == ["free.txt"]


@ONLY_CLAUDE
def test_a_worker_answers_each_thread_through_the_cli_and_books_the_task(slack, serve, connected):
    def interrupt():
        slack.reply(slack.find("fix the flaky test"), "Use staging", MEMBER)
        towline.person()("messages.tell", to="worker", text="What time is it?")
        eventually(lambda: "Use staging" in towline.admin("threads.context")["prompt"])
        return cli.write("a.txt")

    towline = slack.serve(serve)
    cli = connected(towline)
    cli.environment |= {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": towline.token("worker")}
    cli.model.steps = [interrupt, "Fixed on staging.", "Noon.", "It raced."]
    with cli.started([sys.executable, "-m", "towline.cli", "work", "--", *cli.interactive(), "-p"]):
        slack.ask("/towline task fix the flaky test")
        eventually(lambda: len(cli.model.requests) == 3, 120)
        answer = slack.find("Fixed on staging.")
        assert slack.find("Noon.")["thread_ts"] == slack.find("What time is it?")["ts"]
        slack.say("Why?", thread_ts=answer["thread_ts"])
        assert slack.find("It raced.")["thread_ts"] == answer["thread_ts"]
        eventually(lambda: responses_booked(cli) == 4)
        eventually(lambda: towline.admin("tasks.get", task_id=1)["state"] == "done")
    assert "Use staging" in cli.model.requests[1] and (cli.cwd / "a.txt").exists()
    entries = towline.admin("ledger.entries")["entries"]
    assert {entry["identity"] for entry in entries} == {answer["username"]}
    assert sum(entry["task_id"] == 1 for entry in entries) >= 2


@ONLY_CLAUDE
def test_a_commands_write_is_noticed_among_several_tools_of_one_response(towline, cli):
    git(cli.cwd, "commit", "--allow-empty", "--message", "Begin")
    towline.agent("reviewer")("leases.acquire", resource="repo:acme/api/taken.txt")
    cli.permissions = cli.may_run_commands
    batch = [cli.write("a.txt"), cli.shell("sleep 1; echo mine > taken.txt"), cli.write("b.txt")]
    cli.run(batch, lambda: eventually(lambda: towline.events("lease.overwritten")) and cli.write("c.txt"))
    assert "Your command changed `repo:acme/api/taken.txt`" in cli.model.requests[-1]
    assert responses_booked(cli) == 3


@ONLY_CLAUDE
def test_a_permission_request_shows_as_blocked(towline, cli):
    cli.environment["TOWLINE_SHARE"] = "0"
    cli.run(cli.shell("python3 -c pass"))
    changes = [(event["data"]["state"], event["data"]["reason"]) for event in towline.events("agent.state")]
    blocked = ("blocked", "Waiting for permission to use Bash")
    assert changes == [("working", None), blocked, ("working", None), ("idle", None)]


@ONLY_CLAUDE
def test_a_subagent_edits_its_parents_file_and_is_metered(towline, cli):
    task = {
        "description": "Help",
        "prompt": "Help",
        "subagent_type": "general-purpose",
        "run_in_background": False,
    }
    read = Call("Read", {"file_path": str(cli.cwd / "a.txt")})
    edit = Call("Edit", read.arguments | {"old_string": "text", "new_string": "better"})
    cli.run(cli.write("a.txt"), Call("Agent", task), read, edit)
    assert (cli.cwd / "a.txt").read_text() == "better"
    assert responses_booked(cli) == len(cli.model.requests) == 6


@ONLY_CLAUDE
def test_a_terminal_session_is_woken_cleared_and_closed(towline, cli):
    settings = cli.home / ".claude.json"
    first_run = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["made-up"]},
        "projects": {str(cli.cwd): {"hasTrustDialogAccepted": True}},
    }
    settings.write_text(json.dumps(json.loads(settings.read_text()) | first_run))
    screen, terminal = pty.openpty()

    def show():
        with suppress(OSError):
            while text := os.read(screen, 65536):
                print(text.decode(errors="replace"))

    def enter(line, done):
        os.write(screen, line.encode())
        # A return that arrives together with other keys is taken for part of a paste.
        return eventually(lambda: time.sleep(0.3) or done() or not os.write(screen, b"\r"), 60)

    threading.Thread(target=show, daemon=True).start()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with cli.started(cli.interactive(), start_new_session=True, **streams) as process:
        for text in ("Before any prompt", "After a turn"):
            eventually(lambda: towline.server.dispatcher.traffic.waiters and agents_of(cli), 60)
            towline.person()("messages.tell", to=agents_of(cli)[0]["identity"], text=text)
            eventually(lambda text=text: any(text in body for body in cli.model.requests), 60)
            eventually(lambda: agents_of(cli)[0]["state"] == "idle", 60)

        # A cleared session is a new one, though its MCP server is the same process.
        [before] = agents_of(cli)
        enter("/clear", lambda: len(agents_of(cli)) == 2)
        cli.model.steps = [cli.tool("acquireLease", resource="gpu")]
        [lease] = enter("Take the GPU", lambda: towline.admin("leases.list")["leases"])
        assert {agent["identity"] for agent in agents_of(cli)} - {before["identity"]} == {lease["holder"]}

        towline.stop()
        enter("/exit", lambda: process.poll() is not None)
    os.close(terminal)
    os.close(screen)
