"""The rows of this area's table, as statements return them. `tables` says what the columns mean."""

from typing import Literal, NamedTuple

Kind = Literal["permission", "question"]
Origin = Literal["program", "model", "task_limit", "parked"]
State = Literal["open", "allowed", "denied", "answered", "at_keyboard", "withdrawn", "lapsed"]


class ApprovalRow(NamedTuple):
    id: int
    identity: str
    key: str
    origin: Origin
    kind: Kind
    owner: str | None
    text: str | None
    tool: str | None = None
    options: str = "[]"
    whole: bool = True
    task_id: int | None = None
    thread_id: int | None = None
    subagent: str | None = None
    tool_call: str | None = None
    state: State = "open"
    answer: str | None = None
    answered_by: str | None = None
    inbox_item: int | None = None
    posted_to: str = "[]"
    asked_at: int = 0
    post_at: int | None = None
    expires_at: int = 0
