"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import Literal, NamedTuple

TaskState = Literal[
    "waiting", "ready", "taken", "needs_input", "halted", "stopped", "done", "failed", "cancelled"
]
WITH_AN_AGENT: tuple[TaskState, ...] = ("taken", "needs_input", "halted", "stopped")
OPEN: tuple[TaskState, ...] = ("waiting", "ready", *WITH_AN_AGENT)


class TaskRow(NamedTuple):
    id: int
    title: str
    details: str | None
    state: TaskState
    lane: str
    ready_in: str | None
    assignee: str | None
    project: str | None
    estimate_nanos: int
    thread_id: int | None
    channel: str | None
    after_idle: str | None
    awaits_idle: bool
    key_digest: str | None
    title_digest: str
    creator: str
    creator_label: str
    creator_token_id: int | None
    authority: str
    created_at: int
    changed_at: int
    ended_at: int | None
    taken_by: str | None
    taken_by_label: str | None
    claim_ttl: int | None
    claim_expires_at: int | None
    expiries: int
    outcome: str | None
    priority: int
    max_nanos: int | None
    worker: str | None
    follows: int | None
    parked: bool
    answer: str | None

    @property
    def booked_to(self) -> int:
        """The task that its spend counts toward. A follow-up shares the cost of the task that it follows."""
        return self.follows or self.id


class QueuedTask(NamedTuple):
    """What decides whether a caller may take a ready task, without the task's long texts."""

    id: int
    lane: str
    assignee: str | None
    authority: str
    channel: str | None
    creator_label: str
    project: str | None
    estimate_nanos: int
    priority: int
