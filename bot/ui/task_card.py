"""A running task's card."""

from collections.abc import Mapping
from typing import Any

from towline.bot.ui.areas.stops import stop_button
from towline.bot.ui.blocks import Block, section
from towline.bot.ui.mrkdwn import code
from towline.core.base.units import many

_STATES = {
    "taken": ":large_green_circle: Running",
    "needs_input": ":raising_hand: Waiting for an answer",
    "halted": ":double_vertical_bar: Halted by the budget",
    "stopped": ":octagonal_sign: Stopped",
    "done": ":white_check_mark: Done",
    "failed": ":x: Failed",
    "cancelled": ":x: Cancelled",
}


def card_blocks(card: Mapping[str, Any]) -> list[Block]:
    facts = [_STATES.get(card["state"], "In the queue"), f"{card['cost']} of an estimated {card['estimate']}"]
    if card["step"]:
        facts.append(f"{many(card['steps'], 'step')}, the last {code(card['step'])}")
    can_stop = card["state"] in ("taken", "needs_input", "halted")
    return [section(" · ".join(facts), stop_button(task_id=card["task_id"]) if can_stop else None)]
