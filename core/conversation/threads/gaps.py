"""Which threads the mirror must fetch from Slack, and what a fetch shows to be missing."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import bindparam, exists, func, select, update

from towline.core.conversation import slack_cache
from towline.core.conversation.rows import ChannelRow, History, Thread
from towline.core.conversation.threads.channels import all_channels
from towline.core.conversation.threads.messages import UNSENT, micros_of, ts_of
from towline.core.conversation.threads.retention import kept_since
from towline.core.conversation.threads.tables import channels, messages, slack_messages, threads
from towline.core.conversation.threads.threads import get_thread, rooted_at, set_history
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

MAX_RECENT_MESSAGES = 200
MAX_RECENT_THREADS = 20


class WantedThread(NamedTuple):
    channel: str
    ts: str


class Unchecked(NamedTuple):
    """The part of a channel that has not been compared with Slack since events were last lost."""

    gap: int
    """When that was."""
    before: int
    """Threads that began before this may have replies that the mirror lacks."""


_c = messages.c
# What Slack took after a fetch began is rightly absent from it. Both are serials, as the clock may go back.
_sent_before_the_fetch = (
    _c.position < UNSENT,
    exists().where(
        slack_messages.c.message_id == _c.id,
        slack_messages.c.ts == _c.ts,
        slack_messages.c.at < bindparam("began"),
    ),
)
_WANTED = Query(
    select(threads.c.channel, threads.c.ts)
    .where(threads.c.history == "wanted", threads.c.ts.is_not(None))
    .limit(50),
    WantedThread,
)
_recent = (
    select(_c.thread_id, _c.position)
    .where(_c.channel == bindparam("channel"), _c.position < UNSENT, _c.id != _c.thread_id)
    .order_by(_c.position.desc())
    .limit(MAX_RECENT_MESSAGES)
    .subquery()
)
_RECENT = Query(
    select(threads.c.ts)
    .join_from(_recent, threads, threads.c.id == _recent.c.thread_id)
    .order_by(_recent.c.position.desc()),
    str,
)
_ROOTS = Query(
    select(_c.ts).where(
        _c.channel == bindparam("channel"),
        _c.position >= bindparam("since"),
        _c.id == _c.thread_id,
        *_sent_before_the_fetch,
    ),
    str,
)
_IN_THREAD = Query(select(_c.ts).where(_c.thread_id == bindparam("thread_id"), *_sent_before_the_fetch), str)
_NEWEST_ROOT_BEFORE = Query(
    select(func.max(threads.c.ts)).where(
        threads.c.channel == bindparam("channel"), threads.c.ts.is_not(None), threads.c.ts < bindparam("ts")
    ),
    str,
)
_FETCHED = Sql(
    update(threads).where(threads.c.id == bindparam("thread_id")).values(fingerprint=bindparam("seen"))
)
_SYNCED = Sql(
    update(channels).where(channels.c.id == bindparam("channel")).values(synced_to=bindparam("micros"))
)


def forgotten_before(tx: Tx, channel: ChannelRow) -> int:
    """Retention may have removed what is older than this, which a scan must then not bring back."""
    return kept_since(tx) if channel.known_since < kept_since(tx) else 0


def wanted_threads(tx: Tx) -> list[WantedThread]:
    return tx.all(_WANTED)


def recent_threads(tx: Tx, channel: str) -> list[str]:
    """The `ts` of the threads with the newest replies. Their roots may be too old for a scan to reach."""
    return list(dict.fromkeys(ts for ts in tx.all(_RECENT, channel=channel) if ts))[:MAX_RECENT_THREADS]


def changed_threads(tx: Tx, channel: ChannelRow, roots: Mapping[str, tuple[str, str]]) -> list[str]:
    """Of roots with their newest reply's `ts` and a fingerprint, those to fetch now.

    A thread that ended before Towline came is fetched only when someone asks for it.
    """
    changed = []
    for ts, (latest_reply, fingerprint) in roots.items():
        thread_id = rooted_at(tx, channel.id, ts)
        thread = None if thread_id is None else get_thread(tx, thread_id)
        if thread is not None and thread.fingerprint == fingerprint:
            continue
        if micros_of(latest_reply) > max(channel.known_since, kept_since(tx)) or (
            thread is not None and thread.size > 1
        ):
            changed.append(ts)
        elif thread is not None and thread.history == "whole":
            set_history(tx, thread.id, "partial")
    return changed


def vanished_roots(tx: Tx, channel: str, since: int, listed: Collection[str], began: int) -> list[str]:
    stamps = tx.all(_ROOTS, channel=channel, since=since, began=began)
    return [stamp for stamp in stamps if stamp not in listed]


def vanished_replies(tx: Tx, channel: str, ts: str, listed: Collection[str], began: int) -> list[str]:
    stamps = tx.all(_IN_THREAD, thread_id=rooted_at(tx, channel, ts) or 0, began=began)
    return [stamp for stamp in stamps if stamp not in listed]


def thread_fetched(tx: Tx, channel: str, ts: str, state: History, fingerprint: str | None = None) -> None:
    if (thread_id := rooted_at(tx, channel, ts)) is not None:
        tx.run(_FETCHED, thread_id=thread_id, seen=fingerprint)
        set_history(tx, thread_id, state)


def channel_synced(tx: Tx, channel: str, micros: int) -> None:
    tx.run(_SYNCED, channel=channel, micros=micros)


def open_gap(tx: Tx) -> None:
    """Events may have been lost, so no thread is known to be whole until it has been compared with Slack."""
    for channel in all_channels(tx):
        if channel.member and channel.size:
            slack_cache.put(tx, f"unchecked:{channel.id}", Unchecked(tx.serial(), tx.now))


def unchecked_part(tx: Tx, channel: str) -> Unchecked | None:
    stored = slack_cache.recall(tx, f"unchecked:{channel}")
    return Unchecked(*stored) if stored else None


def checked_back_to(tx: Tx, channel: str, gap: int, micros: int) -> None:
    """A scan has compared the threads that began since `micros`. The next page starts at one that we have."""
    part = unchecked_part(tx, channel)
    if part is None or part.gap != gap:
        return
    if micros and (root := tx.first(_NEWEST_ROOT_BEFORE, channel=channel, ts=ts_of(micros))):
        slack_cache.put(tx, f"unchecked:{channel}", Unchecked(gap, min(micros_of(root) + 1, part.before)))
        tx.wake("look_back")
    else:
        slack_cache.drop(tx, f"unchecked:{channel}")


def recheck_if_in_doubt(tx: Tx, thread: Thread) -> Thread:
    """A thread that is asked for does not wait for the scan to reach it."""
    if thread.history != "whole" or thread.ts is None:
        return thread
    part = unchecked_part(tx, thread.channel)
    if (
        part
        and micros_of(thread.ts) < part.before
        and slack_cache.keep(tx, f"rechecked:{thread.id}:{part.gap}")
    ):
        set_history(tx, thread.id, "wanted")
        return thread._replace(history="wanted")
    return thread
