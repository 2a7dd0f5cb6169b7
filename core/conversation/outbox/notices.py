"""Notices: what Towline itself says in Slack."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import bindparam, select

from towline.core.base.caller import SYSTEM
from towline.core.base.redaction import hide_secrets
from towline.core.base.sentence import Sentence
from towline.core.conversation.outbox.edits import enqueue_update
from towline.core.conversation.outbox.queue import Priority, enqueue, pending
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.channels import PRIVATE, ensure_channel, team_channel
from towline.core.conversation.threads.messages import add_message, author_of, rewrite_message
from towline.core.conversation.threads.tables import messages, threads
from towline.core.identity.trust import UNOWNED_ONLY, authority_of
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

_CHANNEL_OF = Query(
    select(threads.c.channel).where(threads.c.id == bindparam("thread_id"), threads.c.history != "gone"), str
)
_WITH_KEY = Query(
    select(messages)
    .where(messages.c.replace_key == bindparam("key"))
    .order_by(messages.c.id.desc())
    .limit(1),
    MessageRow,
)


def announce(
    tx: Tx,
    kind: str,
    words: str | Sentence,
    *,
    data: Mapping[str, Any] | None = None,
    thread_id: int | None = None,
    channel: str | None = None,
    slack_user: str | None = None,
    urgent: bool = False,
    replace_key: str | None = None,
    alone: bool = False,
    priority: Priority | None = None,
) -> int | None:
    """Queue a notice, and return its thread. It is dropped if the thread given no longer exists.

    `data` is small JSON for its buttons. The notice goes privately to `slack_user`, or else to the thread,
    the channel or the team channel; the caller answers for the right to use those. An `urgent`
    notice goes ahead of all other threads' posts, and one with a `priority` ahead of the ordinary ones.
    `replace_key` edits the earlier notice with that key in place.
    Like notices that wait together are sent as one, unless they are urgent, keyed or `alone`.
    """
    parts = Sentence(words).parts
    sentence = Sentence(*(hide_secrets(part) if isinstance(part, str) else part for part in parts))
    text = str(sentence)
    extras: dict[str, Any] = {
        "notice": kind,
        "data": to_jsonable_python(data or {}),
        "merge": not (urgent or alone or replace_key or sentence.has_fields),
    }
    if sentence.has_fields:
        extras["parts"] = sentence.parts
    if replace_key and (earlier := tx.first(_WITH_KEY, key=replace_key)):
        rewrite_message(tx, earlier.id, text, extras)
        enqueue_update(tx, earlier)
        return earlier.thread_id
    if slack_user:
        place, thread_id = PRIVATE + slack_user, None
    elif thread_id is None:
        place = (ensure_channel(tx, channel) if channel else team_channel(tx)).id
    elif its_channel := tx.first(_CHANNEL_OF, thread_id=thread_id):
        place = its_channel
    else:
        return None
    # A notice may quote a title, a result or a reason, which must gain no authority by being quoted.
    authority = UNOWNED_ONLY if tx.caller is SYSTEM else authority_of(tx.caller)
    author = author_of(SYSTEM)._replace(authority=authority)
    message_id, thread_id = add_message(
        tx, place, thread_id, author, text, extras=extras, replace_key=replace_key
    )
    enqueue(tx, "post", place, thread_id, message_id, priority=Priority.ALERT if urgent else priority)
    return thread_id


def was_shown_before(tx: Tx, replace_key: str, message: MessageRow) -> bool:
    """Whether the author of a message from Slack can have seen the notice with this key."""
    if (notice := tx.first(_WITH_KEY, key=replace_key)) is None:
        return False
    if notice.ts is None:
        # Slack may show it before the sender has recorded that.
        return any(entry.attempted_at for entry in pending(tx, notice.id))
    return notice.position < message.position
