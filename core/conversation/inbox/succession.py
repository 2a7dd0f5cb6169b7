"""Messages follow the work: to the session that replaces another, and to whoever takes a thread's task."""

from sqlalchemy import bindparam, delete, select, true, update

from towline.core.base.clock import SECOND
from towline.core.conversation.inbox import receipts, replies, routing
from towline.core.conversation.inbox.tables import ended_sessions, inbox
from towline.core.conversation.outbox.queue import Reaction
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.messages import Author, extras_of
from towline.core.conversation.threads.tables import messages, thread_members
from towline.core.conversation.threads.threads import get_thread, join_thread, leave_thread
from towline.core.identity.lookup import find_agent, project_of
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

REPLACED_WITHIN = 10 * SECOND
"""An agent CLI's `/clear` ends one session and starts the next at once."""
MAX_THREADS_INHERITED = 200
MAX_REPLIES_INHERITED = 100


_e, _m = ended_sessions.c, thread_members.c
_END = upsert(ended_sessions, lambda new: {"at": new.at})
_REOPEN = Sql(delete(ended_sessions).where(_e.identity == bindparam("agent")))
_JUST_ENDED = Query(
    select(_e.identity)
    .where(_e.at >= bindparam("since"), _e.place == bindparam("place"))
    .order_by(_e.at.desc())
    .limit(1),
    str,
)
_THREADS_OF = Query(
    select(_m.thread_id)
    .where(_m.address == bindparam("agent"), _m.joined.is_not(None))
    .order_by(_m.joined.desc())
    .limit(MAX_THREADS_INHERITED),
    int,
)
_HAND_OVER = Sql(
    update(inbox)
    .where(inbox.c.identity == bindparam("earlier"), inbox.c.read_seq.is_(None), inbox.c.notice.is_(None))
    .values(identity=bindparam("successor"))
)
_WRITTEN_SINCE = Query(
    select(messages)
    .where(
        messages.c.thread_id == bindparam("thread_id"),
        messages.c.id != messages.c.thread_id,
        messages.c.stored_at >= bindparam("since"),
        messages.c.routed == true(),
    )
    .order_by(messages.c.seq.desc())
    .limit(MAX_REPLIES_INHERITED),
    MessageRow,
)


def session_ended(tx: Tx) -> None:
    """The calling agent's session is over. Until it is resumed, those who write to it are told so."""
    replies.give_up(tx)
    tx.run(_END, identity=tx.caller.id, place=_place(tx), at=tx.now)


def session_started(tx: Tx) -> None:
    """The calling agent's session begins or resumes. It replaces one that has just ended in its place."""
    was_resumed = tx.run(_REOPEN, agent=tx.caller.id)
    if not was_resumed and (
        earlier := tx.first(_JUST_ENDED, since=tx.now - REPLACED_WITHIN, place=_place(tx))
    ):
        take_over(tx, earlier)


def take_over(tx: Tx, earlier: str) -> None:
    """Give the calling agent the threads and the unread messages of an earlier session of its token."""
    successor, agent = tx.caller.id, find_agent(tx, earlier)
    if agent is None or earlier == successor or agent.token_id != tx.caller.token_id:
        return
    for thread_id in tx.all(_THREADS_OF, agent=earlier):
        leave_thread(tx, thread_id, earlier)
        join_thread(tx, thread_id, successor)
    tx.run(_HAND_OVER, earlier=earlier, successor=successor)
    # With no place it has no second successor, and those who address it still hear that it has ended.
    tx.run(_REOPEN, agent=earlier)
    tx.run(_END, identity=earlier, place="", at=tx.now)
    tx.wake(f"inbox:{successor}")


def take_up_thread(tx: Tx, thread_id: int, since: int) -> None:
    """The calling agent joins a thread, and gets what people have replied there since that time."""
    me = routing.Recipient(tx.caller.id, None)
    join_thread(tx, thread_id, tx.caller.id)
    if (thread := get_thread(tx, thread_id)) is None:
        return
    place = routing.Place(thread.channel, thread.name, thread.team, thread_id)
    for message in reversed(tx.all(_WRITTEN_SINCE, thread_id=thread_id, since=since)):
        if extras_of(message).get("command") or not routing.without_those_who_have_it(tx, [me], message.id):
            continue
        author = Author(message.kind, message.author, message.speaker, message.authority)
        if routing.may_write_to(tx, author, place, tx.caller.id):
            routing.deliver(tx, [me], message.id, thread_id)
            receipts.mark(tx, message, Reaction.DELIVERED)
        else:
            routing.report_refusal(tx, message, place, tx.caller.id)
            receipts.mark(tx, message, Reaction.REFUSED)


def _place(tx: Tx) -> str:
    """The token, the host and the project."""
    name_and_host = tx.caller.id.rpartition(":")[0]
    return f"{tx.caller.token_id} {name_and_host} {project_of(tx, tx.caller.id)}"
