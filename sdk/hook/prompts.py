"""A CLI's permission prompt or question, as the text that a person is shown."""

import hashlib
import json
import re

from towline.sdk.redaction import HIDDEN, could_conceal, hide_secrets
from towline.sdk.shapes import Json

QUESTION_TOOL = "AskUserQuestion"
PATCH = "*** Begin Patch"
"""Codex gives an edit as a command that begins so."""
MAX_SENT_CHARS = 8_000
MAX_OPTIONS = 10
MAX_OPTION_CHARS = 200

_NAMED_SECRET = re.compile(
    r"""(?x)(
        (?:PASSWORD|PASSWD|_PASS|_PWD|SECRET|TOKEN|(?:API|ACCESS|SECRET|PRIVATE)_?KEY)=["']?
        | --(?:password|passwd|token|secret|client-secret|api-?key)[=\ ]["']?
        | \bcurl\b[^\n;&|]{0,500}?\ (?:-u|--user)[=\ ]["']?[\w.@-]{1,100}:
        | \b(?:mysql|mysqldump|mariadb)\b[^\n;&|]{0,500}?\ -p["']?
        | (?i:(?:authorization:\ (?:basic|bearer|token)|api-key:|-token:)\ )
    )(?![$-])[^\s'"`;&|()<>\\*~\[]+"""
)
"""A password has no shape of its own, but a command line names it."""


def call_name(event: Json) -> str:
    """The same for a tool's prompt and for its result. Claude Code's prompts carry no id."""
    tool, given = event.get("tool_name"), event.get("tool_input")
    named = [tool] if tool == QUESTION_TOOL else [tool, _shown(str(tool), given)]
    return hashlib.sha256(json.dumps([event["session_id"], named]).encode()).hexdigest()[:32]


def permission(event: Json) -> Json:
    """The fields of `approvals.relay` that say what is asked for."""
    tool, given = event["tool_name"], event.get("tool_input", {})
    text = _shown(tool, given) or "(no input)"
    hidden = hide_secrets(text)
    if isinstance(given, dict) and "command" in given and not text.startswith(PATCH):
        hidden = _NAMED_SECRET.sub(rf"\1{HIDDEN}", hidden)
    asked = {"kind": "permission", "tool": tool[:200]} | _fitted(hidden)
    return asked | {"whole": False} if could_conceal(text, hidden) else asked


def question(asked: Json) -> Json:
    """The same for one question of Claude Code's."""
    options = asked.get("options", [])[:MAX_OPTIONS]
    lines = [asked["question"]]
    lines += [f"{each['label']}: {each['description']}" for each in options if each.get("description")]
    if asked.get("multiSelect"):
        lines.append("To choose several, reply with their names.")
    labels = [hide_secrets(each["label"])[:MAX_OPTION_CHARS] for each in options]
    return {"kind": "question", "options": labels} | _fitted(hide_secrets("\n".join(lines)))


def _shown(tool: str, given: object) -> str:
    """Every field that has an effect. A shell command's description is the model's claim, and has none."""
    if not isinstance(given, dict):
        return json.dumps(given)
    fields, lines = dict(given), []
    if isinstance(fields.get("command"), str) and not tool.startswith("mcp"):
        lines.append(fields.pop("command"))
        fields.pop("description", None)
    for name, value in sorted(fields.items(), key=lambda field: ("path" not in field[0], field[0])):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
        # Indented, so that a value's lines cannot pass for other fields.
        lines.append(f"{name}:\n{text}".replace("\n", "\n    ") if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)


def _fitted(text: str) -> Json:
    return {"text": text[:MAX_SENT_CHARS], "whole": len(text) <= MAX_SENT_CHARS}
