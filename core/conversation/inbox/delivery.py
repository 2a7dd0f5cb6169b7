"""An agent's inbox: what is in it, and acknowledging it."""

import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import (
    bindparam,
    delete,
    exists,
    false,
    func,
    insert,
    literal,
    or_,
    select,
    true,
    union_all,
    update,
)

from towline.core.base.clock import to_datetime
from towline.core.conversation.inbox.tables import inbox
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.outbox.queue import Reaction, enqueue_reaction
from towline.core.conversation.rows import Kind
from towline.core.conversation.threads.channels import key_of
from towline.core.conversation.threads.prompt import LEGEND, Said, files_of, left_out, mention_of, quote
from towline.core.conversation.threads.tables import channels, messages
from towline.core.conversation.threads.threads import join_thread, leave_thread
from towline.core.identity.lookup import last_seen_before, quiet_before
from towline.core.identity.registration import name_of
from towline.core.identity.trust import EVERYONES
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx

MAX_ITEMS_LISTED = 200
MAX_CHARS_LISTED = 400_000
FRAME_BYTES = 220
ANY_THREAD = -1


class _UnreadItem(NamedTuple):
    id: int
    identity: str | None
    at: int
    message_id: int | None
    thread_id: int | None
    kind: Kind | None
    speaker: str | None
    author: str | None
    extras: str | None
    text: str


class _ReadItem(NamedTuple):
    id: int
    kind: Kind | None


class _ReadMessage(NamedTuple):
    id: int
    thread_id: int
    channel: str
    ts: str | None


_i, _c = inbox.c, messages.c
_unread = _i.read_seq.is_(None)
_mine = _i.identity == bindparam("reader")
_in_thread = or_(
    bindparam("thread_id") == literal(ANY_THREAD), func.coalesce(_c.thread_id, 0) == bindparam("thread_id")
)
_ADD = Sql(insert(inbox))
_WITHDRAW = Sql(delete(inbox).where(_i.key == bindparam("key")))
_REPLACE = Sql(delete(inbox).where(_i.key == bindparam("key"), _mine))
_items = select(
    *(_i.id, _i.identity, _i.at, _i.message_id, _c.thread_id, _c.kind, _c.speaker, _c.author, _c.extras),
    func.coalesce(_c.text, _i.notice).label("text"),
).where(_unread, _in_thread)
_own = _items.outerjoin(messages, _c.id == _i.message_id).where(_mine)
_up_for_taking = (
    _items.join(messages, _c.id == _i.message_id)
    .join(channels, channels.c.id == _c.channel)
    .where(
        _i.name == bindparam("name"),
        or_(
            _i.identity.is_(None),
            (_i.identity != bindparam("reader")) & last_seen_before(_i.identity, "quiet_since"),
        ),
        _c.author != bindparam("reader"),
        or_(bindparam("owner") == literal(""), _c.authority.in_([literal(EVERYONES), bindparam("owner")])),
        or_(
            channels.c.team == true(),
            bindparam("anywhere") != false(),
            one_of(channels.c.id, "grants"),
            one_of(channels.c.name, "grants"),
        ),
    )
)
# Each half has its own limit, or PostgreSQL would sort the whole backlog.
_UNREAD = Query(
    union_all(
        *(half.order_by(_i.id).limit(MAX_ITEMS_LISTED).subquery().select() for half in (_own, _up_for_taking))
    ),
    _UnreadItem,
)
_TAKE = Sql(update(inbox).where(one_of(_i.id, "ids")).values(identity=bindparam("reader")))

# Said this way, it cannot tempt a planner to walk all of the reader's unread items.
_chosen = (one_of(_i.id, "ids"), _i.identity.concat("") == bindparam("reader"), _unread)
_its_message = _c.id == _i.message_id
_MARK_READ = Query(
    update(inbox)
    .where(*_chosen, _i.notice.is_(None))
    .values(read_seq=select(_c.seq).where(_its_message).scalar_subquery())
    .returning(_i.id, select(_c.kind).where(_its_message).correlate(inbox).scalar_subquery().label("kind")),
    _ReadItem,
)
_DISCARD_NOTICES = Sql(delete(inbox).where(*_chosen))
_other = inbox.alias()
_READ_FIRST = Query(
    select(_c.id, _c.thread_id, _c.channel, _c.ts)
    .join_from(inbox, messages, _its_message)
    .where(
        one_of(_i.id, "ids"),
        ~exists().where(
            _other.c.message_id == _c.id,
            _other.c.read_seq.is_not(None),
            ~one_of(_other.c.id, "ids").self_group(),
        ),
    )
    .distinct()
    .order_by(_c.id),
    _ReadMessage,
)
_UNREAD_OF = Query(select(_i.id).where(_i.message_id == bindparam("message_id"), _unread), int)
_RENUMBER = Sql(update(inbox).where(_i.id == bindparam("item")).values(id=bindparam("fresh")))
_EDITED_SINCE = Query(
    select(inbox.c.id)
    .join(messages, messages.c.id == inbox.c.message_id)
    .where(one_of(inbox.c.id, "ids"), messages.c.seq > bindparam("seq")),
    int,
)


class InboxItem(Said):
    id: int
    """Pass this to `inbox.ack`."""
    thread: int | None
    """Where to reply. A notice from Towline has none."""
    message_id: int | None


def topics(identity: str) -> tuple[str, str]:
    """What to wait for, to hear of anything new for the agent."""
    return f"inbox:{identity}", f"inbox:{name_of(identity)}"


