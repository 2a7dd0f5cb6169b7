"""What tasks need from a later layer. `core/app.py` supplies the functions."""

from collections.abc import Callable
from dataclasses import dataclass

from towline.core.store.transaction import Tx
from towline.core.tasks.rows import TaskRow


@dataclass(frozen=True, slots=True)
class TaskCallbacks:
    ask_to_go_on: Callable[[Tx, TaskRow, str], None]
    """Put this question to the maker of a task at its limit. The answer goes to `limit_answered`."""
    show_card: Callable[[Tx, TaskRow], object]
    """Say in its thread that a task is taken, in a card that is kept current from then on."""
    park: Callable[[Tx, TaskRow], None]
    """Park a task that needs input, together with its approvals."""
    withdraw_questions: Callable[[Tx, TaskRow], None]
    """A reply in its thread has resumed a parked task, so its approvals need no answer."""
