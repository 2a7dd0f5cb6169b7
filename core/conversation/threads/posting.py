"""A post by an agent or a person: stored, queued for Slack and delivered, in one transaction."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from towline.core.base.errors import Conflict, Invalid
from towline.core.conversation.callbacks import ConversationCallbacks
from towline.core.conversation.inbox import routing
from towline.core.conversation.inbox.mentions import normal
from towline.core.conversation.outbox.queue import enqueue
from towline.core.conversation.rows import Thread
from towline.core.conversation.threads.channels import resolve_channel
from towline.core.conversation.threads.messages import add_message, author_of
from towline.core.conversation.threads.threads import join_thread
from towline.core.store.transaction import Tx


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
    message_id, thread_id = add_message(tx, place.channel, place.thread_id, author, text, extras=extras)
    enqueue(tx, "post", place.channel, thread_id, message_id)
    if tx.caller.identity:
        join_thread(tx, thread_id, tx.caller.identity, shown_seq=message_id)
    muted = thread is not None and not routing.count_turn(
        tx, thread, author, addressed=bool(route.recipients)
    )
    recipients = [] if muted else route.recipients
    routing.deliver(tx, recipients, message_id, thread_id)
    tx.emit("message.posted", str(thread_id), message_id=message_id, recipients=len(recipients))
    undelivered = routing.complaints(tx, author, place, route.refused, text)
    return Receipt(message_id, thread_id, [recipient.address for recipient in recipients], muted, undelivered)
