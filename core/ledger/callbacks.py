"""What the ledger needs from a later layer. `core/app.py` supplies the function."""

from collections.abc import Callable
from dataclasses import dataclass

from towline.core.store.transaction import Tx


@dataclass(frozen=True, slots=True)
class LedgerCallbacks:
    task_titles: Callable[[Tx, list[int]], dict[int, str]]
    """The titles of those of the tasks that the caller may see."""
