"""Adding and removing messages. A message's text is stored here and nowhere else."""

import json
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select, update

from towline.core.base.caller import Caller, Role
from towline.core.conversation.inbox.tables import inbox
from towline.core.conversation.outbox.tables import outbox, uploads
from towline.core.conversation.rows import History, Kind, MessageRow
from towline.core.conversation.threads.channels import resize
from towline.core.conversation.threads.tables import messages, slack_messages, threads
from towline.core.identity.trust import authority_of
from towline.core.search import index
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

UNSENT = 2**62
"""Added to the id of a post that Slack does not have yet, so that it sorts after all that it has."""


class _Removed(NamedTuple):
    thread_id: int
    channel: str


_thread = threads.c.id == bindparam("thread_id")
_message = messages.c.id == bindparam("message_id")
_ADD = Sql(insert(messages))
_ADD_THREAD = Sql(insert(threads))
_GROW = Sql(
    update(threads)
    .where(_thread)
    .values(
        size=threads.c.size + bindparam("by"), last_seq=func.coalesce(bindparam("seq"), threads.c.last_seq)
    )
)
_ONE = Query(select(messages).where(_message), MessageRow)
_REWRITE = Sql(update(messages).where(_message).values(text=bindparam("words"), extras=bindparam("more")))
_REMOVE = Query(
    delete(messages).where(_message).returning(messages.c.thread_id, messages.c.channel), _Removed
)
_REMOVE_WITH_IT = [
    Sql(delete(uploads).where(uploads.c.message_id == bindparam("message_id"))),
    Sql(delete(inbox).where(inbox.c.message_id == bindparam("message_id"))),
    Sql(delete(outbox).where(outbox.c.message_id == bindparam("message_id"))),
    Sql(
        update(slack_messages)
        .where(slack_messages.c.message_id == bindparam("message_id"))
        .values(message_id=None)
    ),
]


class Author(NamedTuple):
    kind: Kind
    id: str
    speaker: str
    authority: str


def author_of(caller: Caller) -> Author:
    kinds: dict[Role, Kind] = {Role.SYSTEM: "towline", Role.GUEST: "guest", Role.AGENT: "agent"}
    kind: Kind = "agent" if caller.identity else kinds.get(caller.role, "person")
    return Author(kind, caller.id, caller.label, authority_of(caller))


def micros_of(ts: str) -> int:
    """A Slack `ts` as a time."""
    seconds, _, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(6, "0")[:6])


def ts_of(micros: int) -> str:
    return f"{micros // 10**6}.{micros % 10**6:06}"


def start_thread(
    tx: Tx, channel: str, ts: str | None = None, history: History = "whole", root: Author | None = None
) -> int:
    """Make a thread, counting the root that its caller is about to add, if it has one."""
    thread_id = tx.next_id("messages")
    agent = root.id if root and root.kind == "agent" else None
    tx.run(
        _ADD_THREAD,
        id=thread_id,
        channel=channel,
        ts=ts,
        history=history,
        fingerprint=None,
        size=int(root is not None),
        last_seq=thread_id if root and root.kind != "towline" else 0,
        last_agent=agent,
        agent_turns=int(agent is not None),
        muted=False,
    )
    return thread_id


def add_message(
    tx: Tx,
    channel: str,
    thread_id: int | None,
    author: Author,
    text: str,
    *,
    extras: dict[str, Any] | None = None,
    replace_key: str | None = None,
    ts: str | None = None,
    version: int | None = None,
    late_root: bool = False,
) -> tuple[int, int]:
    """Store a message, in a new thread if it is given none. Returns its id and its thread's."""
    if thread_id is None:
        message_id = thread_id = seq = start_thread(tx, channel, ts, root=author)
    else:
        seq = tx.next_id("messages")
        message_id = thread_id if late_root else seq
        grow(tx, thread_id, 1, None if author.kind == "towline" else seq)
    tx.run(
        _ADD,
        id=message_id,
        thread_id=thread_id,
        channel=channel,
        position=micros_of(ts) if ts else UNSENT + message_id,
        seq=seq,
        stored_at=tx.now,
        kind=author.kind,
        author=author.id,
        speaker=author.speaker,
        authority=author.authority,
        text=text,
        extras=json.dumps(extras) if extras else None,
        replace_key=replace_key,
        ts=ts,
        version=version,
        routed=False,
        failure=None,
    )
    resize(tx, channel, 1)
    index.mark_changed(tx, index.Kind.MESSAGE, message_id)
    return message_id, thread_id


def grow(tx: Tx, thread_id: int, by: int, seq: int | None = None) -> None:
    tx.run(_GROW, thread_id=thread_id, by=by, seq=seq)


def find_message(tx: Tx, message_id: int) -> MessageRow | None:
    return tx.first(_ONE, message_id=message_id)


def extras_of(message: MessageRow) -> dict[str, Any]:
    """What a post carries besides its text: a notice's kind and data, a task, recipients, or blocks."""
    extras: dict[str, Any] = json.loads(message.extras or "{}")
    return extras


def rewrite_message(tx: Tx, message_id: int, text: str, extras: dict[str, Any]) -> None:
    tx.run(_REWRITE, message_id=message_id, words=text, more=json.dumps(extras))
    index.mark_changed(tx, index.Kind.MESSAGE, message_id)


def remove_message(tx: Tx, message_id: int) -> None:
    if (removed := tx.first(_REMOVE, message_id=message_id)) is None:
        return
    for statement in _REMOVE_WITH_IT:
        tx.run(statement, message_id=message_id)
    index.remove(tx, index.Kind.MESSAGE, message_id)
    grow(tx, removed.thread_id, -1)
    resize(tx, removed.channel, -1)
