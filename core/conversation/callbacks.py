"""What conversation needs from the layers above it. `core.app` supplies the function."""

from collections.abc import Callable
from dataclasses import dataclass

from towline.core.store.transaction import Tx


@dataclass(frozen=True)
class ConversationCallbacks:
    task_in_hand: Callable[[Tx, int | None], int | None]
    """The task that the caller's post in this thread is about, if the caller is working on one."""
