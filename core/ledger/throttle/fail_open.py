"""A fault in the budget code must not stop the fleet, and must not pass unnoticed."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakSet

import structlog

from towline.core.clock import HOUR
from towline.core.config import Config
from towline.core.outbox.notices import announce
from towline.core.registry import chore
from towline.core.store.transaction import Tx

log = structlog.get_logger()

T = TypeVar("T")

_REPORTED_AT = "budget_fault_reported_at"
# The gate is a read and cannot write a notice, so it marks its server, known by its config, for the chore.
_faulty: WeakSet[Config] = WeakSet()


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
        if tx.config not in _faulty:
            log.exception("The budget check failed, so work goes on unchecked")
        _faulty.add(tx.config)
        return None


@chore(every_seconds=1)
def report_faults(tx: Tx) -> None:
    if tx.config not in _faulty:
        return
    _faulty.discard(tx.config)
    if tx.now - tx.counter(_REPORTED_AT) >= HOUR:
        tx.next_id(_REPORTED_AT, tx.now)
        tx.emit("budget.degraded", "fleet")
        text = (
            "The budget check is failing, so work goes on unchecked. "
            "The server's log has the cause, and `towline ledger check` tests the books."
        )
        announce(tx, "budget.degraded", text, urgent=True)
