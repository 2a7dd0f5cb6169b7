"""An agent's request for permission, as a person is shown it."""

import hashlib
import json
from pathlib import Path

from towline.sdk.hook import prompts
from towline.sdk.shapes import Json


def is_hidden(path: Path) -> bool:
    """Git's and the agents' own settings are in such files, and can run commands."""
    return any(part.startswith(".") for part in path.parts)


def is_edit_within(tool_call: Json, folder: Path) -> bool:
    """Hidden files are left out."""
    paths = [each["path"] for each in tool_call.get("locations") or []]
    paths += [each["path"] for each in _diffs(tool_call)]
    if tool_call.get("kind") != "edit" or not paths:
        return False
    root = folder.resolve()
    for path in paths:
        file = (root / path).resolve()
        if not file.is_relative_to(root) or is_hidden(file.relative_to(root)):
            return False
    return True


def as_request(tool_call: Json) -> Json:
    """The fields of `approvals.relay` that say what is asked for."""
    tool = str(tool_call.get("name") or tool_call.get("kind") or "a tool")
    return prompts.permission({"tool_name": tool, "tool_input": _effect(tool_call)})


def fingerprint(tool_call: Json) -> str:
    """The same when a resumed session makes the same request again."""
    effect = _effect(tool_call)
    if "command" in effect:
        effect.pop("description", None)
    return hashlib.sha256(json.dumps([tool_call.get("kind"), effect], sort_keys=True).encode()).hexdigest()


def _effect(tool_call: Json) -> Json:
    if isinstance(given := tool_call.get("rawInput"), dict) and given:
        return dict(given)
    effect = {"command" if tool_call.get("kind") == "execute" else "action": tool_call.get("title") or ""}
    if paths := [each["path"] for each in tool_call.get("locations") or []]:
        effect["path"] = ", ".join(paths)
    for each in tool_call.get("content") or []:
        if text := each.get("content", {}).get("text"):
            effect["note"] = f"{effect.get('note', '')}\n{text}".strip()
    for diff in _diffs(tool_call):
        effect[f"new text of {diff['path']}"] = diff.get("newText") or ""
    return effect


def _diffs(tool_call: Json) -> list[Json]:
    return [each for each in tool_call.get("content") or [] if each.get("type") == "diff"]
