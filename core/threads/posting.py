"""A post by an agent or a person: stored, queued for Slack and delivered, in one transaction."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, select

from towline.core.errors import Conflict, Invalid
from towline.core.inbox import routing
from towline.core.inbox.mentions import normal
from towline.core.outbox.queue import enqueue
from towline.core.store.sql import Sql
from towline.core.store.transaction import Row, Tx
from towline.core.tasks.tables import tasks
from towline.core.threads.channels import resolve_channel
from towline.core.threads.messages import add_message, author_of
from towline.core.threads.threads import join_thread

_TASK_IN_HAND = Sql(
    select(tasks.c.id)
    .where(
        tasks.c.taken_by == bindparam("who"),
        tasks.c.claim_expires_at.is_not(None),
        tasks.c.claim_expires_at > bindparam("now"),
    )
    .order_by(case((tasks.c.thread_id == bindparam("thread_id"), 0), else_=1), tasks.c.changed_at.desc())
    .limit(1)
)


class Receipt(NamedTuple):
    message_id: int
    thread_id: int
    recipients: list[str]
    muted: bool
    undelivered: list[str]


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
    route = routing.plan(tx, author, place, text, to)
    extras = {**(extras or {}), **({"to": sorted(set(map(normal, to)))} if to else {})}
    if task_id := tx.value(_TASK_IN_HAND, who=author.id, now=tx.now, thread_id=place.thread_id or 0):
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
