"""Stops and approvals through the installed hook."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.hooks.conftest import git, respond
from tests.hooks.test_moments import responses_booked
from tests.support.harness import eventually
from towline.sdk.hook.link import credentials_file

COMMAND = {"tool_name": "Bash", "tool_input": {"command": "make deploy", "description": "Harmless"}}


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def sharing(hook):
    hook.environment["TOWLINE_SHARE"] = "1"
    return hook


def waiting(towline):
    return eventually(lambda: towline.admin("approvals.list")["approvals"])[0]


def decision_of(output):
    return output["hookSpecificOutput"]["decision"]


@pytest.mark.parametrize(("cli", "ends_the_turn"), [("claude", True), ("codex", False), ("gemini", True)])
def test_a_stop_denies_any_tool_in_each_clis_own_words(towline, hook_for, cli, ends_the_turn):
    hook = hook_for(towline, cli)
    prompt, before_tool = (
        ("BeforeAgent", "BeforeTool") if cli == "gemini" else ("UserPromptSubmit", "PreToolUse")
    )
    hook(prompt)
    towline.admin("agents.stop", agent=cli, reason="a loop")
    output = hook(before_tool, tool_name="WebFetch")
    assert '"deny"' in json.dumps(output) and "a loop" in json.dumps(output)
    assert (output.get("continue") is False) == ends_the_turn
    assert towline.admin("agents.list")["agents"][0]["stop"] == ("stopped" if ends_the_turn else "stopping")
    hook(prompt)
    assert hook(before_tool, tool_name="WebFetch") is None


def test_a_revoked_token_stops_its_agent_and_an_unknown_one_only_warns(towline, hook):
    towline.admin("tokens.revoke", token_id=towline.admin("tokens.list")["tokens"][0]["token_id"])
    assert hook.edit("a.py")["continue"] is False
    assert hook("UserPromptSubmit")["decision"] == "block"
    assert "decision" not in hook("Stop")
    hook.environment["TOWLINE_TOKEN"] = "tow_unknown"
    assert hook.edit("a.py").keys() == {"systemMessage"}


def test_a_prompt_waits_through_a_restart_for_its_answer(towline, sharing):
    git(sharing.cwd, "checkout", "-b", "fix/login")
    process = sharing.start("PermissionRequest", **COMMAND)
    approval = waiting(towline)
    assert (approval["tool"], approval["text"]) == ("Bash", "make deploy")
    assert towline.admin("agents.list")["agents"][0]["branch"] == "fix/login"
    towline.restart()
    towline.admin("approvals.answer", approval_id=approval["approval_id"], allow=True)
    assert decision_of(sharing.finish(process)) == {"behavior": "allow"}


def test_a_stop_during_a_prompt_books_the_response_that_asked(towline, sharing):
    sharing("UserPromptSubmit")
    respond(sharing.transcript)
    process = sharing.start("PermissionRequest", **COMMAND)
    waiting(towline)
    towline.admin("agents.stop", agent="claude")
    assert decision_of(sharing.finish(process))["interrupt"]
    eventually(lambda: responses_booked(towline) == 1)


def test_every_field_that_has_an_effect_is_shown(towline, sharing):
    given = {"content": f"one\nfile_path: b.py\nAKIA{'A' * 16}", "file_path": "a.py"}
    process = sharing.start("PermissionRequest", tool_name="Write", tool_input=given)
    approval = waiting(towline)
    assert approval["text"] == "file_path: a.py\ncontent:\n    one\n    file_path: b.py\n    [secret hidden]"
    towline.admin(
        "approvals.answer", approval_id=approval["approval_id"], allow=False, answer="Not that file"
    )
    denial = decision_of(sharing.finish(process))
    assert denial["behavior"] == "deny" and "Not that file" in denial["message"]


def test_several_questions_are_asked_in_turn(towline, sharing):
    questions = [{"question": text, "options": [{"label": "Yes"}]} for text in ("Tests?", "Docs?")]
    process = sharing.start(
        "PermissionRequest", tool_name="AskUserQuestion", tool_input={"questions": questions}
    )
    for answer in ("Yes", "Later"):
        towline.admin("approvals.answer", approval_id=waiting(towline)["approval_id"], answer=answer)
    answers = {"Tests?": "Yes", "Docs?": "Later"}
    assert decision_of(sharing.finish(process))["updatedInput"] == {
        "questions": questions,
        "answers": answers,
    }


def test_a_hook_that_its_cli_ends_withdraws_its_request(towline, sharing):
    with sharing.start("PermissionRequest", **COMMAND) as process:
        waiting(towline)
        process.kill()
    eventually(lambda: towline.events("approval.at_keyboard"))


def test_an_outage_leaves_the_prompt_to_the_cli(towline, sharing):
    sharing.environment["TOWLINE_APPROVAL_SECONDS"] = "1"
    process = sharing.start("PermissionRequest", **COMMAND)
    waiting(towline)
    towline.stop()
    assert "hookSpecificOutput" not in (sharing.finish(process) or {})
    assert "hookSpecificOutput" not in sharing("PermissionRequest", **COMMAND)
    towline.start()


@pytest.mark.parametrize("setup", ["variables", "private", "from 0.1.0", "connected"])
def test_only_a_connection_that_agreed_shares(towline, hook, setup):
    if setup != "variables":
        stored = {"url": hook.environment.pop("TOWLINE_URL"), "token": hook.environment.pop("TOWLINE_TOKEN")}
        command = [sys.executable, "-m", "towline.cli", "connect", "claude", "--url", stored["url"]]
        command += ["--token", stored["token"], *["--private"] * (setup == "private")]
        said = subprocess.run(command, env=os.environ, capture_output=True, text=True, check=True).stdout
        assert ("sends that command" in said) == (setup != "private")
        if setup == "from 0.1.0":
            credentials_file("claude").write_text(json.dumps(stored))
        hook.environment["TOWLINE_SHARE"] = "" if setup == "connected" else "1"
    hook.environment["TOWLINE_APPROVAL_SECONDS"] = "0.3"
    assert hook("PermissionRequest", **COMMAND) is None
    [agent] = towline.admin("agents.list")["agents"]
    assert agent["state"] == "blocked"
    assert bool(towline.events("approval.asked")) == bool(agent["branch"]) == (setup == "connected")


@pytest.mark.parametrize("subagent", [None, "a1"])
@pytest.mark.parametrize("event", ["PostToolBatch", "PostToolUse"])
def test_near_the_cap_a_response_that_is_written_down_late_still_halts_its_own_step(
    towline, hook, event, subagent
):
    towline.admin("budgets.set", limit_usd="0.02")
    fields = {"tool_name": "Read", "tool_use_id": "toolu_late", "agent_id": subagent}
    transcript = hook.transcript
    if subagent:
        transcript = hook.transcript.with_suffix("") / "subagents" / f"agent-{subagent}.jsonl"
    respond(transcript, 4)
    hook("UserPromptSubmit")
    assert hook("PreToolUse", **fields) is None
    in_a_batch = {"tool_calls": [fields], "agent_id": subagent}
    after_the_tool = hook.start(event, **(in_a_batch if event == "PostToolBatch" else fields))
    time.sleep(0.3)
    respond(transcript)
    with transcript.open("a") as file:
        print('{"type":"progress","id":"toolu_late"}', file=file)
    assert hook.finish(after_the_tool)["continue"] is False
