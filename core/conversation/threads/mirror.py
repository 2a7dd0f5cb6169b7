"""The mirror of Slack. Whatever order things come in, and however often, it ends the same."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlalchemy import bindparam, delete, insert, select, update

from towline.core.conversation.callbacks import ConversationCallbacks
from towline.core.conversation.inbox import receipts, routing
from towline.core.conversation.inbox.delivery import reissue
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.outbox.queue import Reaction
from towline.core.conversation.outbox.tables import outbox
from towline.core.conversation.rows import ArrivalRow, MessageRow, SlackMessageRow
from towline.core.conversation.threads.channels import ensure_channel
from towline.core.conversation.threads.files import File
from towline.core.conversation.threads.messages import (
    Author,
    add_message,
    find_message,
    grow,
    micros_of,
    remove_message,
)
from towline.core.conversation.threads.retention import kept_since
from towline.core.conversation.threads.tables import arrivals, messages, slack_messages
from towline.core.conversation.threads.threads import (
    get_thread,
    leave_thread,
    rooted_at,
    set_history,
    want_thread,
)
from towline.core.identity.lookup import addressees_by_name
from towline.core.search import index
from towline.core.store.sql import Query, Sql, one_of, upsert
from towline.core.store.transaction import Tx

ARRIVALS_AT_ONCE = 100

_SLACK_MENTION = re.compile(r"<@[A-Z0-9_]+\|([\w.-]{1,32})>")

Outcome = Literal["done", "wait", "duplicate", "unidentified"]


class _Version(NamedTuple):
    ts: str
    version: int | None


_s = slack_messages.c
_ARRIVE = Sql(insert(arrivals))
_ARRIVALS = Query(
    select(arrivals)
    .where(arrivals.c.id > bindparam("after"))
    .order_by(arrivals.c.id)
    .limit(ARRIVALS_AT_ONCE),
    ArrivalRow,
)
_DISMISS = Sql(delete(arrivals).where(arrivals.c.id == bindparam("arrival_id")))
_KNOWN = Query(
    select(slack_messages).where(_s.channel == bindparam("channel"), _s.ts == bindparam("ts")),
    SlackMessageRow,
)
_RESENT = Query(select(_s.ts).where(_s.resent_key == bindparam("key")), str)
_ANY_RESENT = Query(select(_s.ts).where(_s.resent_key > "").limit(1), str)
_RECORD = upsert(slack_messages)
_IN_DOUBT = Query(
    select(outbox.c.id).where(
        outbox.c.channel == bindparam("channel"),
        outbox.c.attempted_at < bindparam("arrived"),
        outbox.c.action == "post",
    ),
    int,
)
_message = messages.c.id == bindparam("message_id")
_EDIT = Sql(
    update(messages)
    .where(_message)
    .values(
        text=bindparam("words"),
        extras=bindparam("more"),
        version=bindparam("newer"),
        seq=bindparam("renewed"),
    )
)
_ROUTED = Sql(update(messages).where(_message).values(routed=True))
_VERSIONS = Query(
    select(_s.ts, messages.c.version)
    .outerjoin(messages, messages.c.id == _s.message_id)
    .where(_s.channel == bindparam("channel"), one_of(_s.ts, "stamps")),
    _Version,
)


@dataclass(frozen=True)
class Mirrored:
    """A Slack message in our terms."""

    channel: str
    ts: str
    thread_ts: str | None
    author: Author
    text: str
    typed: str
    """The author's own words, without attachments. Only these can address an agent."""
    version: int
    edited: bool
    live: bool
    """It has just been written, as opposed to fetched or changed."""
    command: bool
    by_our_bot: bool
    post_key: str | None
    """The outbox key in its metadata: empty if it has none, and None if the event may have left it out."""
    files: tuple[File, ...] = ()


@dataclass(frozen=True)
class Removal:
    channel: str
    ts: str
    thread_lives: bool
    """Slack keeps a stand-in for a deleted root that has replies."""


def arrive(tx: Tx, event: str) -> None:
    tx.run(_ARRIVE, id=tx.serial(), event=event)
    tx.wake("arrivals")


