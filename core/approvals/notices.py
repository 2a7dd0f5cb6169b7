"""An approval as people see it, and its messages in Slack."""

import json
import unicodedata

from towline.core.approvals.models import Approval
from towline.core.approvals.rows import ApprovalRow
from towline.core.base.clock import to_datetime
from towline.core.conversation import slack_cache
from towline.core.conversation.outbox.notices import announce
from towline.core.store.transaction import Tx

OPERATORS_KEY = "operators"
"""Where the bot keeps the operators' Slack ids."""
IN_PUBLIC = ""

_UNSEEN_CATEGORIES = ("Cc", "Cf", "Zl", "Zp")


def visibly(text: str) -> str:
    """Spell out the characters that would hide or reorder a part of a command."""
    return "".join(
        ascii(char)[1:-1] if char not in "\n\t" and unicodedata.category(char) in _UNSEEN_CATEGORIES else char
        for char in text
    )


def view(row: ApprovalRow) -> Approval:
    return Approval(
        approval_id=row.id,
        identity=row.identity,
        kind=row.kind,
        tool=row.tool,
        text=row.text or "",
        options=json.loads(row.options),
        whole=row.whole,
        task_id=row.task_id,
        asked_at=to_datetime(row.asked_at),
    )


def outcome_words(row: ApprovalRow) -> str:
    return {
        "open": "Nobody has answered yet.",
        "allowed": f"{row.answered_by} allowed it.",
        "denied": f"{row.answered_by} denied it.",
        "answered": f"{row.answered_by} answered.",
        "at_keyboard": "Someone took it up at the keyboard.",
        "withdrawn": "The agent no longer needs an answer.",
        "lapsed": "The agent stopped waiting for an answer.",
    }[row.state]


def places_for(tx: Tx, row: ApprovalRow) -> list[str]:
    if row.owner:
        return [row.owner]
    operators: list[str] = slack_cache.recall(tx, OPERATORS_KEY) or []
    return operators if operators and row.thread_id is None else [IN_PUBLIC]


def notice_key(row: ApprovalRow, place: str) -> str:
    return f"approval:{row.id}:{place}"


def show(tx: Tx, row: ApprovalRow) -> None:
    """Post or edit its messages. The text goes only into their blocks, and so into no notification."""
    is_open = row.state == "open"
    need = "an answer" if row.kind == "question" else "permission"
    task = f" for task {row.task_id}" if row.task_id else ""
    words = f"{row.identity} {'needs' if is_open else 'asked for'} {need}{task}."
    if not is_open:
        words += f" {outcome_words(row)}"
    for place in json.loads(row.posted_to):
        data: dict[str, object] = {"state": row.state}
        if place == IN_PUBLIC and row.thread_id is None:
            # No operator is known to write to, and the channel may learn only that one is needed.
            data["for_operators"] = True
        elif row.text is not None:
            data |= {"approval": view(row), "answer": row.answer}
        announce(
            tx,
            "approval",
            words,
            data=data,
            thread_id=row.thread_id,
            slack_user=place or None,
            urgent=True,
            replace_key=notice_key(row, place),
        )
