"""The sender's side of the outbox: whose turn it is, what goes next, and what Slack answered.

An entry is marked as attempted before Slack is called and removed only with Slack's answer, so after a
crash the one post whose fate is unknown can be told from the rest.
"""

from typing import NamedTuple

from sqlalchemy import bindparam, delete, exists, func, select, text, tuple_, update

from towline.core.conversation.inbox.delivery import notify
from towline.core.conversation.inbox.receipts import excerpt
from towline.core.conversation.outbox.edits import enqueue_status, is_status
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.outbox.queue import Reaction, pending, untouched
from towline.core.conversation.outbox.tables import outbox, outbox_sender
from towline.core.conversation.rows import MessageRow, OutboxRow, SenderRow, ThreadRow
from towline.core.conversation.threads import files
from towline.core.conversation.threads.channels import PRIVATE, UNBOUND
from towline.core.conversation.threads.messages import (
    UNSENT,
    extras_of,
    find_message,
    micros_of,
    remove_message,
    rewrite_message,
    ts_of,
)
from towline.core.conversation.threads.tables import messages, slack_messages, threads
from towline.core.conversation.threads.threads import set_history
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

MAX_MERGED = 20
MAX_MERGED_CHARS = 2_500

_o, _earlier = outbox.c, outbox.alias()
_entry = _o.id == bindparam("entry_id")
_in_channel = select(outbox).where(_o.channel == bindparam("channel"))
_in_order = _in_channel.order_by(_o.turn, _o.id)
_SENDER = Query(select(outbox_sender), SenderRow)
_SET_SENDER = upsert(outbox_sender, lambda new: {"replica": new.replica, "until": new.until})
_RESIGN = Sql(delete(outbox_sender).where(outbox_sender.c.replica == bindparam("replica")))
_NEXT_CHANNEL = Query(select(func.min(_o.channel)).where(_o.channel > bindparam("after")), str)
_FIRST = Query(_in_order.limit(1), OutboxRow)
_FOLLOWING = Query(
    _in_order.where(tuple_(_o.turn, _o.id) > tuple_(bindparam("turn"), bindparam("entry_id"))).limit(
        MAX_MERGED
    ),
    OutboxRow,
)
_URGENT = Query(
    _in_order.where(
        text("urgent = true"),
        ~exists().where(
            _earlier.c.channel == _o.channel, _earlier.c.id < _o.id, _earlier.c.thread_id == _o.thread_id
        ),
    ).limit(1),
    OutboxRow,
)
_NOT_TAKEN = Sql(update(outbox).where(_entry).values(attempted_at=None))
_START = Sql(update(outbox).where(_entry).values(attempted_at=bindparam("at"), turn=bindparam("its_turn")))
_NEXT_PART = Sql(update(outbox).where(_entry).values(attempted_at=None, part=_o.part + 1))
_DONE = Sql(delete(outbox).where(_entry))
_THREAD = Query(select(threads).where(threads.c.id == bindparam("thread_id")), ThreadRow)
_LAST_OWN_REPLY = Query(
    select(messages.c.position)
    .where(
        messages.c.thread_id == bindparam("thread_id"),
        messages.c.position < UNSENT,
        messages.c.version.is_(None),
    )
    .order_by(messages.c.position.desc())
    .limit(1),
    int,
)
_SENT_TO = Query(
    select(slack_messages.c.channel).where(slack_messages.c.message_id == bindparam("message_id")), str
)
_RECORD = upsert(slack_messages)
_message = messages.c.id == bindparam("message_id")
_PLACE = Sql(update(messages).where(_message).values(ts=bindparam("sent_ts"), position=bindparam("micros")))
_FAIL = Sql(update(messages).where(_message).values(failure=bindparam("code")))
_ROOT_AT = Sql(update(threads).where(threads.c.id == bindparam("thread_id")).values(ts=bindparam("sent_ts")))


class Step(NamedTuple):
    """One call to make to Slack."""

    entry: OutboxRow
    message: MessageRow
    channel: str
    thread_ts: str | None
    doubtful: bool
    """An earlier attempt may have arrived."""
    not_before_ts: str | None
    """If so, it is in the thread after this."""

    @property
    def key(self) -> str:
        return _key_of(self.entry)

    @property
    def private(self) -> bool:
        return self.entry.channel.startswith(PRIVATE)


class NotMyTurn(Exception):
    """Another replica is the sender."""


