"""What a person learns of a message that they wrote: a reaction on it, and in private why it was refused."""

from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.base.clock import DAY, MINUTE
from towline.core.conversation.inbox.tables import inbox
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.outbox.queue import Reaction, enqueue_reaction
from towline.core.conversation.rows import Kind, MessageRow
from towline.core.conversation.threads.messages import find_message
from towline.core.registry import periodic
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

QUOTED_CHARS = 200
NOTICE_LIFE = 10 * MINUTE
"""For this long, more of the same about one thread edits the notice, so that a discussion pings once."""
UNREAD_AFTER = 10 * MINUTE
CHECKED_AT_ONCE = 500


class _Item(NamedTuple):
    id: int
    at: int
    identity: str | None
    name: str | None
    message_id: int | None
    read_seq: int | None


_ITEMS_AFTER = Query(
    select(*(inbox.c[name] for name in _Item._fields))
    .where(inbox.c.id > bindparam("after"))
    .order_by(inbox.c.id)
    .limit(CHECKED_AT_ONCE),
    _Item,
)
_PEOPLE: tuple[Kind, ...] = ("person", "guest")


def excerpt(message: MessageRow) -> str:
    words = " ".join(message.text.split())
    return f"“{words[:QUOTED_CHARS]}{'…' if len(words) > QUOTED_CHARS else ''}”"


def slack_user_of(message: MessageRow) -> str | None:
    is_in_slack = message.kind in _PEOPLE and message.author.startswith("slack:")
    return message.author.removeprefix("slack:") if is_in_slack else None


def tell_author(tx: Tx, message: MessageRow, words: str, *, about: str) -> None:
    """Tell a message's author privately what became of it. `about` names the agent and the cause."""
    if user := slack_user_of(message):
        _tell(tx, user, message, f"{words}\nYou wrote: {excerpt(message)}", about)


def tell_owner(tx: Tx, message: MessageRow, owner: str, agent: str) -> None:
    guest = " (a guest)" if message.kind == "guest" else ""
    words = (
        f"{message.speaker}{guest} replied to your agent {agent}, which does not take their word and was not "
        f"told. If you agree with them, say so in that thread.\nThey wrote: {excerpt(message)}"
    )
    _tell(tx, owner, message, words, f"{message.author}:{agent}")


def mark(tx: Tx, message: MessageRow, reaction: Reaction) -> None:
    enqueue_reaction(tx, reaction, message.id, message.thread_id, None if message.ts else message.channel)


@periodic(every_seconds=30)
def tell_of_unread(tx: Tx) -> None:
    """Whatever keeps an agent from reading, such as a crash or a pause, the person who waits hears of it."""
    # Ids grow with time, so the counter holds the last item that was looked at.
    items = tx.all(_ITEMS_AFTER, after=tx.counter("inbox_checked"))
    # An item from the future was dated by a wrong clock, and must not hold up the rest.
    due = list(takewhile(lambda item: not tx.now - UNREAD_AFTER < item.at <= tx.now, items))
    for item in due:
        is_news = item.read_seq is None and item.at > tx.now - DAY
        if is_news and item.message_id and (message := find_message(tx, item.message_id)):
            agent = item.identity or item.name
            words = (
                f"{agent} has not read your message yet. It waits in the inbox. "
                "`/towline agents` shows what each agent is doing."
            )
            tell_author(tx, message, words, about=f"{agent}:unread")
    if due:
        tx.set_counter("inbox_checked", due[-1].id)
    tx.unfinished = len(due) == CHECKED_AT_ONCE


def _tell(tx: Tx, user: str, message: MessageRow, words: str, about: str) -> None:
    key = f"undelivered:{user}:{message.thread_id}:{about}:{tx.now // NOTICE_LIFE}"
    announce(tx, "inbox.undelivered", words, slack_user=user, replace_key=key)
