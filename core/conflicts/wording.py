"""Conflicts as readers see them."""

from pydantic import TypeAdapter

from towline.core.base.clock import to_datetime
from towline.core.conflicts.models import BranchConflict, Cause, Side
from towline.core.conflicts.rows import ConflictRow

MAX_FILES_NAMED = 10

SIDES = TypeAdapter(list[Side])

_SUMMARIES: dict[Cause, str] = {
    "same_lines": "both change the same or adjacent lines",
    "deleted": "one deletes what the other changes",
    "renamed": "one renames what the other changes",
    "both_added": "both add it",
    "whole_file": "both change a file that cannot be merged by lines",
    "behind": "one began from a newer base, in which the other's lines have changed",
}


def conflict_info(row: ConflictRow) -> BranchConflict:
    return BranchConflict(
        project=row.project,
        path=row.path,
        cause=row.cause,
        sides=SIDES.validate_json(row.sides),
        summary=_SUMMARIES[row.cause],
        since=to_datetime(row.found_at),
    )


def notice(found: list[tuple[ConflictRow, Side, Side]]) -> str:
    """Of an agent's conflicts with one other branch. Each comes with its own side, then the other."""
    first, ours, theirs = found[0]
    lines = [f"Your branch `{ours.branch}` of {first.project} will conflict with branch `{theirs.branch}`."]
    for row, ours, theirs in found[:MAX_FILES_NAMED]:
        who = (theirs.identity or f"`{theirs.branch}`") + (
            f" (task {theirs.task_id})" if theirs.task_id else ""
        )
        cause = f"{who} {theirs.does}"
        if row.cause == "behind":
            cause = f"{who} began from a newer base, in which the same place has changed"
        lines.append(f"- `{row.path}`: your branch {ours.does}, and {cause}.")
    if len(found) > MAX_FILES_NAMED:
        lines.append(f"({len(found) - MAX_FILES_NAMED} more files left out)")
    advice = "Agree with the other agent who changes what" if theirs.identity else "Merge or rebase soon"
    lines.append(f"Nothing is blocked. {advice}, or tell your user.")
    return "\n".join(lines)
