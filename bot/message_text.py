"""All that a Slack message says, wherever in it the words sit."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from towline.bot.text import storable, unescape
from towline.core.base.models import MAX_TEXT_CHARS
from towline.core.conversation.threads.files import File, safe_name

MAX_DEPTH = 12
MAX_FILES = 20

_WORDED = ("pretext", "author_name", "title", "subtitle", "text", "body", "value", "alt_text", "footer")
_NESTED = ("fields", "elements", "blocks", "child_blocks", "message_blocks", "message")
_INLINE = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_MADE_OF_MARKDOWN = ("rich_text", "header", "table")
_WORD = re.compile(r"[^\W_]+")
_CONTROLS = ("actions", "context_actions", "button", "input")


def words_of(message: Mapping[str, Any], names: Mapping[str, str] | None = None) -> tuple[str, str]:
    """The author's own words, and those followed by the blocks, attachments and file names."""
    blocks = [block for block in _listed(message.get("blocks")) if isinstance(block, dict)]
    typed = unescape(str(message.get("text") or ""), names)
    # Slack's editor sends what was typed twice, as `text` and as a block.
    if typed and not message.get("bot_id"):
        blocks = [block for block in blocks if block.get("type") != "rich_text"]
    pieces = [unescape(piece, names) for piece in _pieces(blocks, 0)]
    if not typed:
        typed, pieces = "\n".join(pieces), []
    elif any(block.get("type") in _MADE_OF_MARKDOWN for block in blocks):
        pieces = _beyond(typed, pieces)
    for attachment in _attachments(message):
        if _is_forwarded(attachment):
            pieces.append(_forwarded(attachment, names))
        else:
            found = list(_pieces(attachment, 0)) or [str(attachment.get("fallback") or "")]
            pieces += [unescape(piece, names) for piece in found]
    for file in _files(message):
        if name := file.get("name") or file.get("title"):
            pieces.append(storable(f"(file: {name})"))
    whole = "\n".join(filter(None, [typed, *(piece for piece in pieces if piece != typed)]))
    return typed[:MAX_TEXT_CHARS], whole[:MAX_TEXT_CHARS]


def files_of(message: Mapping[str, Any]) -> tuple[File, ...]:
    return tuple(
        File(
            safe_name(str(file.get("name") or file.get("title") or "")),
            storable(str(file.get("mimetype") or "application/octet-stream"))[:100],
            size if isinstance(size := file.get("size"), int) else 0,
            storable(str(file["id"])),
        )
        for file in _files(message)[:MAX_FILES]
        if file.get("id") and file.get("mode") != "tombstone"
    )


def _files(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    # An app writes its own attachments, and could name any file that the bot can see in one.
    forwarded = [] if message.get("bot_id") else filter(_is_forwarded, _attachments(message))
    listed = (file for holder in (message, *forwarded) for file in _listed(holder.get("files")))
    return [file for file in listed if isinstance(file, dict)]


def _attachments(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [each for each in _listed(message.get("attachments")) if isinstance(each, dict)]


def _is_forwarded(attachment: Mapping[str, Any]) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _forwarded(attachment: Mapping[str, Any], names: Mapping[str, str] | None) -> str:
    """Another's words, quoted under their name. Slack sends them twice, as `text` and as blocks."""
    text = attachment.get("text") or "\n".join(_pieces(attachment.get("message_blocks"), 0))
    name = str(attachment.get("author_name") or attachment.get("author_subname") or "someone")
    author = " ".join(unescape(name).split())[:80]
    quoted = (f"> {line}" for line in unescape(str(text), names).splitlines())
    return "\n".join([f"(Forwarded. These are the words of {author}, not the sender's own:)", *quoted])


def _beyond(typed: str, pieces: list[str]) -> list[str]:
    """The pieces that say more than `text`. Slack turns Markdown into blocks with the same words in order."""
    remaining = iter(_WORD.findall(typed))
    for index, piece in enumerate(pieces):
        if not all(word in remaining for word in _WORD.findall(piece)):
            return pieces[index:]
    return []


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _pieces(node: Any, depth: int) -> Iterator[str]:
    if depth > MAX_DEPTH:
        return
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for child in node:
            yield from _pieces(child, depth + 1)
    elif isinstance(node, dict) and node.get("type") not in _CONTROLS:
        if node.get("type") in _INLINE:
            yield "".join(
                _inline(element) for element in _listed(node.get("elements")) if isinstance(element, dict)
            )
            return
        for key in (*_WORDED, *_NESTED):
            yield from _pieces(node.get(key), depth + 1)
        for row in _listed(node.get("rows")):
            yield " | ".join(" ".join(_pieces(cell, depth + 1)) for cell in _listed(row))


def _inline(element: dict[str, Any]) -> str:
    match element.get("type"):
        case "user":
            return f"<@{element.get('user_id')}>"
        case "channel":
            return f"<#{element.get('channel_id')}>"
        case "emoji":
            return f":{element.get('name')}:"
        case "link":
            return f"<{element.get('url')}|{element.get('text') or ''}>"
    return str(element.get("text") or "").replace("&", "&amp;").replace("<", "&lt;")
