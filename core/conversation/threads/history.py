"""Reading history within a size. The cost follows the size asked for, never the length of the thread.

Nothing here moves a cursor. Each `Digest` carries the marks for `mark_shown`, for when it has been delivered.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import and_, bindparam, exists, func, select

from towline.core.conversation.inbox.tables import inbox
from towline.core.conversation.rows import ShownMessage, Thread
from towline.core.conversation.threads.channels import may_use, resolve_channel
from towline.core.conversation.threads.prompt import LEGEND, Page, ThreadMessage, left_out, to_message
from towline.core.conversation.threads.tables import channels, messages, thread_members, threads
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx

ROWS_AT_ONCE = 32
MAX_THREADS_FOLLOWED = 200
MAX_UNSEEN_COUNTED = 5_000
FRAME_BYTES = 260
"""Room for the title, the legend and the count of what was left out."""
_END = 2**63 - 1


class _ThreadSize(NamedTuple):
    id: int
    size: int
    last_seq: int


class _FollowedThread(NamedTuple):
    id: int
    channel: str
    last_seq: int
    shown_seq: int
    name: str | None
    team: bool


_c, _m = messages.c, thread_members.c
_shown = select(*(_c[name] for name in ShownMessage._fields))
_earlier = _shown.where(_c.position < bindparam("before")).order_by(_c.position.desc()).limit(ROWS_AT_ONCE)
_unseen = and_(
    _c.thread_id == bindparam("thread_id"),
    _c.seq > bindparam("shown_seq"),
    _c.author != bindparam("reader"),
    _c.kind != "towline",
    ~one_of(_c.id, "besides").self_group(),
    ~exists().where(
        inbox.c.message_id == _c.id,
        inbox.c.identity == bindparam("reader"),
        inbox.c.read_seq >= _c.seq,
    ),
)
_ROOT = Query(_shown.where(_c.id == bindparam("thread_id")), ShownMessage)
_REPLIES = Query(_earlier.where(_c.thread_id == bindparam("thread_id"), _c.id != _c.thread_id), ShownMessage)
_TALK = Query(_earlier.where(_c.channel == bindparam("channel")), ShownMessage)
_UNSEEN = Query(
    _shown.where(_unseen, _c.seq < bindparam("before")).order_by(_c.seq.desc()).limit(ROWS_AT_ONCE),
    ShownMessage,
)
_COUNT_UNSEEN = Query(
    select(func.count()).select_from(select(_c.id).where(_unseen).limit(MAX_UNSEEN_COUNTED).subquery()), int
)
_SIZES = Query(
    select(threads.c.id, threads.c.size, threads.c.last_seq)
    .outerjoin(thread_members, and_(_m.thread_id == threads.c.id, _m.address == bindparam("reader")))
    .where(one_of(threads.c.id, "ids"), threads.c.last_seq > func.coalesce(_m.shown_seq, 0)),
    _ThreadSize,
)
_followed = (
    select(_m.thread_id, _m.shown_seq)
    .where(_m.address == bindparam("reader"), _m.joined.is_not(None))
    .order_by(_m.joined.desc())
    .limit(MAX_THREADS_FOLLOWED)
    .subquery()
)
_WITH_NEWS = Query(
    select(
        threads.c.id,
        threads.c.channel,
        threads.c.last_seq,
        _followed.c.shown_seq,
        channels.c.name,
        channels.c.team,
    )
    .join_from(_followed, threads, threads.c.id == _followed.c.thread_id)
    .join(channels, channels.c.id == threads.c.channel)
    .where(threads.c.last_seq > _followed.c.shown_seq)
    .order_by(threads.c.last_seq.desc()),
    _FollowedThread,
)


class Digest(NamedTuple):
    prompt: str
    """Empty if there is nothing to show."""
    messages: list[ThreadMessage]
    omitted: int
    marks: dict[int, int]


def thread_history(tx: Tx, thread: Thread, max_bytes: int) -> Digest:
    """The root and the newest messages."""
    page = Page(max_bytes - FRAME_BYTES)
    if root := tx.first(_ROOT, thread_id=thread.id):
        replies = _newest_first(tx, _REPLIES, "position", thread_id=thread.id)
        # A long root gives way only if the replies need the room, and then keeps half.
        trial = Page(page.room // 2)
        trial.add_newest(replies if len(root.text) > page.room // 8 else ())
        page.add(to_message(tx, root), cut_to=page.room // 2 + trial.room)
    roots = len(page.blocks)
    page.add_newest(_newest_first(tx, _REPLIES, "position", thread_id=thread.id))
    omitted = thread.size - len(page.messages)
    page.blocks.insert(roots, left_out(omitted))
    fetching = " Slack has yet to send its earlier messages." if thread.history == "wanted" else ""
    marks = {thread.id: thread.last_seq} if thread.last_seq > thread.shown_seq else {}
    title = f"Slack thread {thread.id}, oldest first.{fetching}"
    return Digest(_frame(title, page.blocks), page.messages, omitted, marks)


def channel_talk(tx: Tx, max_bytes: int, channel: str | None = None) -> Digest:
    """The newest messages of a channel, by default the team's. A thread shown whole gets a mark."""
    place = resolve_channel(tx, channel)
    page = Page(max_bytes - FRAME_BYTES, name_threads=True)
    page.add_newest(_newest_first(tx, _TALK, "position", channel=place.id))
    omitted = place.size - len(page.messages)
    if not page.messages:
        return Digest("", [], omitted, {})
    shown = Counter(message.thread for message in page.messages)
    sizes = tx.all(_SIZES, ids=list(shown), reader=tx.caller.id)
    marks = {thread.id: thread.last_seq for thread in sizes if thread.size == shown[thread.id]}
    prompt = _frame("Recent talk in the Slack channel, oldest first.", [left_out(omitted), *page.blocks])
    return Digest(prompt, page.messages, omitted, marks)


