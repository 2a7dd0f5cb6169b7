"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import NamedTuple

from towline.core.conflicts.models import Cause


class BranchRow(NamedTuple):
    id: int
    project: str
    clone: str
    name: str
    identity: str
    worked_at: int


class FileRow(NamedTuple):
    branch_id: int
    path: str
    project: str
    identity: str
    task_id: int | None
    change: str


class ConflictRow(NamedTuple):
    first_id: int
    second_id: int
    path: str
    project: str
    cause: Cause
    sides: str
    told: str
    found_at: int
