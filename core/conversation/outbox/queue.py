"""Putting work in the outbox, and measuring it."""

from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import bindparam, func, insert, select, update

from towline.core.base.clock import SECOND
from towline.core.conversation.config import ConversationConfig
from towline.core.conversation.outbox.tables import outbox
from towline.core.conversation.rows import Action, OutboxRow
from towline.core.conversation.threads.tables import messages
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx

RECEIPTS = "receipts"
"""Stands for a channel, so that Slack's limit on reactions holds up no post."""

BURST = 30
"""How many of an agent's posts may wait before its later ones give way to others'."""

RECENT_MESSAGES = 4
"""A post is an answer if a person, or the notice that began the thread, is among this many before it."""
MAX_HURRIED = 5
"""An answer takes along the posts that wait before it in its thread, unless there are more than this."""


class Priority(IntEnum):
    """What goes ahead of ordinary posts, the most urgent first. Each is also a `turn` before any time."""

    ALERT = 1
    ANSWER = 2
    TASK = 3


class Reaction(IntEnum):
    READ = 0
    DELIVERED = 1
    REFUSED = 2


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
_recent = (
    select(messages.c.id, messages.c.kind)
    .where(messages.c.thread_id == bindparam("thread_id"))
    .order_by(messages.c.seq.desc())
    .limit(RECENT_MESSAGES + 1)
    .subquery()
)
_ASKED_LATELY_BY = Query(
    select(_recent.c.kind).where(
        (_recent.c.kind == "person")
        | ((_recent.c.kind == "towline") & (_recent.c.id == bindparam("thread_id")))
    ),
    str,
)
_AHEAD_IN_THREAD = Query(
    select(outbox.c.id)
    .where(outbox.c.thread_id == bindparam("thread_id"), outbox.c.channel == bindparam("channel"))
    .limit(MAX_HURRIED + 1),
    int,
)
_HURRY = Sql(
    update(outbox)
    .where(one_of(outbox.c.id, "ids"), outbox.c.turn > bindparam("its_turn"))
    .values(urgent=True, turn=bindparam("its_turn"))
)
_ADD = Sql(insert(outbox))
_DEPTH = Query(select(func.count()).select_from(outbox), int)
_OLDEST = Query(select(func.min(outbox.c.id)), int)
_ANY_FOR = Query(select(outbox.c.id).where(outbox.c.channel == bindparam("channel")).limit(1), int)
_FOR_MESSAGE = Query(select(outbox).where(outbox.c.message_id == bindparam("message_id")), OutboxRow)


class Backlog(NamedTuple):
    depth: int
    lag_seconds: float
    """How long the oldest entry has waited."""


def enqueue(
    tx: Tx,
    action: Action,
    channel: str,
    thread_id: int,
    message_id: int,
    *,
    priority: Priority | None = None,
    part: int = 0,
) -> None:
    agent = tx.caller.identity if action == "post" else None
    paced, last_in_thread = tx.one(_LAST, agent=agent, thread_id=thread_id, channel=channel)
    is_ordinary_reply = action == "post" and priority is None and message_id != thread_id
    if is_ordinary_reply and (asked_by := tx.all(_ASKED_LATELY_BY, thread_id=thread_id)):
        priority = Priority.ANSWER if "person" in asked_by else Priority.TASK
    if priority and last_in_thread is not None:
        ahead = tx.all(_AHEAD_IN_THREAD, thread_id=thread_id, channel=channel)
        if len(ahead) <= MAX_HURRIED:
            # What is only taken along never goes ahead of another thread's alert.
            rank = max(priority, Priority.ANSWER).value
            tx.run(_HURRY, ids=ahead, its_turn=rank)
            last_in_thread = rank
    # Half of the channel's pace, so that a flood leaves the other half to everyone else.
    gap = round(2 * tx.config[ConversationConfig].slack.post_interval_seconds * SECOND)
    paced = max(tx.now, paced or 0) + gap
    turn = priority.value if priority else max(tx.now, paced - BURST * gap)
    tx.run(
        _ADD,
        id=tx.serial(),
        channel=channel,
        thread_id=thread_id,
        message_id=message_id,
        action=action,
        urgent=priority is not None,
        part=part,
        attempted_at=None,
        agent=agent,
        paced=paced,
        turn=max(turn, last_in_thread or 0),
    )
    tx.wake("outbox")


def enqueue_reaction(
    tx: Tx, reaction: Reaction, message_id: int, thread_id: int, unsent_in: str | None
) -> None:
    """A message that is still to be sent to a channel has its reaction wait in line behind it."""
    enqueue(tx, "receipt", unsent_in or RECEIPTS, thread_id, message_id, part=reaction.value)


def pending(tx: Tx, message_id: int) -> list[OutboxRow]:
    return tx.all(_FOR_MESSAGE, message_id=message_id)


def untouched(entry: OutboxRow) -> bool:
    """Whether Slack certainly has nothing of this entry."""
    return entry.attempted_at is None and entry.part == 0


def is_waiting(tx: Tx, channel: str) -> bool:
    return tx.first(_ANY_FOR, channel=channel) is not None


def backlog(tx: Tx) -> Backlog:
    return Backlog(tx.one(_DEPTH), max(0, tx.now - (tx.first(_OLDEST) or tx.now)) / SECOND)
