"""The reads that an event will make. Naming them saves round trips, and changes no answer."""

from functools import partial

from towline.core.approvals.lifecycle import open_of
from towline.core.conversation.inbox.delivery import peek
from towline.core.hooks import sessions
from towline.core.hooks.automatic_leases import refusal
from towline.core.hooks.models import HookEvent
from towline.core.identity.lookup import find_agent
from towline.core.ledger.scopes import FLEET, Party
from towline.core.ledger.throttle.balance import own_budgets, spent_in, window_of
from towline.core.ledger.throttle.gate import running
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import tasks_of


def expect_reads(tx: Tx, event: HookEvent) -> None:
    if tx.dialect == "sqlite":
        return
    me, moment = tx.caller.id, event.moment
    tx.expect(partial(find_agent, tx, me))
    if moment in ("prompt", "edit", "command", "tool", "after_tool", "check"):
        tx.expect(partial(tasks_of, tx, me), partial(running, tx, Party(identity=me)))
    # Usage is booked before the budgets are checked, which would outdate their totals.
    if moment in ("prompt", "edit", "command", "tool") and not event.usage:
        tx.expect(partial(_read_the_fleets_spend, tx))
    if moment in ("prompt", "stop"):
        tx.expect(partial(sessions.recall, tx))
    if moment in ("prompt", "stop") or event.tool_call:
        tx.expect(partial(open_of, tx, me))
    if moment in ("after_tool", "stop"):
        tx.expect(partial(peek, tx, me))
    if moment in ("edit", "command") and len(event.resources) == 1:
        tx.expect(partial(refusal, tx, event))


def _read_the_fleets_spend(tx: Tx) -> None:
    """Which other budgets cover the caller is not known before its agent has been read."""
    for budget in own_budgets(tx, FLEET):
        spent_in(tx, FLEET, window_of(budget))
