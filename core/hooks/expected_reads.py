"""The reads that an event around a tool will make. Naming them saves round trips, and changes no answer."""

from functools import partial

from towline.core.conversation.inbox.delivery import peek
from towline.core.hooks.automatic_leases import refusal
from towline.core.hooks.models import HookEvent
from towline.core.identity.lookup import find_agent
from towline.core.ledger.scopes import Party
from towline.core.ledger.throttle.gate import running
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import tasks_of


def expect_reads(tx: Tx, event: HookEvent) -> None:
    if tx.dialect == "sqlite" or event.moment not in ("edit", "command", "tool", "after_tool", "check"):
        return
    me = tx.caller.id
    tx.expect(
        partial(find_agent, tx, me), partial(tasks_of, tx, me), partial(running, tx, Party(identity=me))
    )
    if event.moment == "after_tool":
        tx.expect(partial(peek, tx, me))
    elif len(event.resources) == 1:
        tx.expect(partial(refusal, tx, event))
