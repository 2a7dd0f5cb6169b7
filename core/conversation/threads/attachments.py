"""The files that were attached in a thread."""

from sqlalchemy import bindparam, select

from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.files import AttachedFile, listed
from towline.core.conversation.threads.messages import extras_of
from towline.core.conversation.threads.tables import messages
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

MAX_MESSAGES = 100

_WITH_FILES = Query(
    select(messages)
    .where(messages.c.thread_id == bindparam("thread"), messages.c.extras.contains('"files"'))
    .order_by(messages.c.id.desc())
    .limit(MAX_MESSAGES),
    MessageRow,
)


def attached_in(tx: Tx, thread_id: int) -> list[AttachedFile]:
    """Newest first."""
    return [file for row in tx.all(_WITH_FILES, thread=thread_id) for file in listed(row.id, extras_of(row))]
