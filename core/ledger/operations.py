"""The ledger's operations and chores, declared where their rules are."""

from towline.core.ledger.spend import record
from towline.core.ledger.throttle import budgets, gate, overrides

__all__ = ["budgets", "gate", "overrides", "record"]
