"""What each agent CLI calls its events and tools, and how it wants to be answered."""

import re
from collections.abc import Mapping
from pathlib import Path

from towline.sdk.shapes import Json

BATCH_EVENT = "PostToolBatch"
"""It follows all the tools of one response, whether they ran, failed, were denied or do not exist."""

_PATCHED_FILE = r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)"
_PATCH_COMMAND = r"\A(?:cd (\S+) && )?apply_?patch\b"


class Dialect:
    """Claude Code's, which the others vary."""

    name = "claude"
    title = "Claude Code"
    context_bytes = 9_500
    """Claude Code cuts at 10,000 characters and Codex at about 10,000 bytes."""
    edit_tools: tuple[str, ...] = ("Edit", "MultiEdit", "NotebookEdit", "Write")
    shell_tools: tuple[str, ...] = ("Bash", "Monitor", "PowerShell")
    briefs_at_start = True
    can_end_a_turn = True
    writes_transcript_late = True
    """A quick tool may end before the response that called it has been written down."""
    prompts_while_waiting = True
    """Its own permission prompt shows while the hook waits for another answer."""
    followed_tools: str | None = f"^({'|'.join(shell_tools)}|Web.*|mcp__.*)$"
    """Only these have a hook of their own after them, or all if it is None. The rest share their batch's.

    Nothing else shows whether a command ran and until when, or which of several open prompts was answered.
    """
    moments: tuple[tuple[str, str], ...] = (
        ("SessionStart", "start"),
        ("UserPromptSubmit", "prompt"),
        ("PreToolUse", "before_tool"),
        ("PostToolUse", "after_tool"),
        ("PostToolUseFailure", "after_tool"),
        (BATCH_EVENT, "after_tool"),
        ("PermissionRequest", "permission"),
        ("Notification", "notification"),
        ("Stop", "stop"),
        ("SubagentStop", "stop"),
        ("StopFailure", "halt"),
        ("SessionEnd", "end"),
    )
    notifications: tuple[tuple[str, str], ...] = (
        ("permission_prompt", "permission"),
        # No Stop follows an interrupt, so this is the first sign that the turn is over.
        ("idle_prompt", "halt"),
    )

    def moment(self, event: Json) -> str | None:
        """The server's name for an event. Empty if it needs nothing done, None if it is unknown."""
        moment = dict(self.moments).get(event["hook_event_name"])
        if moment == "notification":
            return dict(self.notifications).get(event.get("notification_type", ""), "")
        return self.kind_of_tool(event) if moment == "before_tool" else moment

    def kind_of_tool(self, event: Json) -> str:
        tool = event.get("tool_name")
        return "edit" if tool in self.edit_tools else "command" if tool in self.shell_tools else "tool"

    def subagent(self, event: Json) -> str | None:
        """Even an unnamed subagent must not stop as its agent, which would free that one's leases."""
        return event.get("agent_id") or ("subagent" if event["hook_event_name"] == "SubagentStop" else None)

    def is_attended(self, environment: Mapping[str, str]) -> bool:
        """False where it is known that the CLI has no prompt of its own to show."""
        return not environment.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")

    def files(self, tool_input: Json) -> list[str]:
        return [tool_input[key] for key in ("file_path", "notebook_path") if tool_input.get(key)]

    def waiting_for(self, event: Json) -> str:
        """Empty for a notification, which follows a request and says less than that did."""
        tool = event.get("tool_name")
        if tool == "AskUserQuestion":
            return "Waiting for the answer to a question"
        return f"Waiting for permission to use {tool}" if tool else ""

    def refusal(self, event_name: str, reason: str) -> Json:
        if event_name != "PreToolUse":
            return {"decision": "block", "reason": reason}
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": event_name, **decision}}

    def permission(self, decision: Json) -> Json:
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}

    def allowance(self, event: Json) -> Json:
        """Only for what a person has allowed. A plan is accepted only together with its input."""
        plan = {"updatedInput": event["tool_input"]} if event["tool_name"] == "ExitPlanMode" else {}
        return self.permission({"behavior": "allow"} | plan)

    def halt(self, event_name: str, reason: str) -> Json:
        """Ending the turn does not by itself keep a pending tool from running."""
        if event_name == "PermissionRequest":
            return self.permission({"behavior": "deny", "message": reason, "interrupt": True})
        denial = self.refusal(event_name, reason) if event_name in ("PreToolUse", "BeforeTool") else {}
        return denial | {"continue": False, "stopReason": reason}

    def output(self, event_name: str, answer: Json) -> Json:
        """Never an "allow": that would skip the user's own permission prompt."""
        if answer.get("stopped") and dict(self.moments)[event_name] != "prompt":
            return self.halt(event_name, answer["context"])
        if answer["decision"] == "block":
            return self.refusal(event_name, answer["context"])
        if answer["context"]:
            return {
                "hookSpecificOutput": {"hookEventName": event_name, "additionalContext": answer["context"]}
            }
        return {}


