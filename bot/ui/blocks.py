"""Block Kit, within Slack's limits whatever it is given."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from towline.bot.ui.mrkdwn import clip, one_line

Block = dict[str, Any]

MAX_TEXT_CHARS = 3_000
MAX_MESSAGE_BLOCKS = 50
MAX_TABLE_ROWS = 100
MAX_TABLE_COLUMNS = 20
MAX_TABLE_CHARS = 10_000
MAX_CELL_CHARS = 200

DIVIDER: Block = {"type": "divider"}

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
    packed: list[str] = []
    for line in lines:
        if packed and len(packed[-1]) + len(line) < MAX_TEXT_CHARS:
            packed[-1] += "\n" + line
        else:
            packed.append(line)
    return [section(text) for text in packed]


def context(text: str) -> Block:
    return {"type": "context", "elements": [mrkdwn(text)]}


def actions(*elements: Block) -> Block:
    return {"type": "actions", "elements": list(elements)}


def button(
    label: str,
    action: str,
    *,
    style: Literal["primary", "danger"] | None = None,
    confirm: str | None = None,
    **value: Any,
) -> Block:
    """A button whose keywords reach the handler of `action`. `confirm` is a question to ask first."""
    element = {
        "type": "button",
        "text": plain(label, 75),
        "action_id": action,
        "value": json.dumps(value, ensure_ascii=False, separators=(",", ":")),
    }
    if confirm:
        element["confirm"] = {
            "title": plain(f"{label}?", 100),
            "text": mrkdwn(confirm, 300),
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
