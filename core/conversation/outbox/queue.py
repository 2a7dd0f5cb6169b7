"""Putting work in the outbox, and measuring it."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, insert, select

from towline.core.base.clock import SECOND
from towline.core.conversation.config import ConversationConfig
from towline.core.conversation.outbox.tables import outbox
from towline.core.conversation.rows import Action, MessageRow, OutboxRow
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

RECEIPTS = "receipts"
"""Stands for a channel, so that Slack's limit on reactions holds up no post."""

BURST = 30
"""How many of an agent's posts may wait before its later ones give way to others'."""


class _Latest(NamedTuple):
    paced: int | None
    turn: int | None


_LAST = Query(
    select(
        select(func.max(outbox.c.paced))
        .where(outbox.c.agent == bindparam("agent"), outbox.c.agent.is_not(None))
        .scalar_subquery()
        .label("paced"),
        select(outbox.c.turn)
        .where(outbox.c.thread_id == bindparam("thread_id"), outbox.c.channel == bindparam("channel"))
        .order_by(outbox.c.id.desc())
        .limit(1)
        .scalar_subquery()
        .label("turn"),
    ),
    _Latest,
)
_ADD = Sql(insert(outbox))
_DEPTH = Query(select(func.count()).select_from(outbox), int)
_OLDEST = Query(select(func.min(outbox.c.id)), int)
_FOR_MESSAGE = Query(select(outbox).where(outbox.c.message_id == bindparam("message_id")), OutboxRow)


class Backlog(NamedTuple):
    depth: int
    lag_seconds: float
    """How long the oldest entry has waited."""


def enqueue(
    tx: Tx, action: Action, channel: str, thread_id: int, message_id: int, *, urgent: bool = False
) -> None:
    agent = tx.caller.identity if action == "post" else None
    paced, last_in_thread = tx.one(_LAST, agent=agent, thread_id=thread_id, channel=channel)
    # Half of the channel's pace, so that a flood leaves the other half to everyone else.
    gap = round(2 * tx.config[ConversationConfig].slack.post_interval_seconds * SECOND)
    paced = max(tx.now, paced or 0) + gap
    tx.run(
        _ADD,
        id=tx.serial(),
        channel=channel,
        thread_id=thread_id,
        message_id=message_id,
        action=action,
        urgent=urgent,
        part=0,
        attempted_at=None,
        agent=agent,
        paced=paced,
        turn=max(tx.now, paced - BURST * gap, last_in_thread or 0),
    )
    tx.wake("outbox")


def pending(tx: Tx, message_id: int) -> list[OutboxRow]:
    return tx.all(_FOR_MESSAGE, message_id=message_id)


def untouched(entry: OutboxRow) -> bool:
    """Whether Slack certainly has nothing of this entry."""
    return entry.attempted_at is None and entry.part == 0


def enqueue_update(tx: Tx, message: MessageRow) -> None:
    """Bring Slack up to date with a rewritten message. An entry that has yet to start does that anyway."""
    if not any(entry.action != "receipt" and untouched(entry) for entry in pending(tx, message.id)):
        enqueue(tx, "update", message.channel, message.thread_id, message.id)


def backlog(tx: Tx) -> Backlog:
    return Backlog(tx.one(_DEPTH), max(0, tx.now - (tx.first(_OLDEST) or tx.now)) / SECOND)