def add_item(
    tx: Tx,
    identity: str | None,
    name: str | None = None,
    *,
    message_id: int | None = None,
    notice: str | None = None,
    key: str | None = None,
) -> None:
    content = {"message_id": message_id, "notice": notice, "key": key}
    tx.run(_ADD, id=tx.next_id("inbox"), identity=identity, name=name, at=tx.now, read_seq=None, **content)
    for address in filter(None, (identity, name)):
        tx.wake(f"inbox:{address}")


def notify(tx: Tx, identity: str, text: str, *, key: str | None = None) -> None:
    """Put a notice from Towline in an agent's inbox, in place of its unread one with the same key.

    A person, given as `slack:<user id>`, is told privately in Slack.
    """
    if identity.startswith("slack:"):
        announce(tx, "inbox.notice", text, slack_user=identity.removeprefix("slack:"))
    elif "@" in identity:
        if key is not None:
            tx.run(_REPLACE, key=key, reader=identity)
        add_item(tx, identity, notice=text, key=key)


def withdraw(tx: Tx, key: str) -> None:
    """Take back the unread notices with this key."""
    tx.run(_WITHDRAW, key=key)


def unread(tx: Tx, identity: str, thread_id: int = ANY_THREAD) -> list[InboxItem]:
    """The calling agent's oldest unread items. Call this in a write: it takes what waits for its name."""
    rows = _waiting(tx, identity, thread_id)
    if for_name := [row for row in rows if row.identity != identity]:
        _take(tx, identity, for_name)
    return list(map(_to_item, rows))


def peek(tx: Tx, identity: str) -> list[InboxItem]:
    """What `unread` would return. It takes nothing, so it can run in a read."""
    return list(map(_to_item, _waiting(tx, identity, ANY_THREAD)))


def _waiting(tx: Tx, identity: str, thread_id: int) -> list[_UnreadItem]:
    caller = tx.caller
    waiting = tx.all(
        _UNREAD,
        reader=identity,
        thread_id=thread_id,
        name=caller.name,
        owner=caller.owner or "",
        anywhere=caller.is_operator,
        grants=[key_of(grant) for grant in caller.channels],
        quiet_since=quiet_before(tx),
    )
    rows, room = [], MAX_CHARS_LISTED
    for row in sorted(waiting)[:MAX_ITEMS_LISTED]:
        if (room := room - len(row.text)) < 0:
            break
        rows.append(row)
    return rows


def acknowledge(tx: Tx, identity: str, ids: Collection[int]) -> int:
    """Mark those of the items that are the agent's as read, and return how many were unread."""
    if not ids:
        return 0
    read = tx.all(_MARK_READ, ids=list(ids), reader=identity)
    notices = tx.run(_DISCARD_NOTICES, ids=list(ids), reader=identity) if len(read) < len(ids) else 0
    if from_people := [row.id for row in read if row.kind == "person"]:
        for message in tx.all(_READ_FIRST, ids=from_people):
            unsent_in = None if message.ts else message.channel
            enqueue_reaction(tx, Reaction.READ, message.id, message.thread_id, unsent_in)
    return len(read) + notices


def acknowledge_message(tx: Tx, identity: str, message_id: int) -> None:
    acknowledge(tx, identity, tx.all(_UNREAD_OF, message_id=message_id))


def edited_since(tx: Tx, ids: Collection[int], seq: int) -> list[int]:
    """Those of the items whose message was rewritten after `seq`."""
    return tx.all(_EDITED_SINCE, ids=list(ids), seq=seq)


def reissue(tx: Tx, message_id: int) -> None:
    """Give an edited message's unread items new ids, so that reading the old words does not clear them."""
    for item in tx.all(_UNREAD_OF, message_id=message_id):
        tx.run(_RENUMBER, item=item, fresh=tx.next_id("inbox"))


def render_items(items: Sequence[InboxItem], max_bytes: int = sys.maxsize) -> tuple[str, list[int]]:
    """The oldest items that fit, as a model reads them, and their ids. The first is cut if it must be."""
    room, blocks, ids = max_bytes - FRAME_BYTES, [], list[int]()
    for item in items:
        notes = [f"item {item.id}", *([f"thread {item.thread}"] if item.thread else [])]
        block, _ = quote(item, notes, None if ids else max(room, 0))
        if (room := room - len(block.encode())) < 0:
            break
        blocks.append(block)
        ids.append(item.id)
    rest = left_out(len(items) - len(ids), "later item")
    return (f"Your Towline inbox. {LEGEND}\n{''.join(blocks)}{rest}(end of inbox)\n" if ids else ""), ids


def _take(tx: Tx, identity: str, rows: list[_UnreadItem]) -> None:
    """The first instance to look gets a name's messages, which proves that it is running."""
    tx.run(_TAKE, ids=[row.id for row in rows], reader=identity)
    for thread_id in {row.thread_id for row in rows if row.thread_id is not None}:
        leave_thread(tx, thread_id, name_of(identity))
        join_thread(tx, thread_id, identity)


def _to_item(row: _UnreadItem) -> InboxItem:
    return InboxItem(
        id=row.id,
        text=row.text,
        speaker=row.speaker or "Towline",
        kind=row.kind or "towline",
        at=to_datetime(row.at),
        thread=row.thread_id,
        message_id=row.message_id,
        mention=mention_of(row.author),
        files=files_of(row.message_id, row.extras),
    )
