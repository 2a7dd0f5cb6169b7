"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import Literal, NamedTuple

Mode = Literal["exclusive", "shared"]


class LeaseRow(NamedTuple):
    id: int
    position: int
    size: int
    resource: str
    anchor: str
    depth: int
    leaf: bool
    files: bool
    mode: Mode
    holder: str
    label: str
    owner: str | None
    automatic: bool
    reason: str | None
    since: int
    ttl: int
    expires_at: int
    ticket: str | None
    turn: int | None
    checkout: str | None
    branch: str | None
    ending: str | None


class PriorityRow(NamedTuple):
    name: str
    priority: int
