"""The blocks of what Towline itself posts, and the buttons under agents' posts."""

import re
from collections.abc import Mapping
from typing import Any

from towline.bot.ui.blocks import MAX_MESSAGE_BLOCKS, Block, actions, button, sections
from towline.bot.ui.mrkdwn import prose

MAX_VERIFY_BUTTONS = 5
_LINE_CHARS = 500
"""Escaped, this many characters still fit in one section."""

_HASH = re.compile(r"(?<![0-9A-Za-z])[0-9a-f]{64}(?![0-9A-Za-z])")


def render(kind: str, text: str, data: Mapping[str, Any] | None) -> list[Block]:
    """A notice's blocks. `text` is plain words, not yet escaped."""
    lines = (
        prose(line[start : start + _LINE_CHARS])
        for line in text.split("\n")
        for start in range(0, len(line) or 1, _LINE_CHARS)
    )
    blocks = sections(lines)[: MAX_MESSAGE_BLOCKS - 1]
    if kind in ("budget.warn", "budget.cap"):
        scope = (data or {}).get("scope")
        blocks.append(
            actions(
                button("Raise the limit", "budget.edit", style="primary", scope=scope),
                button("Bypass", "bypass.edit", scope=scope),
            )
        )
    return blocks


def extra_blocks(text: str) -> list[Block]:
    """A Verify button for each replay hash that a post cites."""
    hashes = list(dict.fromkeys(_HASH.findall(text)))[:MAX_VERIFY_BUTTONS]
    buttons = [
        button("Verify" if len(hashes) == 1 else f"Verify {cited[:8]}", f"query.verify#{index}", hash=cited)
        for index, cited in enumerate(hashes)
    ]
    return [actions(*buttons)] if buttons else []