class Codex(Dialect):
    name = "codex"
    title = "Codex"
    edit_tools = ("apply_patch",)
    shell_tools = ("Bash",)
    can_end_a_turn = False
    writes_transcript_late = False
    prompts_while_waiting = False
    followed_tools = None
    moments = (
        ("SessionStart", "start"),
        ("UserPromptSubmit", "prompt"),
        ("PreToolUse", "before_tool"),
        ("PostToolUse", "after_tool"),
        ("PermissionRequest", "permission"),
        ("Stop", "stop"),
        ("SubagentStop", "stop"),
        ("Interrupt", "halt"),
        ("SessionEnd", "end"),
    )

    def kind_of_tool(self, event: Json) -> str:
        kind = super().kind_of_tool(event)
        # Codex also applies a patch that the model sends as a shell command.
        if kind == "command" and re.search(_PATCH_COMMAND, event.get("tool_input", {}).get("command", "")):
            return "edit"
        return kind

    def is_attended(self, environment: Mapping[str, str]) -> bool:
        return True

    def halt(self, event_name: str, reason: str) -> Json:
        """Each tool is denied until the model gives up."""
        if event_name == "PermissionRequest":
            return self.permission({"behavior": "deny", "message": reason})
        if event_name == "PreToolUse":
            return self.refusal(event_name, reason)
        return {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": reason}}

    def files(self, tool_input: Json) -> list[str]:
        patch = tool_input.get("command", "")
        command = re.search(_PATCH_COMMAND, patch)
        folder = command[1].strip("'\"") if command and command[1] else ""
        return [str(Path(folder, file)) for file in re.findall(_PATCHED_FILE, patch)]


class Gemini(Dialect):
    name = "gemini"
    writes_transcript_late = False
    title = "Gemini CLI"
    edit_tools = ("replace", "write_file")
    shell_tools = ("run_shell_command",)
    followed_tools = None
    briefs_at_start = False
    """It would put the briefing before the first prompt, and on resuming it drops prompts that begin so."""
    moments = (
        ("SessionStart", "start"),
        ("BeforeAgent", "prompt"),
        ("BeforeTool", "before_tool"),
        ("AfterTool", "after_tool"),
        ("BeforeModel", "check"),
        ("Notification", "notification"),
        ("AfterAgent", "stop"),
        ("SessionEnd", "end"),
    )
    notifications = (("ToolPermission", "permission"),)

    def waiting_for(self, event: Json) -> str:
        # Its own message can quote the command.
        actions = {"edit": "edit a file", "exec": "run a command"}
        return f"Waiting for permission to {actions.get(event.get('details', {}).get('type'), 'use a tool')}"

    def refusal(self, event_name: str, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}


DIALECTS = {dialect.name: dialect for dialect in (Dialect(), Codex(), Gemini())}
