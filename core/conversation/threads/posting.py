"""A post by an agent or a person: stored, queued for Slack and delivered, in one transaction."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from towline.core.base.errors import Conflict, Invalid
from towline.core.conversation.callbacks import ConversationCallbacks
from towline.core.conversation.inbox import replies, routing
from towline.core.conversation.inbox.mentions import normal
from towline.core.conversation.outbox.queue import Priority, enqueue
from towline.core.conversation.rows import Thread
from towline.core.conversation.threads import files
from towline.core.conversation.threads.channels import resolve_channel
from towline.core.conversation.threads.messages import add_message, author_of
from towline.core.conversation.threads.threads import join_thread
from towline.core.store.transaction import Tx

LONG_DIFF_CHARS = 7_500
"""A diff that would take more than two posts is sent to Slack as a file."""

_DIFF_BEGINS = re.compile(
    r"^(?:(?P<fence>`{3,})(?:diff|patch|(?=\ndiff --git ))\n|(?=diff --git ))", re.MULTILINE
)
_FENCED_DIFF = re.compile(r"(`{3,})\w*\n(?P<diff>.*?\n)\1`*$", re.MULTILINE | re.DOTALL)
_BARE_DIFF = re.compile(r"(?P<diff>.*)", re.DOTALL)


class Receipt(NamedTuple):
    message_id: int
    thread_id: int
    recipients: list[str]
    muted: bool
    undelivered: list[str]


def publish(
    tx: Tx,
    text: str,
    thread: Thread | None,
    channel: str | None = None,
    to: Sequence[str] = (),
    extras: dict[str, Any] | None = None,
) -> Receipt:
    """Post as the caller, in a thread from `find_thread` or else at the top of a channel."""
    if not text.strip():
        raise Invalid("A message needs some text.")
    if thread is None:
        where = resolve_channel(tx, channel)
        place = routing.Place(where.id, where.name, where.team)
    elif thread.history == "gone":
        raise Conflict("That thread was deleted in Slack. Start a new one.", code="thread_deleted")
    else:
        place = routing.Place(thread.channel, thread.name, thread.team, thread.id)
    author = author_of(tx.caller)
    route = routing.plan(tx, author, place, text, to)
    extras = {**(extras or {}), **({"to": sorted(set(map(normal, to)))} if to else {})}
    if task_id := tx.services[ConversationCallbacks].task_in_hand(tx, place.thread_id):
        extras["task_id"] = task_id
    diff = None if extras.keys() & {"files", "slack"} else _long_diff(text)
    if diff:
        file, content = files.prepare("changes.diff", diff["diff"].encode())
        extras |= {"files": [file], "attached_span": diff.span()}
    message_id, thread_id = add_message(tx, place.channel, place.thread_id, author, text, extras=extras)
    if diff:
        files.hold(tx, message_id, content)
    priority = Priority.ANSWER if author.kind == "person" else None
    enqueue(tx, "post", place.channel, thread_id, message_id, priority=priority)
    if tx.caller.identity:
        join_thread(tx, thread_id, tx.caller.identity, shown_seq=message_id)
    muted = False
    if thread is not None:
        replies.answered(tx, thread_id)
        muted = not routing.count_turn(tx, thread, author, addressed=bool(route.recipients))
    elif route.recipients and author.kind == "agent":
        muted = not routing.count_opening_turn(tx, thread_id, author.id)
    recipients = [] if muted else route.recipients
    routing.deliver(tx, recipients, message_id, thread_id)
    tx.emit("message.posted", str(thread_id), message_id=message_id, recipients=len(recipients))
    undelivered = list(routing.complaints(tx, author, place, route.refused, text).values())
    undelivered += map(routing.ended_notice, routing.ended_among(tx, recipients))
    return Receipt(message_id, thread_id, [recipient.address for recipient in recipients], muted, undelivered)


def _long_diff(text: str) -> re.Match[str] | None:
    """The text's first diff, if it is long: a code block, or else all that follows `diff --git`."""
    if len(text) < LONG_DIFF_CHARS or (start := _DIFF_BEGINS.search(text)) is None:
        return None
    diff = (_FENCED_DIFF if start["fence"] else _BARE_DIFF).match(text, start.start())
    return diff if diff and len(diff["diff"]) >= LONG_DIFF_CHARS else None
