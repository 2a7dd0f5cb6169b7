"""The hook's process against a real server, one moment at a time."""

import json
import re
from decimal import Decimal

import pytest

from tests.hooks.conftest import RESPONSE_USD, respond
from tests.support.harness import Api, eventually

ONE_DATABASE = pytest.mark.parametrize("database", ["sqlite"])


def api_of(towline, hook):
    """Starts the session, and calls operations as its identity."""
    identity = re.search(r"You are (\S+)", hook.context("SessionStart"))[1]
    return Api(towline, hook.environment["TOWLINE_TOKEN"], identity)


def tell(towline, agent, text, **options):
    return towline.person()("messages.tell", to=agent.identity, text=text, **options)


def state(towline, agent):
    [found] = [each for each in towline.admin("agents.list")["agents"] if each["identity"] == agent.identity]
    return found["state"], found["reason"]


def leased(towline):
    return sorted(lease["resource"] for lease in towline.admin("leases.list")["leases"])


def responses_booked(towline):
    return Decimal(towline.admin("budgets.status")["spent_usd"]) / Decimal(RESPONSE_USD)


def denial(output):
    assert output["hookSpecificOutput"]["permissionDecision"] == "deny"
    return output["hookSpecificOutput"]["permissionDecisionReason"]


def test_a_turn_from_start_to_stop(towline, hook):
    towline.agent("codex")("messages.post", text="The schema is frozen today")
    briefing = hook.context("SessionStart")
    assert "The schema is frozen today" in briefing and "repo:acme/api/" in briefing
    agent = api_of(towline, hook)

    assert hook("UserPromptSubmit", prompt="Fix it") is None
    assert state(towline, agent) == ("working", None)
    assert hook.edit("src/app.py") is None
    assert leased(towline) == ["repo:acme/api/src/app.py"]
    assert hook("PermissionRequest", tool_name="Bash") is None
    assert state(towline, agent) == ("blocked", "Waiting for permission to use Bash")
    respond(hook.transcript)
    assert hook("PostToolUse") is None
    assert (state(towline, agent), responses_booked(towline)) == (("working", None), 1)
    respond(hook.transcript)
    assert hook("Stop") is None
    assert (state(towline, agent), responses_booked(towline), leased(towline)) == (("idle", None), 2, [])


def test_a_colliding_edit_is_denied_until_the_lease_ends(towline, hook_for):
    first, second = hook_for(towline), hook_for(towline)
    holder = api_of(towline, first)
    first.edit("app/[id]*.py")
    towline.advance(200)
    first("PostToolUse")
    towline.advance(200)
    reason = denial(second.edit("app/../app/[id]*.py"))
    assert (
        holder.identity in reason and re.search(r"until \d\d:\d\d UTC", reason) and "acquireLease" in reason
    )
    assert second.edit("app/[id]s.py") is None
    towline.advance(101)
    towline.tick()
    assert second.edit("app/[id]*.py") is None
    assert holder("inbox.list")["items"] == []


def test_a_patch_leases_all_its_files_or_none(towline, hook_for):
    codex, other = hook_for(towline, "codex"), towline.agent()
    patch = (
        "*** Begin Patch\r\n*** Add File: a.py\r\n+*** Add File: quoted\n*** Update File: b.py\n"
        "*** Move to: lib/c d.py\n*** Delete File: e.py\n*** End Patch"
    )
    lease = other("leases.acquire", resource="repo:acme/api/lib", reason="moving it")
    assert "moving it" in denial(codex("PreToolUse", tool_name="apply_patch", tool_input={"command": patch}))
    assert leased(towline) == ["repo:acme/api/lib"]
    other("leases.release", lease_id=lease["lease_id"])
    assert codex("PreToolUse", tool_name="apply_patch", tool_input={"command": patch}) is None
    assert leased(towline) == [f"repo:acme/api/{name}" for name in ("a.py", "b.py", "e.py", "lib/c d.py")]


