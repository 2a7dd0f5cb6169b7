"""Bringing Slack up to date with a message that has changed, and with the status of a card's thread."""

from towline.core.conversation.outbox.queue import enqueue, pending, untouched
from towline.core.conversation.rows import MessageRow, OutboxRow
from towline.core.conversation.threads.channels import PRIVATE
from towline.core.conversation.threads.messages import extras_of
from towline.core.store.transaction import Tx

EDITS = "edits"
STATUSES = "statuses"
"""Each stands for a channel. Slack limits these calls apart from posts, so neither waits for the other."""


def enqueue_update(tx: Tx, message: MessageRow) -> None:
    """Bring Slack up to date with a rewritten message. An entry that has yet to start does that anyway."""
    entries = [each for each in pending(tx, message.id) if each.action != "receipt" and not is_status(each)]
    if any(map(untouched, entries)):
        return
    if entries:
        # What is under way must not land after this.
        line = entries[0].channel
    else:
        line = message.channel if message.channel.startswith(PRIVATE) else EDITS
    enqueue(tx, "update", line, message.thread_id, message.id)


def enqueue_status(tx: Tx, shown: MessageRow) -> None:
    """Slack now shows a message. If that is a task's card, have the status of its thread follow."""
    if not thread_status_of(shown):
        return
    if not any(is_status(entry) and untouched(entry) for entry in pending(tx, shown.id)):
        enqueue(tx, "update", STATUSES, shown.thread_id, shown.id)


def is_status(entry: OutboxRow) -> bool:
    return entry.channel == STATUSES


def thread_status_of(message: MessageRow) -> str | None:
    status: str | None = extras_of(message).get("data", {}).get("thread_status")
    return status
