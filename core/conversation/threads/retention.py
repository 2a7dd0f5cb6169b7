"""Messages are kept for `retention.messages_days` from when Towline stored them."""

from sqlalchemy import bindparam, delete, exists, select, tuple_

from towline.core.base.clock import DAY
from towline.core.conversation.inbox.tables import awaited_answers, ended_sessions, inbox
from towline.core.conversation.threads.messages import remove_message
from towline.core.conversation.threads.tables import (
    arrivals,
    messages,
    slack_messages,
    thread_members,
    threads,
)
from towline.core.registry import periodic
from towline.core.store.config import LimitsConfig
from towline.core.store.schema import Int
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx

AT_ONCE = 500

_s = slack_messages.c
_before = bindparam("before", type_=Int)
_EXPIRED = Query(select(messages.c.id).where(messages.c.stored_at < _before).limit(AT_ONCE), int)
# An empty thread stays as long as messages of its age do, so that a deleted one is not asked of Slack again.
_EMPTY = Query(
    select(threads.c.id)
    .where(
        threads.c.size == 0,
        threads.c.history != "wanted",
        ~exists().where(messages.c.id < threads.c.id),
    )
    .limit(AT_ONCE),
    int,
)
_DROP_THREADS = [
    Sql(delete(awaited_answers).where(one_of(awaited_answers.c.thread_id, "ids"))),
    Sql(delete(threads).where(one_of(threads.c.id, "ids"))),
    Sql(delete(thread_members).where(one_of(thread_members.c.thread_id, "ids"))),
]
_DROP_OLD = [
    Sql(
        delete(slack_messages).where(
            tuple_(_s.channel, _s.ts).in_(
                select(_s.channel, _s.ts).where(_s.message_id.is_(None), _s.at < _before).limit(AT_ONCE)
            )
        )
    ),
    Sql(delete(inbox).where(inbox.c.notice.is_not(None), inbox.c.at < _before)),
    Sql(delete(ended_sessions).where(ended_sessions.c.at < _before)),
    Sql(delete(arrivals).where(arrivals.c.id < _before)),
]


def kept_since(tx: Tx) -> int:
    return tx.trusted_now - tx.config[LimitsConfig].retention.messages_days * DAY


@periodic(every_seconds=10)
def forget_old_messages(tx: Tx) -> None:
    before = kept_since(tx)
    expired = tx.all(_EXPIRED, before=before)
    tx.unfinished = len(expired) == AT_ONCE
    for message_id in expired:
        remove_message(tx, message_id)
    if empty := tx.all(_EMPTY):
        for statement in _DROP_THREADS:
            tx.run(statement, ids=empty)
    for statement in _DROP_OLD:
        tx.run(statement, before=before)
