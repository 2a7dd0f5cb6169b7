"""The ledger's operations and chores, declared where their rules are."""

from towline.core.ledger import digest
from towline.core.ledger.books import check, entries, reports, totals
from towline.core.ledger.spend import corrections, record
from towline.core.ledger.throttle import budgets, gate, overrides

__all__ = [
    "budgets",
    "check",
    "corrections",
    "digest",
    "entries",
    "gate",
    "overrides",
    "record",
    "reports",
    "totals",
]