def take_turn(tx: Tx, replica: str, lasting: int) -> bool:
    """Become or stay the one sender. On SQLite there is no other server to wait for."""
    sender = tx.first(_SENDER)
    if tx.dialect == "sqlite":
        if sender and sender.replica == replica:
            return True
    elif sender and sender.replica != replica and sender.until > tx.now:
        return False
    tx.run(_SET_SENDER, id=1, replica=replica, until=tx.now + lasting)
    return True


def resign(tx: Tx, replica: str) -> None:
    tx.run(_RESIGN, replica=replica)


def channels_waiting(tx: Tx) -> list[str]:
    found = [""]
    while channel := tx.first(_NEXT_CHANNEL, after=found[-1]):
        found.append(channel)
    return [channel for channel in found[1:] if not channel.startswith(UNBOUND)]


def next_step(tx: Tx, replica: str, channel: str) -> Step | None:
    """The channel's next call, marked as attempted."""
    confirm_turn(tx, replica)
    for _ in range(MAX_MERGED):
        entry = tx.first(_URGENT, channel=channel) or tx.first(_FIRST, channel=channel)
        if entry is None:
            return None
        if step := _prepare(tx, entry):
            return step
    return None


def confirm_turn(tx: Tx, replica: str) -> None:
    if (sender := tx.first(_SENDER)) is None or sender.replica != replica:
        raise NotMyTurn


def posted(tx: Tx, replica: str, step: Step, channel: str, ts: str, *, last: bool) -> None:
    """Record Slack's `ts` for a piece of a post. Only this makes a Slack message count as ours."""
    confirm_turn(tx, replica)
    entry, message = step.entry, step.message
    alive = tx.run(_DONE if last else _NEXT_PART, entry_id=entry.id)
    tx.run(
        _RECORD,
        channel=channel,
        ts=ts,
        message_id=message.id if alive else None,
        at=tx.serial(),
        resent_key=step.key if step.doubtful else None,
    )
    if entry.part == 0:
        tx.run(_PLACE, message_id=message.id, sent_ts=ts, micros=micros_of(ts))
        if message.id == message.thread_id:
            tx.run(_ROOT_AT, thread_id=message.id, sent_ts=ts)
    if alive:
        enqueue_status(tx, message)
    _settled(tx, message.id)


def uploading(tx: Tx, replica: str, step: Step, slack_id: str) -> None:
    """Slack has a post's file. Under its id, the message that will show it is known for ours."""
    confirm_turn(tx, replica)
    files.handed_over(tx, step.message.id, slack_id)
    tx.run(_RECORD, channel=step.channel, ts=slack_id, message_id=None, at=tx.now, resent_key=None)


def uploaded(tx: Tx, step: Step, slack_id: str) -> None:
    extras = extras_of(step.message)
    extras["files"] = [file._replace(slack_id=slack_id) for file in files.files_in(extras)]
    rewrite_message(tx, step.message.id, step.message.text, extras)
    files.release(tx, step.message.id)
    tx.run(_DONE, entry_id=step.entry.id)
    _settled(tx, step.message.id)


def upload_refused(tx: Tx, step: Step, code: str) -> None:
    """A diff that was taken out of a post follows as text. For any other file, its sender is told."""
    extras = extras_of(step.message)
    [file] = files.files_in(extras)
    files.release(tx, step.message.id)
    if "attached_span" in extras:
        rewrite_message(tx, step.message.id, step.message.text, extras | {"files": []})
        tx.run(_NOT_TAKEN, entry_id=step.entry.id)
    else:
        tx.run(_DONE, entry_id=step.entry.id)
        words = f"Slack refused the file {file.name} in thread {step.message.thread_id} ({code})."
        notify(tx, step.message.author, words)
        announce(tx, "file.refused", words, thread_id=step.message.thread_id)
    _settled(tx, step.message.id)


def finished(tx: Tx, step: Step) -> None:
    entry = step.entry
    if tx.run(_DONE, entry_id=entry.id) and entry.action == "update" and not is_status(entry):
        enqueue_status(tx, step.message)


def not_taken(tx: Tx, replica: str, step: Step) -> None:
    """Slack certainly did not take this attempt."""
    confirm_turn(tx, replica)
    if not step.doubtful:
        tx.run(_NOT_TAKEN, entry_id=step.entry.id)
        tx.wake("arrivals")


