"""A CLI's permission prompt or question, as the text that a person is shown."""

import hashlib
import json

from towline.sdk.redaction import hide_secrets
from towline.sdk.shapes import Json

QUESTION_TOOL = "AskUserQuestion"
MAX_SENT_CHARS = 8_000
MAX_OPTIONS = 10
MAX_OPTION_CHARS = 200


def call_name(event: Json) -> str:
    """The same for a tool's prompt and for its result. Claude Code's prompts carry no id."""
    tool, given = event.get("tool_name"), event.get("tool_input")
    named = [tool] if tool == QUESTION_TOOL else [tool, _shown(given) if isinstance(given, dict) else given]
    return hashlib.sha256(json.dumps([event["session_id"], named]).encode()).hexdigest()[:32]


def permission(event: Json) -> Json:
    """The fields of `approvals.relay` that say what is asked for."""
    given = event.get("tool_input", {})
    text = _shown(given) if isinstance(given, dict) else json.dumps(given)
    return {"kind": "permission", "tool": event["tool_name"][:200]} | _fitted(text or "(no input)")


def question(asked: Json) -> Json:
    """The same for one question of Claude Code's."""
    options = asked.get("options", [])[:MAX_OPTIONS]
    lines = [asked["question"]]
    lines += [f"{each['label']}: {each['description']}" for each in options if each.get("description")]
    if asked.get("multiSelect"):
        lines.append("To choose several, reply with their names.")
    labels = [hide_secrets(each["label"])[:MAX_OPTION_CHARS] for each in options]
    return {"kind": "question", "options": labels} | _fitted("\n".join(lines))


def _shown(given: Json) -> str:
    """Every field that has an effect. A command's description is the model's own claim, and has none."""
    fields, lines = dict(given), []
    if isinstance(fields.get("command"), str):
        lines.append(fields.pop("command"))
        fields.pop("description", None)
    for name, value in sorted(fields.items(), key=lambda field: ("path" not in field[0], field[0])):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
        # Indented, so that a value's lines cannot pass for other fields.
        lines.append(f"{name}:\n{text}".replace("\n", "\n    ") if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)


def _fitted(text: str) -> Json:
    text = hide_secrets(text)
    return {"text": text[:MAX_SENT_CHARS], "whole": len(text) <= MAX_SENT_CHARS}