def waiting_arrivals(tx: Tx, after: int) -> list[ArrivalRow]:
    return tx.all(_ARRIVALS, after=after)


def dismiss(tx: Tx, arrival_id: int) -> None:
    tx.run(_DISMISS, arrival_id=arrival_id)


def versions(tx: Tx, channel: str, stamps: Collection[str]) -> dict[str, int | None]:
    """Those of the messages that we know, each with its version unless it is ours or deleted."""
    return dict(tx.all(_VERSIONS, channel=channel, stamps=list(stamps)))


def apply(tx: Tx, change: Mirrored | Removal, arrived: int) -> Outcome:
    """Mirror a change that we learnt of at the serial `arrived`.

    What may concern a post whose `ts` the sender has yet to record must `wait`. A `duplicate` is a post of
    ours that Slack took twice, for the caller to delete. An `unidentified` post may be one: the caller
    must fetch its key.
    """
    known = tx.first(_KNOWN, channel=change.channel, ts=change.ts)
    if (
        known is None
        and _may_concern_own_post(tx, change)
        and tx.first(_IN_DOUBT, channel=change.channel, arrived=arrived) is not None
    ):
        return "wait"
    if isinstance(change, Removal):
        _remove(tx, change, known)
    elif known is not None:
        _revise(tx, change, known)
    elif change.by_our_bot and change.post_key and tx.first(_RESENT, key=change.post_key):
        return "duplicate"
    elif change.by_our_bot and _shows_our_upload(tx, change):
        tx.run(_RECORD, channel=change.channel, ts=change.ts, message_id=None, at=tx.now, resent_key=None)
    elif change.by_our_bot and change.post_key is None and tx.all(_ANY_RESENT):
        return "unidentified"
    else:
        _add(tx, change)
    return "done"


def is_from_another_server(tx: Tx, applied: Mirrored) -> bool:
    """Whether a message is stamped as Towline's, and this database did not send it."""
    stamped = applied.live and applied.by_our_bot and applied.post_key
    return bool(stamped and versions(tx, applied.channel, [applied.ts]).get(applied.ts))


def _may_concern_own_post(tx: Tx, change: Mirrored | Removal) -> bool:
    if isinstance(change, Removal) or change.by_our_bot:
        return True
    return change.thread_ts is not None and rooted_at(tx, change.channel, change.thread_ts) is None


def _shows_our_upload(tx: Tx, change: Mirrored) -> bool:
    """The file is already listed under the agent's post."""
    return any(tx.all(_KNOWN, channel=change.channel, ts=file.slack_id) for file in change.files)


def _extras(message: Mirrored) -> dict[str, object] | None:
    extras: dict[str, object] = {"files": message.files, "command": message.command}
    return {name: value for name, value in extras.items() if value} or None


def _add(tx: Tx, new: Mirrored) -> None:
    channel = ensure_channel(tx, new.channel, member=True)
    thread_id = rooted_at(tx, channel.id, new.thread_ts or new.ts)
    if thread_id is None and new.thread_ts:
        thread_id = want_thread(tx, channel.id, new.thread_ts)
    elif (
        thread_id is not None
        and (thread := get_thread(tx, thread_id))
        and thread.history in ("partial", "gone")
    ):
        set_history(tx, thread_id, "wanted")
    late_root = thread_id is not None and not new.thread_ts and find_message(tx, thread_id) is None
    message_id, thread_id = add_message(
        tx,
        channel.id,
        thread_id,
        new.author,
        new.text,
        extras=_extras(new),
        ts=new.ts,
        version=new.version,
        late_root=late_root,
    )
    tx.run(_RECORD, channel=channel.id, ts=new.ts, message_id=message_id, at=tx.serial(), resent_key=None)
    tx.emit("message.mirrored", str(thread_id), message_id=message_id)
    # What was written before Towline came is history, and asks nothing of anyone.
    if new.live or micros_of(new.ts) > max(channel.known_since, kept_since(tx)):
        _route(tx, new, message_id, thread_id, first=True)


