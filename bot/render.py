"""A stored message as the arguments of `chat.postMessage`."""

import re
from typing import Any

from towline.bot.text import defuse, escape
from towline.bot.ui import notices
from towline.bot.ui.blocks import without_tables
from towline.core.base.sentence import Sentence
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.messages import extras_of

Json = dict[str, Any]

MAX_PART_CHARS = 3_900
"""Each part is also its post's `text`, which Slack keeps whole up to 4,000 characters."""
MAX_USERNAME_CHARS = 80
EVENT_TYPE = "towline_post"

_FENCE = re.compile(r"^ {0,3}(`{3,20}|~{3,20})([^`\n]{0,30})$", re.MULTILINE)
_FENCE_ROOM = 80


def split(text: str, escaped: bool = False) -> list[str]:
    """The text in parts that each fit a post, broken at a paragraph, line or word where there is one.

    A code block that spans a break is closed before it and opened again after.
    """

    def size(part: str) -> int:
        return len((defuse(part) if escaped else escape(part)).encode("utf-16-le")) // 2

    parts, start, reopen = list[str](), 0, ""
    while start < len(text):
        end = min(len(text), start + MAX_PART_CHARS)
        while (over := size(text[start:end])) > (room := MAX_PART_CHARS - _FENCE_ROOM):
            end = start + (end - start) * room // over
        if end < len(text):
            breaks = (text.rfind(gap, (start + end) // 2, end) for gap in ("\n\n", "\n", " "))
            end = next((at + 1 for at in breaks if at > 0), end)
        part, start, opened = reopen + text[start:end], end, None
        for fence in _FENCE.finditer(part):
            closes = opened is not None and fence[1].startswith(opened[1]) and not fence[2].strip()
            opened = None if closes else opened or fence
        reopen = f"{opened[1]}{'' if escaped else opened[2]}\n" if opened and start < len(text) else ""
        if opened and reopen:
            part += ("" if part.endswith("\n") else "\n") + opened[1]
        parts.append(part)
    return [part for part in parts if part.strip()] or ["(empty)"]


def contents(message: MessageRow) -> list[Json]:
    """The text and blocks of each post that the message takes."""
    extras = extras_of(message)
    if "slack" in extras:
        return _as_given(extras["slack"])
    parts = split(message.text)
    posts: list[Json] = []
    for number, part in enumerate(parts, 1):
        last = number == len(parts)
        if "notice" in extras:
            # Fields belong to the whole text, so a notice that takes several posts goes without them.
            words = Sentence.from_json(extras["parts"]) if "parts" in extras and len(parts) == 1 else part
            blocks = notices.render(
                extras["notice"] if last else "continued", words, extras["data"] if last else {}
            )
        else:
            blocks = [{"type": "markdown", "text": defuse(part)}]
            if note := _note(extras if number == 1 else {}, number, len(parts)):
                blocks.append({"type": "context", "elements": [{"type": "plain_text", "text": note}]})
            blocks += notices.extra_blocks(part)
        posts.append({"text": escape(part), "blocks": blocks})
    return posts


def plainer(content: Json) -> list[Json]:
    """What to post in its place if Slack refuses its blocks, best first."""
    blocks = without_tables(content["blocks"])
    aligned = [content | {"blocks": blocks}] if blocks != content["blocks"] else []
    return [*aligned, {"text": content["text"]}]


def stamp(message: MessageRow, key: str) -> Json:
    """Who a post is from, as its user name and in its metadata."""
    payload = {"key": key, "message_id": message.id, "thread": message.thread_id, "kind": message.kind}
    if task_id := extras_of(message).get("task_id"):
        payload["task_id"] = task_id
    shown: Json = {}
    if message.kind == "agent":
        payload["identity"] = message.author
        shown = {"username": message.speaker, "icon_emoji": ":robot_face:"}
    elif message.kind == "person":
        suffix = " (via Towline)"
        name = message.speaker[: MAX_USERNAME_CHARS - len(suffix)] + suffix
        shown = {"username": name, "icon_emoji": ":speech_balloon:"}
    return shown | {"metadata": {"event_type": EVENT_TYPE, "event_payload": payload}}


def post_key_of(message: Json) -> str | None:
    """The outbox key that a Slack message claims. Anyone can write one, so it proves nothing alone."""
    metadata = message.get("metadata") or {}
    key = (
        (metadata.get("event_payload") or {}).get("key") if metadata.get("event_type") == EVENT_TYPE else None
    )
    return key if isinstance(key, str) and key.isprintable() else None


def _note(extras: Json, number: int, parts: int) -> str:
    notes = [
        f"To {', '.join(extras['to'])}"[:1_000] if "to" in extras else "",
        f"Task {extras['task_id']}" if "task_id" in extras else "",
        f"Part {number} of {parts}" if parts > 1 else "",
    ]
    return " · ".join(filter(None, notes))


def _as_given(given: Json) -> list[Json]:
    """An existing bot's own arguments. Beside blocks, its text is only what a notification shows."""
    first, *rest = split(given["text"], escaped=True) if given.get("text") else [""]
    return [given | {"text": first}, *({"text": part} for part in ([] if given.get("blocks") else rest))]
