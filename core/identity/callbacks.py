"""What identity needs from the layers above it. `core.app` supplies the functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from towline.core.identity.rows import AgentRow
from towline.core.store.transaction import Tx


class TurnFacts(NamedTuple):
    task_id: int | None
    spent_nanos: int


@dataclass(frozen=True)
class IdentityCallbacks:
    agents_were_seen: Callable[[Tx, list[str]], None]
    """These identities are alive, so their tasks stay their own."""
    agent_went_idle: Callable[[Tx, str], None]
    """Tasks that waited for this identity may start."""
    agent_stopped: Callable[[Tx, AgentRow], None]
    """A turn that was to stop has ended. The row is from before that."""
    turn_facts: Callable[[Tx, list[AgentRow]], dict[str, TurnFacts]]
    """By identity, what each running turn is for, and what it has cost."""
    priority_of: Callable[[Tx, str], int]
    """The lease priority that an agent's name carries."""
    name_of_person: Callable[[Tx, str], str]
    """What Slack calls a user, or their id if it has not said."""
