from pydantic import Field

from towline.core.base.caller import TEAM
from towline.core.base.errors import Invalid
from towline.core.base.models import MAX_LIST_ITEMS, Id, Input, Nothing, Ok, Output, Waitable
from towline.core.conversation.inbox.delivery import (
    ANY_THREAD,
    InboxItem,
    acknowledge,
    render_items,
    topics,
    unread,
)
from towline.core.identity.states import set_state
from towline.core.registry import write
from towline.core.store.transaction import Tx


class ListInbox(Waitable):
    thread: Id | None = None
    """Only this thread's items, or with 0 only the notices, which have no thread."""


class InboxItems(Output):
    items: list[InboxItem]
    """Oldest first, up to 200. Acknowledge them to get the rest."""
    prompt: str
    """The same items as text for a model, each quoted under its speaker."""


class AcknowledgeItems(Input):
    ids: list[Id] = Field(max_length=MAX_LIST_ITEMS)


class Acknowledged(Ok):
    acknowledged: int
    """How many of the ids were unread items of yours."""


class StopVerdict(InboxItems):
    allow: bool


@write("inbox.list", TEAM, needs_identity=True, remember=False, tool="listInbox")
def list_inbox(tx: Tx, args: ListInbox) -> InboxItems:
    """List your unread messages and notices. They stay until you acknowledge them.

    Acknowledge a message before you reply in its thread, or the reply is handed that message again.
    With `wait_seconds`, an empty inbox waits for the next item.
    """
    items = unread(tx, _reader(tx), ANY_THREAD if args.thread is None else args.thread)
    if not items:
        tx.wait_for(*topics(_reader(tx)))
    return InboxItems(items=items, prompt=render_items(items)[0])


@write("inbox.ack", TEAM, needs_identity=True, tool="acknowledgeInbox")
def ack(tx: Tx, args: AcknowledgeItems) -> Acknowledged:
    """Mark inbox items as read. The person who wrote one sees that in Slack."""
    return Acknowledged(acknowledged=acknowledge(tx, _reader(tx), args.ids))


@write("inbox.check_stop", TEAM, needs_identity=True, remember=False)
def check_stop(tx: Tx, args: Nothing) -> StopVerdict:
    """Ask whether you may stop. With nothing unread you may, and are idle from that same moment."""
    items = unread(tx, _reader(tx))
    if not items:
        set_state(tx, "idle")
    return StopVerdict(allow=not items, items=items, prompt=render_items(items)[0])


def _reader(tx: Tx) -> str:
    if tx.caller.identity is None:
        raise Invalid("Only an agent has an inbox.", code="identity_required")
    return tx.caller.identity