def _revise(tx: Tx, new: Mirrored, known: SlackMessageRow) -> None:
    old = None if known.message_id is None else find_message(tx, known.message_id)
    if old is None or old.version is None:
        return
    rewritten = new.version > old.version and new.edited and new.text != old.text and old.kind == "person"
    if new.version > old.version:
        seq = tx.next_id("messages") if rewritten else old.seq
        more = json.dumps(extras) if (extras := _extras(new)) else None
        tx.run(_EDIT, message_id=old.id, words=new.text, more=more, newer=new.version, renewed=seq)
        index.mark_changed(tx, index.Kind.MESSAGE, old.id)
        grow(tx, old.thread_id, 0, seq if rewritten else None)
    if rewritten:
        reissue(tx, old.id)
    if rewritten or (new.live and not old.routed):
        _route(tx, new, old.id, old.thread_id, first=not rewritten)


def _route(tx: Tx, new: Mirrored, message_id: int, thread_id: int, *, first: bool) -> None:
    author, thread, message = new.author, get_thread(tx, thread_id), find_message(tx, message_id)
    if author.kind not in ("person", "guest") or thread is None or message is None:
        return
    tx.run(_ROUTED, message_id=message_id)
    if author.kind == "person":
        routing.count_turn(tx, thread, author, addressed=True)
    if new.command:
        return
    place = routing.Place(thread.channel, thread.name, thread.team, thread_id)
    route = routing.plan(tx, author, place, new.typed)
    recipients = routing.without_those_who_have_it(tx, route.recipients, message_id)
    routing.deliver(tx, recipients, message_id, thread_id)
    if first:
        _report(tx, message, new, place, route)
        if author.kind == "person":
            tx.services[ConversationCallbacks].answer_by_reply(tx, message)
    elif recipients:
        receipts.mark(tx, message, Reaction.DELIVERED)


def _report(tx: Tx, message: MessageRow, new: Mirrored, place: routing.Place, route: routing.Route) -> None:
    """Let a person know where their message went, and where it did not."""
    named = routing.complaints(tx, new.author, place, route.refused, new.typed)
    refused = [*named, *route.passed_over[: routing.MAX_COMPLAINTS]]
    for address in refused:
        routing.report_refusal(tx, message, place, address)
    ended = routing.ended_among(tx, route.recipients)
    for identity in ended[: routing.MAX_COMPLAINTS]:
        receipts.tell_author(tx, message, routing.ended_notice(identity), about=identity)
    if is_delivered := len(route.recipients) > len(ended):
        receipts.mark(tx, message, Reaction.DELIVERED)
        # The talk goes on without them, so once is enough to hear that they have gone.
        for identity in (*ended, *routing.revoked_among(tx, route.passed_over)):
            leave_thread(tx, message.thread_id, identity)
    if refused or (ended and not is_delivered):
        receipts.mark(tx, message, Reaction.REFUSED)
    if not route.recipients:
        _point_out_namesakes(tx, new)


def _point_out_namesakes(tx: Tx, new: Mirrored) -> None:
    """Slack turns `@claude` into a mention of the app or the person with that name. Say so once."""
    names = [name.lower() for name in _SLACK_MENTION.findall(new.typed)]
    for name in {row.name for row in addressees_by_name(tx, names)} if new.author.kind == "person" else ():
        words = (
            f"Slack took @{name} for its own user or app of that name, so your message did not reach the "
            f"agent {name}. To write to the agent, use `/towline tell {name}`, or put `@{name}` in backticks."
        )
        user = new.author.id.removeprefix("slack:")
        announce(tx, "inbox.undelivered", words, slack_user=user, replace_key=f"namesake:{user}:{name}")


def _remove(tx: Tx, removal: Removal, known: SlackMessageRow | None) -> None:
    if known is None:
        tx.run(_RECORD, channel=removal.channel, ts=removal.ts, message_id=None, at=tx.now, resent_key=None)
    elif known.message_id is not None:
        remove_message(tx, known.message_id)
    if not removal.thread_lives and (thread_id := rooted_at(tx, removal.channel, removal.ts)):
        set_history(tx, thread_id, "gone")