@ONE_DATABASE
def test_an_agents_own_lease_lets_it_edit_and_outlasts_its_stop(towline, hook):
    api_of(towline, hook)("leases.acquire", resource="repo:acme/api", owner="refactoring")
    assert hook.edit("a.py") is None
    hook("Stop")
    assert leased(towline) == ["repo:acme/api"]


def test_subagents_take_over_from_their_parent_and_keep_each_other_out(towline, hook):
    agent = api_of(towline, hook)
    hook.edit("a.py")
    assert hook.edit("a.py", agent_id="one") is None
    assert "(one)" in denial(hook.edit("a.py", agent_id="two"))
    hook("Stop")
    tell(towline, agent, "For the main agent")
    assert hook("PostToolUse", agent_id="one") is None
    assert (leased(towline), state(towline, agent)[0]) == (["repo:acme/api/a.py"], "idle")
    respond(hook.transcript.with_suffix("") / "subagents" / "agent-one.jsonl")
    assert hook("SubagentStop", agent_id="one") is None
    assert (leased(towline), responses_booked(towline)) == ([], 1)


@ONE_DATABASE
def test_a_command_takes_the_lease_that_the_config_ties_to_it(serve, hook_for):
    towline = serve({"hooks": {"commands": {"terraform apply": "deploy"}}})
    first, second = hook_for(towline), hook_for(towline)
    assert first.run("cd infra && terraform -chdir=prod apply -auto-approve") is None
    assert second.run("terraform plan") is None
    assert "`deploy` is held" in denial(second.run("terraform apply"))
    first("SessionEnd")
    assert second.run("terraform apply") is None


def test_the_cap_blocks_a_prompt_until_the_limit_is_raised(towline, hook):
    towline.admin("budgets.set", limit_usd="0.01")
    respond(hook.transcript, 3)
    output = hook("UserPromptSubmit")
    assert output["decision"] == "block"
    assert re.search(r"\d\d:\d\d", output["reason"]) and "/towline bypass" in output["reason"]
    towline.admin("budgets.set", limit_usd="1")
    assert hook("UserPromptSubmit") is None


def test_an_item_is_read_only_once_the_next_call_confirms_it(towline, hook):
    agent = api_of(towline, hook)
    thread = tell(towline, agent, "Use the staging database")["thread"]
    lost = hook.start("PostToolUse")
    lost.stdout.close()
    lost.wait()
    lost.stderr.close()
    assert "Use the staging database" in hook.context("PostToolUse")
    assert len(agent("inbox.list")["items"]) == 1
    assert hook("PreToolUse", tool_name="mcp__towline__postMessage", tool_input={}) is None
    assert agent("inbox.list")["items"] == []
    assert agent("messages.post", thread=thread, text="Will do")["status"] == "ok"


@ONE_DATABASE
def test_a_message_edited_after_it_was_shown_is_shown_again(slack, serve, hook_for):
    towline = slack.serve(serve)
    hook = hook_for(towline)
    agent = api_of(towline, hook)
    agent("messages.post", text="Where to?")
    reply = slack.reply(slack.find("Where to?"), "Production")
    eventually(lambda: agent("inbox.list")["items"])
    assert "Production" in hook.context("PostToolUse")
    slack.edit(reply, "Staging")
    eventually(lambda: agent("inbox.list")["items"][0]["text"] == "Staging")
    assert "Staging" in hook("Stop")["reason"]


@ONE_DATABASE
def test_an_item_shown_as_the_session_ends_stays_unread(towline, hook):
    agent = api_of(towline, hook)
    tell(towline, agent, "One more thing")
    hook("PostToolUse")
    hook("SessionEnd")
    hook("SessionStart", source="resume")
    assert "One more thing" in hook.context("UserPromptSubmit")