def give_up(tx: Tx, entry: OutboxRow, code: str) -> None:
    tx.run(_DONE, entry_id=entry.id)
    if entry.action == "post":
        tx.run(_FAIL, message_id=entry.message_id, code=code)
        tx.emit("message.undeliverable", str(entry.thread_id), message_id=entry.message_id, code=code)
        files.release(tx, entry.message_id)
        _tell_its_author(tx, entry, code)
        if code == "thread_not_found" or (entry.message_id == entry.thread_id and entry.part == 0):
            set_history(tx, entry.thread_id, "gone")
        if code == "thread_not_found":
            # Recorded as sent under no real `ts`, a reply that strayed into the channel is deleted on sight.
            key = _key_of(entry)
            tx.run(_RECORD, channel=entry.channel, ts=key, message_id=None, at=tx.now, resent_key=key)
        _settled(tx, entry.message_id)


def _tell_its_author(tx: Tx, entry: OutboxRow, code: str) -> None:
    message = find_message(tx, entry.message_id)
    # A bot that posts through the Slack-shaped API gets the error as its answer.
    if message is None or message.kind == "towline" or "slack" in extras_of(message):
        return
    what = "the end of your post" if entry.part else "your post"
    words = f"Slack refused {what} in thread {entry.thread_id} ({code}), so nobody saw it: {excerpt(message)}"
    notify(tx, message.author, words, key=f"refused:{entry.thread_id}")


def _key_of(entry: OutboxRow) -> str:
    return f"{entry.id}-{entry.part}"


def _settled(tx: Tx, message_id: int) -> None:
    tx.wake("arrivals")
    tx.wake(f"message:{message_id}")


def _prepare(tx: Tx, entry: OutboxRow) -> Step | None:
    message, thread = find_message(tx, entry.message_id), tx.first(_THREAD, thread_id=entry.thread_id)
    assert message is not None and thread is not None
    if entry.action == "receipt" and entry.part == Reaction.DELIVERED and _is_read(tx, message.id):
        tx.run(_DONE, entry_id=entry.id)
        return None
    if entry.action != "post":
        if (sent_to := tx.first(_SENT_TO, message_id=message.id)) is None:
            give_up(tx, entry, "message_not_found")
            return None
        if entry.action == "update":
            # From here on the call may carry old words, so a later change needs an entry of its own.
            tx.run(_START, entry_id=entry.id, at=tx.serial(), its_turn=min(entry.turn, tx.now))
        return Step(entry, message, sent_to, thread.ts, False, None)
    starts_thread = message.id == thread.id and entry.part == 0
    if not starts_thread and (thread.ts is None or thread.history == "gone"):
        give_up(tx, entry, "thread_not_found")
        return None
    if untouched(entry):
        message = _merge_notices(tx, entry, message)
    if not (doubtful := entry.attempted_at is not None):
        # A flood's turn may lie ahead. Once begun it stays first, or a newcomer could merge it and repeat it.
        tx.run(_START, entry_id=entry.id, at=tx.serial(), its_turn=min(entry.turn, tx.now))
    last_own = tx.first(_LAST_OWN_REPLY, thread_id=thread.id) if doubtful else None
    channel = entry.channel.removeprefix(PRIVATE)
    return Step(entry, message, channel, thread.ts, doubtful, ts_of(last_own) if last_own else None)


def _is_read(tx: Tx, message_id: int) -> bool:
    """Slack allows few reactions a minute, and this one would say nothing new."""
    return any(entry.action == "receipt" and entry.part == Reaction.READ for entry in pending(tx, message_id))


def _merge_notices(tx: Tx, entry: OutboxRow, message: MessageRow) -> MessageRow:
    """Fold into a notice the like ones that wait directly behind it."""
    extras, words = extras_of(message), message.text
    if not extras.get("merge"):
        return message
    for behind in tx.all(_FOLLOWING, channel=entry.channel, entry_id=entry.id, turn=entry.turn):
        other, thread = find_message(tx, behind.message_id), tx.first(_THREAD, thread_id=behind.thread_id)
        assert other is not None and thread is not None
        both_alone = message.id == message.thread_id and other.id == thread.id and thread.size == 1
        if (
            not (both_alone or other.thread_id == message.thread_id)
            or behind.action != "post"
            or other.extras != message.extras
            or len(words) + len(other.text) > MAX_MERGED_CHARS
        ):
            break
        words += "\n" + other.text
        rewrite_message(tx, message.id, words, extras)
        remove_message(tx, other.id)
    return message._replace(text=words)
