"""What identity needs from the layers above it. `core.app` supplies the functions."""

from collections.abc import Callable
from dataclasses import dataclass

from towline.core.store.transaction import Tx


@dataclass(frozen=True)
class IdentityCallbacks:
    agent_was_seen: Callable[[Tx], None]
    """The caller is alive, so its tasks stay its own."""
    agent_went_idle: Callable[[Tx, str], None]
    """Tasks that waited for this identity may start."""
    priority_of: Callable[[Tx, str], int]
    """The lease priority that an agent's name carries."""
