"""What conversation needs from the layers above it. `core.app` supplies the functions."""

from collections.abc import Callable
from dataclasses import dataclass

from towline.core.conversation.rows import MessageRow
from towline.core.store.transaction import Tx


@dataclass(frozen=True)
class ConversationCallbacks:
    task_in_hand: Callable[[Tx, int | None], int | None]
    """The task that the caller's post in this thread is about, if the caller is working on one."""
    answer_by_reply: Callable[[Tx, MessageRow], None]
    """A member has written in a thread, which may answer a question that was posted there."""
    channel_moved: Callable[[Tx, str, str], None]
    """What was kept under a channel's old id now belongs under its new one."""
