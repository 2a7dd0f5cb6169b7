"""A post by an agent or a person: stored, queued for Slack and delivered, in one transaction."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from towline.core.errors import Conflict, Invalid
from towline.core.inbox import routing
from towline.core.inbox.mentions import normal
from towline.core.outbox.queue import enqueue
from towline.core.store.transaction import Row, Tx
from towline.core.threads.channels import resolve_channel
from towline.core.threads.messages import add_message, author_of
from towline.core.threads.threads import join_thread


class Receipt(NamedTuple):
    message_id: int
    thread_id: int
    recipients: list[str]
    muted: bool


def publish(
    tx: Tx,
    text: str,
    thread: Row | None,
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
    recipients = routing.plan(tx, author, place, text, to).recipients
    extras = {**(extras or {}), **({"to": sorted(set(map(normal, to)))} if to else {})}
    message_id, thread_id = add_message(tx, place.channel, place.thread_id, author, text, extras=extras)
    enqueue(tx, "post", place.channel, thread_id, message_id)
    if tx.caller.identity:
        join_thread(tx, thread_id, tx.caller.identity, shown_seq=message_id)
    muted = thread is not None and not routing.count_turn(tx, thread, author, addressed=bool(recipients))
    if muted:
        recipients = []
    routing.deliver(tx, recipients, message_id, thread_id)
    tx.emit("message.posted", str(thread_id), message_id=message_id, recipients=len(recipients))
    return Receipt(message_id, thread_id, [recipient.address for recipient in recipients], muted)
