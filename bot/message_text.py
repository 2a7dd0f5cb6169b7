"""All that a Slack message says, wherever in it the words sit."""

from collections.abc import Iterator, Mapping
from typing import Any

from towline.bot.text import storable, unescape
from towline.core.base.models import MAX_TEXT_CHARS

MAX_DEPTH = 12

_WORDED = ("pretext", "author_name", "title", "subtitle", "text", "body", "value", "alt_text", "footer")
_NESTED = ("fields", "elements", "blocks", "child_blocks", "message_blocks", "message")
_INLINE = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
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
    for attachment in _listed(message.get("attachments")):
        if isinstance(attachment, dict):
            found = list(_pieces(attachment, 0)) or [str(attachment.get("fallback") or "")]
            pieces += [unescape(piece, names) for piece in found]
    for file in _listed(message.get("files")):
        if isinstance(file, dict) and (name := file.get("name") or file.get("title")):
            pieces.append(storable(f"(file: {name})"))
    whole = "\n".join(filter(None, [typed, *(piece for piece in pieces if piece != typed)]))
    return typed[:MAX_TEXT_CHARS], whole[:MAX_TEXT_CHARS]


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
