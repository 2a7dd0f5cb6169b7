"""Block Kit, within Slack's limits whatever it is given."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from towline.bot.text import escape
from towline.bot.ui.mrkdwn import clip, one_line, prose, sentence_field
from towline.core.base.sentence import Sentence

Block = dict[str, Any]

MAX_TEXT_CHARS = 3_000
MAX_MESSAGE_BLOCKS = 50
MAX_TABLE_ROWS = 100
MAX_TABLE_COLUMNS = 20
MAX_TABLE_CHARS = 10_000
MAX_CELL_CHARS = 200
MAX_INPUT_CHARS = 3_000

DIVIDER: Block = {"type": "divider"}

_PIECE_CHARS = 500
"""Escaped, this many characters still fit in one section."""
_CUT_SHORT = re.compile(r"&[a-z]*$|<[^>]*$")
_NUMBER = re.compile(r"-?\$?[\d,.]+(e[+-]?\d+)?%?|")


def plain(text: str, most: int) -> Block:
    return {"type": "plain_text", "text": one_line(text, most) or "–", "emoji": False}


def mrkdwn(text: str, most: int = MAX_TEXT_CHARS) -> Block:
    if len(text) > most:
        text = _CUT_SHORT.sub("", text[: most - 1]) + "…"
    # Without `verbatim`, Slack turns a bare @here into a ping.
    return {"type": "mrkdwn", "text": text if text.strip() else "–", "verbatim": True}


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text, 150)}


def section(text: str, accessory: Block | None = None) -> Block:
    return {"type": "section", "text": mrkdwn(text)} | ({"accessory": accessory} if accessory else {})


def sections(lines: Iterable[str]) -> list[Block]:
    """Lines packed into as few sections as hold them."""
    return [section(text) for text in _packed(lines, MAX_TEXT_CHARS)]


def paragraphs(text: str | Sentence) -> list[Block]:
    """Plain words of any length, with their line breaks. Fields take the form that Slack has for them."""
    lines = [""]
    for part in Sentence(text).parts:
        if isinstance(part, str):
            first, *rest = map(prose, _short_lines(part))
            lines[-1] += first
            lines += rest
        else:
            lines[-1] += sentence_field(part)
    return sections(lines)


def _short_lines(text: str) -> Iterator[str]:
    for line in text.split("\n"):
        if len(line) > _PIECE_CHARS:
            yield from textwrap.wrap(line, _PIECE_CHARS) or [""]
        else:
            yield line


def context(text: str) -> Block:
    return {"type": "context", "elements": [mrkdwn(text)]}


def actions(*elements: Block) -> Block:
    """A row of buttons. Slack wants their ids distinct, so each gets its position after a `#`."""
    numbered = [each | {"action_id": f"{each['action_id']}#{n}"} for n, each in enumerate(elements)]
    return {"type": "actions", "elements": numbered}


def button(
    label: str,
    action: str,
    *,
    style: Literal["primary", "danger"] | None = None,
    confirm: str | None = None,
    **value: Any,
) -> Block:
    """A button whose keywords reach the handler of `action`. `confirm` is a plain question to ask first."""
    element = {
        "type": "button",
        "text": plain(label, 75),
        "action_id": action,
        "value": json.dumps(value, ensure_ascii=False, separators=(",", ":")),
    }
    if confirm:
        element["confirm"] = {
            "title": plain(f"{label}?", 100),
            "text": plain(confirm, 300),
            "confirm": plain(label, 30),
            "deny": plain("Go back", 30),
            "style": "danger",
        }
    return element | ({"style": style} if style else {})


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> tuple[Block, int]:
    """A table of the first columns and as many whole rows as fit, and how many rows that is."""
    kept: list[list[str]] = []
    room = MAX_TABLE_CHARS
    for row in (columns, *rows):
        cells = [clip(cell, MAX_CELL_CHARS) for cell in row[:MAX_TABLE_COLUMNS]]
        room -= sum(len(cell) or 1 for cell in cells)
        if room < 0 or len(kept) == MAX_TABLE_ROWS:
            break
        kept.append(cells)
    block = {
        "type": "table",
        "column_settings": [
            {"align": "right"} if all(map(_NUMBER.fullmatch, column[1:])) else {"is_wrapped": True}
            for column in zip(*kept, strict=True)
        ],
        "rows": [[{"type": "raw_text", "text": cell or " "} for cell in cells] for cells in kept],
    }
    return block, len(kept) - 1


def without_tables(blocks: Sequence[Block]) -> list[Block]:
    """The same with each table as aligned text, and no chart, for where Slack does not take those blocks."""
    blocks = [block for block in blocks if block["type"] != "data_visualization"]
    return [part for block in blocks for part in (_aligned(block) if block["type"] == "table" else [block])]


def summary(blocks: Sequence[Block]) -> str:
    """A message's `text`, which notifications and screen readers use."""
    parts = (part for block in without_tables(blocks) for part in block.get("elements", [block.get("text")]))
    lines = (part["text"] for part in parts if part and part["type"] == "mrkdwn")
    text: str = mrkdwn("\n".join(lines))["text"]
    return text


def field(
    name: str, label: str, initial: str | None = None, hint: str = "", *, optional: bool = False
) -> Block:
    element = {"type": "plain_text_input", "action_id": name, "max_length": MAX_INPUT_CHARS}
    block = {"type": "input", "block_id": name, "label": plain(label, 200), "optional": optional}
    block["element"] = element | ({"initial_value": initial} if initial else {})
    return block | ({"hint": plain(hint, 500)} if hint else {})


def multiline(block: Block) -> Block:
    return block | {"element": block["element"] | {"multiline": True}}


def modal(title: str, *blocks: Block, form: str = "", submit: str = "", **carried: Any) -> Block:
    """A dialog. On submitting, the handler of `form` gets the fields and the keywords carried."""
    view = {"type": "modal", "title": plain(title, 24), "blocks": list(blocks)}
    if not form:
        return view | {"close": plain("Close", 24)}
    return view | {
        "callback_id": form,
        "submit": plain(submit, 24),
        "close": plain("Cancel", 24),
        "private_metadata": json.dumps(carried, ensure_ascii=False),
    }


def _aligned(block: Block) -> list[Block]:
    rows = [[" ".join(cell["text"].split()).replace("`", "ˋ") for cell in row] for row in block["rows"]]
    widths = [min(max(map(len, column)), 30) for column in zip(*rows, strict=True)]
    lines = (escape(clip("  ".join(map(str.ljust, row, widths)).rstrip(), _PIECE_CHARS)) for row in rows)
    return [section(f"```{text}```") for text in _packed(lines, MAX_TEXT_CHARS - len("``````"))]


def _packed(lines: Iterable[str], most: int) -> list[str]:
    packed: list[str] = []
    for line in lines:
        if packed and len(packed[-1]) + len(line) < most:
            packed[-1] += "\n" + line
        else:
            packed.append(line)
    return packed
