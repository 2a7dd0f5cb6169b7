"""Unread messages as the server sees them, for agents on whose behalf it acts."""

from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.conversation.inbox.delivery import acknowledge
from towline.core.conversation.inbox.tables import inbox
from towline.core.conversation.rows import Kind
from towline.core.conversation.threads.tables import messages, thread_members
from towline.core.conversation.threads.threads import leave_thread
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx


class Unread(NamedTuple):
    id: int
    identity: str | None
    at: int
    thread_id: int
    kind: Kind
    author: str
    speaker: str
    authority: str
    text: str


_i, _m = inbox.c, messages.c
_UNREAD = Query(
    select(_i.id, _i.identity, _i.at, _m.thread_id, _m.kind, _m.author, _m.speaker, _m.authority, _m.text)
    .join_from(inbox, messages, _m.id == _i.message_id)
    .where(one_of(_i.identity, "identities"), _i.read_seq.is_(None))
    .order_by(_i.id),
    Unread,
)
_MEMBERS = Query(
    select(thread_members.c.address).where(
        thread_members.c.thread_id == bindparam("thread_id"), thread_members.c.joined.is_not(None)
    ),
    str,
)


def unread_messages(tx: Tx, identities: list[str]) -> list[Unread]:
    return tx.all(_UNREAD, identities=identities) if identities else []


def members_of(tx: Tx, thread_id: int) -> list[str]:
    return tx.all(_MEMBERS, thread_id=thread_id)


def relieve(tx: Tx, identity: str, thread_id: int) -> None:
    """Another agent answers in this thread from now on, also to what this one has not read."""
    leave_thread(tx, thread_id, identity)
    acknowledge(
        tx, identity, [row.id for row in unread_messages(tx, [identity]) if row.thread_id == thread_id]
    )
