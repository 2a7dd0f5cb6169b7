"""A running task's card."""

from collections.abc import Mapping
from typing import Any

from towline.bot.ui.areas.stops import stop_button
from towline.bot.ui.blocks import Block, actions, section
from towline.bot.ui.mrkdwn import one_line, prose
from towline.core.base.units import many

_STATES = {
    "taken": ("Running", "in_progress"),
    "needs_input": ("Waiting for an answer", "pending"),
    "halted": ("Halted by the budget", "pending"),
    "answered": ("Answered, and waiting for its agent", "pending"),
    "stopped": ("Stopped", "error"),
    "done": ("Done", "complete"),
    "failed": ("Failed", "error"),
    "cancelled": ("Cancelled", "error"),
}
"""Our word for each state, and Slack's."""


def card_blocks(card: Mapping[str, Any]) -> list[Block]:
    word, status = _STATES.get(card["state"], ("In the queue", "pending"))
    if follows := card.get("follows"):
        facts = [word, f"{card['cost']} together with task {follows}"]
    else:
        facts = [word, f"{card['cost']} of an estimated {card['estimate']}"]
    if card["step"]:
        facts.append(f"{many(card['steps'], 'step')}, the last: {one_line(card['step'], 100)}")
    block = {
        "type": "task_card",
        "task_id": str(card["task_id"]),
        "title": " · ".join(facts),
        "status": status,
    }
    can_stop = card["state"] in ("taken", "needs_input", "halted", "answered")
    return [block, actions(stop_button(task_id=card["task_id"]))] if can_stop else [block]


def as_section(block: Block) -> Block:
    """For where Slack does not take the `task_card` block."""
    return section(prose(block["title"]))
