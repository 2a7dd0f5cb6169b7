"""The blocks of what Towline itself posts, and the buttons under agents' posts."""

import re
from collections.abc import Mapping
from typing import Any

from towline.bot.ui.answers import answer_table, verify_button
from towline.bot.ui.areas.agents import message_button
from towline.bot.ui.areas.approvals import notice_blocks
from towline.bot.ui.areas.budgets import limit_button
from towline.bot.ui.areas.memory import decision_blocks
from towline.bot.ui.areas.overrides import bypass_button
from towline.bot.ui.areas.stops import stop_button
from towline.bot.ui.areas.tasks import retry_button
from towline.bot.ui.blocks import MAX_MESSAGE_BLOCKS, Block, actions, button, paragraphs
from towline.bot.ui.task_card import card_blocks
from towline.core.base.sentence import Sentence

MAX_VERIFY_BUTTONS = 5

_HASH = re.compile(r"(?<![0-9A-Za-z])[0-9a-f]{64}(?![0-9A-Za-z])")
_NAMED_HASH = re.compile(
    r"replay(?:[ _-]?hash)?[\s:=`*\"']{1,8}([0-9a-f]{12,64})(?![0-9A-Za-z])", re.IGNORECASE
)
_OTHER_HASH = re.compile(
    r"(?:sha256|digest|checksum|(?:plan|data|result|contract|preview|invocation|computation)[ _]hash)"
    r"[\s:=`*\"']{1,8}([0-9a-f]{64})",
    re.IGNORECASE,
)


def render(kind: str, text: str | Sentence, data: Mapping[str, Any] | None) -> list[Block]:
    """A notice's blocks. `text` is plain words, not yet escaped."""
    more = _below(kind, data or {})
    return paragraphs(text)[: MAX_MESSAGE_BLOCKS - len(more)] + more


def extra_blocks(text: str) -> list[Block]:
    """A Verify button for each replay hash that a post cites. A hash called something else gets none."""
    others = set(_OTHER_HASH.findall(text))
    cited = [*_NAMED_HASH.findall(text), *(each for each in _HASH.findall(text) if each not in others)]
    hashes = list(dict.fromkeys(map(str.lower, cited)))[:MAX_VERIFY_BUTTONS]
    buttons = [verify_button(each, f"Verify {each[:8]}" if len(hashes) > 1 else "Verify") for each in hashes]
    return [actions(*buttons)] if buttons else []


def _below(kind: str, data: Mapping[str, Any]) -> list[Block]:
    """Everyone sees these buttons, and rights are checked at the click. Merged notices have no data."""
    match kind, data:
        case "budget.warn" | "budget.cap" | "budget.waiting" | "budget.forecast", _:
            name = "period" if data.get("period") else "window_seconds"
            window: dict[str, Any] = {name: data.get(name)}
            return [
                actions(
                    limit_button(data.get("scope"), **window),
                    bypass_button(data.get("scope")),
                )
            ]
        case "agent.blocked", {"identity": identity}:
            return [actions(message_button(identity), stop_button(identity))]
        case "approval", {"state": _}:
            return notice_blocks(data)
        case "decision", {"state": _}:
            return decision_blocks(data)
        case "task.card", {"state": _}:
            return card_blocks(data)
        case "task.failed", {"task_id": task_id}:
            return [actions(retry_button(task_id))]
        case "spend.estimated", {"model": model}:
            return [actions(button("Reprice", "spend.reprice", model=model))]
        case "query.scheduled", {
            "columns": columns,
            "rows": rows,
            "total_rows": total,
            "replay_hash": digest,
        }:
            return [*answer_table(columns, rows, total, digest)[0], actions(verify_button(digest))]
    return []
