"""A fault in the budget code must not stop the fleet, and must not pass unnoticed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import structlog

from towline.core.base.clock import HOUR, SECOND
from towline.core.conversation.outbox.notices import announce
from towline.core.registry import periodic
from towline.core.store.transaction import Tx

log = structlog.get_logger()

T = TypeVar("T")

_REPORTED_AT = "budget_fault_reported_at"


@dataclass
class GateMonitor:
    """What this server's gate has done since it started. The gate is a read, so it cannot store this."""

    decisions: Counter[str] = field(default_factory=Counter)
    """How often it has come to each outcome."""
    last_fault_at: int = 0
    last_logged_at: int = 0


class _Fault(Exception):
    """Tells a failure of the work from a failure to undo it, after which the transaction must not go on."""


def guarded(tx: Tx, work: Callable[[], T]) -> T | None:
    """The result of `work`, or None with its changes undone if it fails."""
    try:
        with tx.savepoint():
            try:
                return work()
            except Exception as error:
                # A full disk may spare the rest of the write, which would then pass the cap with no hold.
                if tx.is_outage(error):
                    raise
                raise _Fault from error
    except _Fault:
        monitor = tx.services[GateMonitor]
        monitor.last_fault_at = tx.now
        if tx.now - monitor.last_logged_at >= SECOND:
            monitor.last_logged_at = tx.now
            log.exception("The budget check failed, so work goes on unchecked")
        return None


@periodic(every_seconds=1)
def report_faults(tx: Tx) -> None:
    """Tell the team of a fault, at most once an hour."""
    if tx.services[GateMonitor].last_fault_at - tx.counter(_REPORTED_AT) >= HOUR:
        tx.set_counter(_REPORTED_AT, tx.now)
        tx.emit("budget.degraded", "fleet")
        text = (
            "The budget check is failing, so work goes on unchecked. "
            "The server's log has the cause, and `towline ledger check` tests the books."
        )
        announce(tx, "budget.degraded", text, urgent=True)
