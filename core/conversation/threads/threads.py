"""Finding a thread from what a caller typed, opening one, and being part of one."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import and_, bindparam, case, delete, func, select, update

from towline.core.base.errors import Invalid, NotFound, Unavailable
from towline.core.base.models import Id, Line
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.outbox.queue import Priority
from towline.core.conversation.rows import History, Thread
from towline.core.conversation.threads.channels import UNBOUND, all_channels, may_use, resolve_channel
from towline.core.conversation.threads.messages import start_thread
from towline.core.conversation.threads.tables import (
    channels,
    messages,
    slack_messages,
    thread_members,
    threads,
)
from towline.core.store.sql import Query, Sql, one_of, upsert
from towline.core.store.transaction import Tx

MAX_THREADS_WANTED = 200

ThreadRef = Annotated[Id | Line, Field(description="A thread's id, a Slack `ts` or a permalink.")]

TS = re.compile(r"[0-9]{1,11}\.[0-9]{1,6}")
ID = re.compile(r"[0-9]{1,15}")
PERMALINK = re.compile(r"/archives/(\w+)/p([0-9]{1,11})([0-9]{6})\b")
_PARENT = re.compile(rf"thread_ts=({TS.pattern})")

_m = thread_members.c
_THREAD = Query(
    select(threads, channels.c.name, channels.c.team, func.coalesce(_m.shown_seq, 0).label("shown_seq"))
    .join_from(threads, channels, channels.c.id == threads.c.channel)
    .outerjoin(thread_members, and_(_m.thread_id == threads.c.id, _m.address == bindparam("reader")))
    .where(threads.c.id == bindparam("thread_id")),
    Thread,
)
_HOLDING_TS = Query(
    select(messages.c.thread_id)
    .join_from(slack_messages, messages, messages.c.id == slack_messages.c.message_id)
    .where(slack_messages.c.channel == bindparam("channel"), slack_messages.c.ts == bindparam("ts")),
    int,
)
_ROOTED_AT = Query(
    select(threads.c.id)
    .where(threads.c.channel == bindparam("channel"), threads.c.ts == bindparam("ts"))
    .order_by(threads.c.id),
    int,
)
_EXISTING = Query(select(threads.c.id).where(one_of(threads.c.id, "ids")), int)
_WANTED = Query(select(func.count()).where(threads.c.history == "wanted"), int)
_SET_HISTORY = Sql(
    update(threads).where(threads.c.id == bindparam("thread_id")).values(history=bindparam("state"))
)
_MARK = upsert(
    thread_members,
    lambda new: {
        "shown_seq": case((new.shown_seq > _m.shown_seq, new.shown_seq), else_=_m.shown_seq),
        "joined": func.coalesce(new.joined, _m.joined),
    },
)
_LEAVE = Sql(
    delete(thread_members).where(_m.thread_id == bindparam("thread_id"), _m.address == bindparam("address"))
)


def get_thread(tx: Tx, thread_id: int) -> Thread | None:
    """A thread, with its channel's `name` and `team` and the caller's `shown_seq`. Checks no access."""
    return tx.first(_THREAD, thread_id=thread_id, reader=tx.caller.id)


def existing_threads(tx: Tx, thread_ids: Collection[int]) -> list[int]:
    return tx.all(_EXISTING, ids=list(thread_ids))


def find_thread(tx: Tx, reference: int | str, channel: str | None = None) -> Thread:
    """The thread that the caller names, if the caller may read it. Call this in a write.

    A thread that is not mirrored yet is asked of Slack, and its `history` is `wanted` meanwhile.
    """
    thread_id = _locate(tx, str(reference).strip(), channel)
    thread = None if thread_id is None else get_thread(tx, thread_id)
    if (
        thread is None
        or (thread.history == "gone" and thread.size == 0)
        or not may_use(tx.caller, thread.channel, thread.name, thread.team)
    ):
        raise NotFound(
            f"There is no thread {str(reference)[:200]!r} in the channels that you may use.",
            code="thread_not_found",
        )
    if channel is not None and resolve_channel(tx, channel).id != thread.channel:
        raise Invalid(f"Thread {thread.id} is not in {channel!r}. Leave the channel out.")
    if thread.history == "partial":
        set_history(tx, thread.id, "wanted")
        return thread._replace(history="wanted")
    return thread


def open_thread(
    tx: Tx, kind: str, text: str, *, data: Mapping[str, Any] | None = None, channel: str | None = None
) -> int:
    """Post a notice that roots a new thread, and return the thread's id."""
    thread_id = announce(tx, kind, text, data=data, channel=channel, alone=True, priority=Priority.TASK)
    assert thread_id is not None
    return thread_id


def join_thread(tx: Tx, thread_id: int, identity: str, shown_seq: int = 0) -> None:
    """Make the agent part of the thread, so that people's replies reach its inbox."""
    tx.run(_MARK, thread_id=thread_id, address=identity, shown_seq=shown_seq, joined=tx.now)


def leave_thread(tx: Tx, thread_id: int, address: str) -> None:
    tx.run(_LEAVE, thread_id=thread_id, address=address)


def mark_shown(tx: Tx, identity: str, marks: Mapping[int, int]) -> None:
    """Record how far the agent has been shown each thread. A cursor never moves back."""
    for thread_id, seq in marks.items():
        shown = min(seq, tx.counter("messages"))
        tx.run(_MARK, thread_id=thread_id, address=identity, shown_seq=shown, joined=None)


def set_history(tx: Tx, thread_id: int, state: History) -> None:
    tx.run(_SET_HISTORY, thread_id=thread_id, state=state)
    if state != "partial":
        tx.wake("backfill" if state == "wanted" else f"thread:{thread_id}")


def awaits_history(tx: Tx, thread: Thread) -> bool:
    """If the thread is being fetched from Slack and the call may wait, have it run again afterwards."""
    if thread.history != "wanted" or not tx.may_wait:
        return False
    tx.wait_for(f"thread:{thread.id}")
    return True


def rooted_at(tx: Tx, channel: str, ts: str) -> int | None:
    thread_id: int | None = tx.first(_ROOTED_AT, channel=channel, ts=ts)
    return thread_id


def want_thread(tx: Tx, channel: str, ts: str) -> int:
    tx.wake("backfill")
    return start_thread(tx, channel, ts, "wanted")


def _locate(tx: Tx, reference: str, channel: str | None) -> int | None:
    if ID.fullmatch(reference):
        return int(reference)
    if link := PERMALINK.search(reference):
        parent = _PARENT.search(reference)
        channel, ts = link[1], parent[1] if parent else f"{link[2]}.{link[3]}"
    elif TS.fullmatch(reference):
        ts = reference
    else:
        raise Invalid("A thread is named by its id, a Slack ts such as 1700000000.000100, or a permalink.")
    likeliest = resolve_channel(tx, channel or None)
    others = [] if channel else [c for c in all_channels(tx) if may_use(tx.caller, c.id, c.name, c.team)]
    for place in (likeliest, *others):
        if found := tx.first(_HOLDING_TS, channel=place.id, ts=ts) or rooted_at(tx, place.id, ts):
            return int(found)
    if likeliest.id.startswith(UNBOUND) or not likeliest.member:
        return None
    if tx.one(_WANTED) >= MAX_THREADS_WANTED:
        raise Unavailable(f"The limit of {MAX_THREADS_WANTED} threads being fetched from Slack is reached.")
    return want_thread(tx, likeliest.id, ts)