def test_a_prompt_shows_what_is_new_in_the_agents_threads_once(towline, hook):
    agent, other = api_of(towline, hook), towline.agent("codex")
    thread = agent("messages.post", text="Migrating now")["thread"]
    other("threads.context", thread=thread)
    other("messages.post", thread=thread, text="Mind the index")
    tell(towline, agent, "And the backup", thread=thread)
    context = hook.context("UserPromptSubmit")
    assert context.count("Mind the index") == context.count("And the backup") == 1
    assert hook("UserPromptSubmit") is None


def test_unread_items_block_a_stop_up_to_the_cap(serve, hook_for):
    towline = serve({"hooks": {"max_stop_blocks": 2}})
    hook = hook_for(towline)
    agent = api_of(towline, hook)
    for number in range(2):
        tell(towline, agent, f"Request {number}")
        output = hook("Stop")
        assert output["decision"] == "block" and output["reason"].count("Request") == 1
        assert state(towline, agent)[0] == "working"
    tell(towline, agent, "Request 2")
    assert hook("Stop").keys() == {"systemMessage"}
    assert state(towline, agent)[0] == "idle"
    assert "Request 2" in hook.context("UserPromptSubmit")


@ONE_DATABASE
def test_context_fits_and_says_what_it_left_out(towline, hook):
    agent = api_of(towline, hook)
    for number in range(4):
        tell(towline, agent, f"Part {number} " + "語" * (9_000 if number == 3 else 1_200))
    contexts = [hook.context(name) for name in ("PostToolUse", "PostToolUse", "PostToolUse", "SessionStart")]
    assert all(len(context.encode()) < 10_000 and "left out" in context for context in contexts)
    assert re.findall(r"Part (\d)", "".join(contexts[:3])) == ["0", "1", "2", "3"]


@ONE_DATABASE
def test_gemini_is_answered_in_its_own_words(towline, hook_for):
    gemini = hook_for(towline, "gemini")
    assert gemini("SessionStart") is None
    identity = re.search(r"You are (\S+)", gemini.context("BeforeAgent"))[1]
    assert gemini("BeforeAgent") is None
    agent = Api(towline, gemini.environment["TOWLINE_TOKEN"], identity)
    towline.agent()("leases.acquire", resource="repo:acme/api/a.py")
    assert gemini("BeforeTool", tool_name="replace", tool_input={"file_path": "a.py"})["decision"] == "deny"
    gemini("Notification", notification_type="ToolPermission", message="rm secret", details={"type": "exec"})
    assert state(towline, agent) == ("blocked", "Waiting for permission to run a command")
    tell(towline, agent, "Not yet")
    assert gemini("AfterAgent")["decision"] == "deny"


@ONE_DATABASE
def test_an_interrupted_turn_ends_when_the_cli_reports_that_it_is_idle(towline, hook):
    agent = api_of(towline, hook)
    hook.edit("a.py")
    hook("Notification", notification_type="idle_prompt")
    assert (state(towline, agent)[0], leased(towline)) == ("idle", [])


@ONE_DATABASE
def test_events_need_only_their_name_and_session(towline, hook):
    bare = {"cwd": None, "transcript_path": None}
    agent = api_of(towline, hook)
    assert hook.edit("a.py", **bare) is None
    assert hook("PreToolUse", tool_name="Bash", tool_input=None, **bare) is None and not hook.stderr
    assert hook("SubagentStop", **bare) is None
    assert (state(towline, agent)[0], leased(towline)) == ("working", ["repo:acme/api/a.py"])


@ONE_DATABASE
def test_under_a_worker_the_gate_the_stop_and_other_threads_are_left_to_it(towline, hook):
    agent = api_of(towline, hook)
    thread = tell(towline, agent, "This thread")["thread"]
    tell(towline, agent, "Another thread")
    towline.admin("fleet.pause")
    hook.environment["TOWLINE_THREAD"] = str(thread)
    assert "postMessage" not in hook.context("SessionStart")
    assert hook("UserPromptSubmit") is None
    shown = hook.context("PostToolUse")
    assert "This thread" in shown and "Another thread" not in shown
    assert hook("Stop") is None and state(towline, agent)[0] == "working"
    assert [item["text"] for item in agent("inbox.list")["items"]] == ["Another thread"]


