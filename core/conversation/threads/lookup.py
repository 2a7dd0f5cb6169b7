"""Single messages and channels, for the areas that search or cite them."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.base.errors import Invalid, NotFound
from towline.core.conversation.rows import ChannelRow, MessageRow
from towline.core.conversation.threads.channels import all_channels, may_use
from towline.core.conversation.threads.retention import kept_since
from towline.core.conversation.threads.tables import messages, slack_messages, threads
from towline.core.conversation.threads.threads import ID, PERMALINK, TS
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx


class _Stamp(NamedTuple):
    id: int
    ts: str | None


_s = slack_messages.c
_MESSAGES = Query(select(messages).where(one_of(messages.c.id, "ids")), MessageRow)
_WITH_TS = Query(select(_s.message_id).where(one_of(_s.channel, "channels"), _s.ts == bindparam("ts")), int)
_STAMPS = Query(select(threads.c.id, threads.c.ts).where(one_of(threads.c.id, "ids")), _Stamp)


def readable_channels(tx: Tx) -> dict[str, ChannelRow]:
    """By id."""
    return {each.id: each for each in all_channels(tx) if may_use(tx.caller, each.id, each.name, each.team)}


def kept_messages(tx: Tx, message_ids: Collection[int]) -> list[MessageRow]:
    """Those that are neither deleted nor due to be. Checks no access."""
    since = kept_since(tx)
    return [row for row in tx.all(_MESSAGES, ids=list(message_ids)) if row.stored_at >= since]


def readable_message(tx: Tx, reference: int | str) -> MessageRow:
    """The message that the caller names by its id, its `ts` or its permalink."""
    reference, channels = str(reference).strip(), readable_channels(tx)
    if ID.fullmatch(reference):
        message_id: int | None = int(reference)
    elif link := PERMALINK.search(reference):
        message_id = tx.first(_WITH_TS, channels=[link[1]], ts=f"{link[2]}.{link[3]}")
    elif TS.fullmatch(reference):
        message_id = tx.first(_WITH_TS, channels=list(channels), ts=reference)
    else:
        raise Invalid("A message is named by its id, a Slack ts such as 1700000000.000100, or a permalink.")
    found = [] if message_id is None else kept_messages(tx, [message_id])
    if not found or found[0].channel not in channels:
        raise NotFound(
            "Towline has no such message in the channels that you may use.", code="message_not_found"
        )
    return found[0]


def thread_stamps(tx: Tx, thread_ids: Collection[int]) -> dict[int, str | None]:
    """Slack's `ts` for each of the threads that still exists."""
    return dict(tx.all(_STAMPS, ids=list(thread_ids)))