def unseen(tx: Tx, thread: Thread, max_bytes: int) -> Digest:
    """Others' messages in the thread that the caller has not been shown."""
    if thread.last_seq <= thread.shown_seq:
        return Digest("", [], 0, {})
    page = Page(max_bytes - FRAME_BYTES)
    omitted = _fill_with_unseen(tx, page, thread, ())
    title = f"Messages in Slack thread {thread.id} that you have not seen, oldest first."
    prompt = _frame(title, [left_out(omitted), *page.blocks]) if page.messages else ""
    return Digest(prompt, page.messages, omitted, {thread.id: thread.last_seq})


def thread_news(tx: Tx, max_bytes: int, besides: Collection[int] = ()) -> Digest:
    """What is new in the caller's threads, except the messages `besides`, which it is shown another way.

    A thread for which there is no room gets no mark, and so comes next time.
    """
    room, marks, omitted = max_bytes - FRAME_BYTES, dict[int, int](), 0
    shown, blocks = list[ThreadMessage](), list[str]()
    for thread in tx.all(_WITH_NEWS, reader=tx.caller.id):
        if not may_use(tx.caller, thread.channel, thread.name, thread.team):
            continue
        page = Page(room, name_threads=True)
        omitted += (missed := _fill_with_unseen(tx, page, thread, besides))
        whole = not missed and not any(message.truncated for message in page.messages)
        # Only the first thread may be cut, since it would never fit.
        if whole or (page.messages and not shown):
            room, marks[thread.id] = page.room, thread.last_seq
            shown += page.messages
            blocks += page.blocks
        else:
            omitted += len(page.messages)
    prompt = _frame("New in your Slack threads.", [*blocks, left_out(omitted, "other message")])
    return Digest(prompt if shown else "", shown, omitted, marks)


def _fill_with_unseen(tx: Tx, page: Page, thread: Thread | _FollowedThread, besides: Collection[int]) -> int:
    """Fill an empty page with the latest to arrive, and return how many messages did not fit."""
    which = {
        "thread_id": thread.id,
        "shown_seq": thread.shown_seq,
        "reader": tx.caller.id,
        "besides": list(besides),
    }
    fitted = page.add_newest(_newest_first(tx, _UNSEEN, "seq", **which))
    page.sort()
    return 0 if fitted else tx.one(_COUNT_UNSEEN, **which) - len(page.messages)


def _newest_first(
    tx: Tx, sql: Query[ShownMessage], order: str, **parameters: object
) -> Iterator[ThreadMessage]:
    before = _END
    while True:
        rows = tx.all(sql, before=before, **parameters)
        yield from (to_message(tx, row) for row in rows)
        if len(rows) < ROWS_AT_ONCE:
            return
        before = getattr(rows[-1], order)


def _frame(title: str, blocks: list[str]) -> str:
    return f"{title} {LEGEND}\n{''.join(blocks)}(end of messages)\n"