@ONE_DATABASE
def test_a_lent_identity_is_used(towline, hook):
    worker = towline.agent("worker")
    hook.environment |= {"TOWLINE_TOKEN": worker.token, "TOWLINE_AGENT": worker.identity}
    assert api_of(towline, hook).identity == worker.identity


@ONE_DATABASE
def test_a_session_carries_on_with_a_new_token(towline, hook):
    hook("SessionStart")
    hook.environment["TOWLINE_TOKEN"] = towline.token("renamed")
    assert hook.edit("a.py") is None
    assert towline.admin("leases.list")["leases"][0]["holder"].startswith("renamed@")


def test_a_person_wakes_an_idle_agent_once_and_an_agent_never(towline, hook):
    def wake(number):
        return agent("hooks.event", host="h", session="s", moment="idle", waker=number)["decision"]

    agent = api_of(towline, hook)
    towline.agent("codex")("messages.post", text="Hello", to=[agent.identity])
    assert wake(2) == "wait"
    hook("UserPromptSubmit")
    tell(towline, agent, "Are you there?")
    assert wake(2) == "wait"
    hook("StopFailure")
    towline.admin("fleet.pause")
    assert wake(2) == "wait"
    towline.admin("fleet.resume")
    assert [wake(1), wake(2), wake(2)] == ["proceed", "wake", "wait"]


@ONE_DATABASE
def test_the_waker_waits_only_in_an_open_session_and_only_the_newest_waits(towline, hook):
    def waiting():
        process = hook.start("Stop", "--wake")
        eventually(lambda: towline.server.dispatcher.traffic.waiters, 60)
        return process

    agent = api_of(towline, hook)
    assert hook.finish(hook.start("Stop", "--wake")) is None
    hook.environment["CLAUDE_CODE_SESSION_ATTENDED"] = "1"
    older, newer = waiting(), hook.start("Stop", "--wake")
    hook.finish(older)
    tell(towline, agent, "Are you there?")
    assert "Slack" in newer.communicate(timeout=60)[1] and newer.returncode == 2
    last = waiting()
    hook("SessionEnd")
    hook.finish(last)


def test_bad_usage_is_named_and_stops_nothing(towline):
    event = {"host": "h", "session": "s", "moment": "prompt"}
    usage = [{"id": "one", "usd": RESPONSE_USD}, {"id": "two\0"}, {"id": "three", "usd": "-1"}]
    answer = towline.agent()("hooks.event", usage=usage, **event)
    assert answer["decision"] == "proceed" and "could not book 2" in answer["warnings"][0]
    assert responses_booked(towline) == 1


def test_a_cursor_marks_only_its_own_agents_items(towline):
    mine, theirs = towline.agent(), towline.agent()
    tell(towline, theirs, "Private")
    event = {"host": "h", "session": "s", "moment": "after_tool"}
    cursor = theirs("hooks.event", **event)["cursor"]
    mine("hooks.event", cursor=cursor, **event)
    mine("hooks.event", cursor=json.dumps(json.loads(cursor) | {"reader": mine.identity}), **event)
    assert len(theirs("inbox.list")["items"]) == 1
    assert mine.fails("hooks.event", cursor="{", **event)["code"] == "bad_cursor"


@ONE_DATABASE
@pytest.mark.parametrize("tool", ["Monitor", "PowerShell"])
def test_every_tool_that_runs_a_command_takes_its_lease(serve, hook_for, tool):
    towline = serve({"hooks": {"commands": {"terraform apply": "deploy"}}})
    assert hook_for(towline)("PreToolUse", tool_name=tool, tool_input={"command": "terraform apply"}) is None
    assert leased(towline) == ["deploy"]
