"""A stored message as the arguments of `chat.postMessage`."""

from typing import Any

from slackify_markdown import slackify_markdown

from towline.bot.splitting import split
from towline.bot.text import bare_mentions, defuse, defuse_markdown, escape, escape_but_mentions
from towline.bot.ui import notices, task_card
from towline.bot.ui.blocks import MAX_TEXT_CHARS, Block, section, without_tables
from towline.core.base.sentence import Sentence
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.messages import extras_of

Json = dict[str, Any]

MAX_USERNAME_CHARS = 80
EVENT_TYPE = "towline_post"


def contents(message: MessageRow) -> list[Json]:
    """The text and blocks of each post that the message takes."""
    extras = extras_of(message)
    if "slack" in extras:
        return _as_given(extras["slack"])
    parts = split(message.text) if "notice" in extras else _parts_of_a_post(message.text, extras)
    posts: list[Json] = []
    for number, part in enumerate(parts, 1):
        last = number == len(parts)
        if "notice" in extras:
            # Fields belong to the whole text, so a notice that takes several posts goes without them.
            said = Sentence.from_json(extras["parts"]) if "parts" in extras and len(parts) == 1 else part
            blocks = notices.render(
                extras["notice"] if last else "continued", said, extras["data"] if last else {}
            )
            posts.append({"text": escape(part), "blocks": blocks})
        else:
            blocks = [{"type": "markdown", "text": defuse_markdown(part)}]
            if note := _note(extras if number == 1 else {}, number, len(parts)):
                blocks.append({"type": "context", "elements": [{"type": "plain_text", "text": note}]})
            blocks += notices.extra_blocks(part)
            posts.append({"text": escape_but_mentions(part), "blocks": blocks})
    return posts


def _parts_of_a_post(text: str, extras: Json) -> tuple[str, ...]:
    if "attached_span" not in extras:
        return split(bare_mentions(text))
    start, end = extras["attached_span"]
    parts = split(bare_mentions(f"{text[:start]}_The diff follows in this thread._{text[end:]}"))
    return parts if extras["files"] else parts + split(text[start:end])


def plainer(content: Json) -> list[Json]:
    """What to post in its place if Slack refuses its blocks, best first."""
    if "blocks" not in content:
        return []
    blocks = [older for block in without_tables(content["blocks"]) for older in _in_older_blocks(block)]
    older = [content | {"blocks": blocks}] if blocks != content["blocks"] else []
    return [*older, {"text": content["text"]}]


def _in_older_blocks(block: Block) -> list[Block]:
    if block["type"] == "markdown":
        converted = defuse(slackify_markdown(block["text"])).strip()
        return [section(part) for part in split(converted, escaped=True, most=MAX_TEXT_CHARS)]
    return [task_card.as_section(block) if block["type"] == "task_card" else block]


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
