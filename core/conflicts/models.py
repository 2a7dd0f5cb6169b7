"""What the conflict operations take and answer."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, computed_field, field_validator

from towline.core.base.models import MAX_LIST_ITEMS, Id, Input, Name, Output, Storable
from towline.core.leases.models import Resource

MAX_HUNKS = 100
MAX_HUNKS_IN_ALL = 10_000
"""The hook reports up to half as many for the branch, and as many again for the trunk."""
MAX_VERSIONS = 20

ChangeKind = Literal["edited", "added", "deleted", "renamed"]
Cause = Literal["same_lines", "deleted", "renamed", "both_added", "whole_file", "behind"]
PrintableName = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$"), Storable]


class Hunk(Input):
    """The numbers of `git diff -U0`'s `@@ -line,removed +_,added @@`."""

    line: Id
    """The first line that is replaced. If none is removed, the line after which the new ones go."""
    removed: Id = 1
    added: Id = 1


Hunks = Annotated[list[Hunk], Field(max_length=MAX_HUNKS)]


class Step(Input):
    version: Name
    """The id of a version of the file."""
    hunks: Hunks
    """What turned it into the next newer one."""


class TrunkChange(Input):
    branch: PrintableName
    """The trunk's name, such as `origin/main`."""
    kind: ChangeKind = "edited"
    hunks: Hunks = Field(default=[])


class FileChange(Input):
    path: PrintableName
    """From the repository's root. For a renamed file, its old path."""
    kind: ChangeKind = "edited"
    renamed_to: PrintableName | None = None
    hunks: Hunks = Field(default=[])
    """Against the branch's base, in order. An edit with none, as of a binary file, changes all of it."""
    version: Name | None = None
    """An id of the file as it is now, such as the start of git's blob id."""
    base_version: Name | None = None
    """The same at the branch's base."""
    on_branch: list[Step] = Field(default=[], max_length=MAX_VERSIONS)
    """The versions that the branch has committed, newest first."""
    before_base: list[Step] = Field(default=[], max_length=MAX_VERSIONS)
    """The versions before the base, newest first. They line the file up with a branch that began earlier."""
    in_trunk: TrunkChange | None = None
    """What the trunk has done to the file since the base."""


class ReportChanges(Input):
    project: Name
    """The repository, as `owner/name`."""
    branch: PrintableName
    clone: Name = "default"
    """Tells apart copies of the repository that have a branch of the same name."""
    files: list[FileChange] = Field(max_length=MAX_LIST_ITEMS)
    """All that is changed and not merged. It replaces the last report, so an empty list withdraws that."""
    is_mine: bool = True
    """False if you only look at the branch for the agents that worked on it."""

    @field_validator("files")
    @classmethod
    def _few_enough_hunks(cls, files: list[FileChange]) -> list[FileChange]:
        count = 0
        for file in files:
            count += len(file.hunks) + (len(file.in_trunk.hunks) if file.in_trunk else 0)
            count += sum(len(step.hunks) for step in (*file.on_branch, *file.before_base))
        if count > MAX_HUNKS_IN_ALL:
            raise ValueError(
                f"a report may hold {MAX_HUNKS_IN_ALL:,} hunks, not {count:,}; join hunks that are near"
            )
        return files


class ReportedChanges(Output):
    conflicts: int
    """How many this report has brought to light. Their agents have been told."""


class ReportWrites(Input):
    resources: list[Resource] = Field(min_length=1, max_length=MAX_LIST_ITEMS)
    """The files that a command changed, as `repo:owner/name/path`."""
    checkout: Name | None = None
    """As in `hooks.event`."""
    checkout_branch: Name | None = None
    """As in `hooks.event`."""


class ReportedWrites(Output):
    holders: list[str]
    """Who held one of the files, and has been told."""


class Side(Output):
    identity: str | None
    """The agent that last changed the file there. The trunk has none."""
    branch: str
    task_id: int | None
    kind: ChangeKind
    lines: str
    """Those that collide, as its own copy numbers them: `3, 10-12`. Empty if it is the whole file."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def does(self) -> str:
        """The same in words, such as `changes lines 3, 10-12`."""
        if self.kind == "edited" and self.lines:
            return f"changes line{'' if self.lines.isdecimal() else 's'} {self.lines}"
        return {"added": "adds it", "deleted": "deletes it", "renamed": "renames it"}.get(
            self.kind, "changes it"
        )


class BranchConflict(Output):
    project: str
    path: str
    cause: Cause
    """`behind`: one branch has a newer base, in which the other's lines have changed."""
    sides: list[Side]
    """The two branches."""
    summary: str
    """The cause in a few words."""
    since: datetime


class SharedFile(Output):
    project: str
    path: str
    branches: list[str]


class ListConflicts(Input):
    project: Name | None = None
    limit: int = Field(default=50, ge=1, le=MAX_LIST_ITEMS)
    offset: Id = 0
    """It applies to both lists, as `limit` does."""


class Conflicts(Output):
    conflicts: list[BranchConflict]
    """Newest first."""
    total: int
    shared: list[SharedFile]
    """Files that several branches change without colliding, by path."""
    total_shared: int
