"""An agent that a person woke owes them an answer. It is reminded once, and then the person is told."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select, update

from towline.core.conversation.inbox.delivery import InboxItem
from towline.core.conversation.inbox.tables import awaited_answers
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.threads.messages import find_message
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx


class _Awaited(NamedTuple):
    thread_id: int
    message_id: int
    reminded: bool


_a = awaited_answers.c
_mine = _a.identity == bindparam("agent")
_EXPECT = upsert(awaited_answers, lambda new: {"message_id": new.message_id, "reminded": new.reminded})
_OWED = Query(select(_a.thread_id, _a.message_id, _a.reminded).where(_mine).order_by(_a.thread_id), _Awaited)
_REMINDED = Sql(update(awaited_answers).where(_mine).values(reminded=True))
_ANSWERED = Sql(delete(awaited_answers).where(_mine, _a.thread_id == bindparam("thread")))


def expect(tx: Tx, items: Iterable[InboxItem]) -> None:
    """The calling agent is being woken for these items, so those that people wrote await an answer."""
    for item in items:
        if item.kind == "person":
            message = {"thread_id": item.thread, "message_id": item.message_id}
            tx.run(_EXPECT, identity=tx.caller.id, reminded=False, **message)


def answered(tx: Tx, thread_id: int) -> None:
    tx.run(_ANSWERED, agent=tx.caller.id, thread=thread_id)


def remind(tx: Tx) -> str | None:
    """The calling agent wants to end its turn. Returns the words that it should hear first, if any."""
    owed = tx.all(_OWED, agent=tx.caller.id)
    if all(each.reminded for each in owed):
        _tell_the_people(tx, owed)
        return None
    tx.run(_REMINDED, agent=tx.caller.id)
    threads = " and ".join(f"thread {each.thread_id}" for each in owed)
    return (
        f"Someone in Slack waits for your answer in {threads}. They see only what you send with postMessage."
    )


def give_up(tx: Tx) -> None:
    """The calling agent's turn is over, and there is no chance to remind it."""
    _tell_the_people(tx, tx.all(_OWED, agent=tx.caller.id))


def _tell_the_people(tx: Tx, owed: list[_Awaited]) -> None:
    for each in owed:
        answered(tx, each.thread_id)
        if message := find_message(tx, each.message_id):
            words = (
                f"{tx.caller.id} ended its turn without answering {message.speaker}. Reply here to ask again."
            )
            announce(tx, "inbox.unanswered", words, thread_id=each.thread_id, urgent=True)
