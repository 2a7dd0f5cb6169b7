"""The branches that have unmerged changes, and their files."""

from sqlalchemy import bindparam, delete, select

from towline.core.base.clock import DAY
from towline.core.base.errors import Invalid
from towline.core.conflicts.config import ConflictsConfig
from towline.core.conflicts.models import FileChange, ReportChanges
from towline.core.conflicts.rows import BranchRow, FileRow
from towline.core.conflicts.tables import branches, changed_files
from towline.core.store.sql import Query, Sql, one_of, upsert
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import running_tasks

_b, _f = branches.c, changed_files.c
_FIND = Query(
    select(branches).where(
        _b.project == bindparam("project"), _b.clone == bindparam("clone"), _b.name == bindparam("name")
    ),
    BranchRow,
)
_SAVE = upsert(branches, lambda new: {"identity": new.identity, "worked_at": new.worked_at})
_REMOVE = Sql(delete(branches).where(_b.id == bindparam("branch_id")))
_its = _f.branch_id == bindparam("branch_id")
_FILES = Query(select(changed_files).where(_its), FileRow)
_SAVE_FILE = upsert(
    changed_files, lambda new: {name: new[name] for name in ("identity", "task_id", "change")}
)
_REMOVE_FILES = Sql(delete(changed_files).where(_its, one_of(_f.path, "paths")))


def abandoned_before(tx: Tx, now: int) -> int:
    return now - tx.config[ConflictsConfig].conflicts.abandoned_days * DAY


def require_an_agent(tx: Tx) -> None:
    if tx.caller.identity is None:
        raise Invalid("Only an agent reports changes. Call agents.register first.", code="identity_required")


def branch_of(tx: Tx, report: ReportChanges) -> BranchRow | None:
    """Only its own agent can put a branch on record, or keep it from counting as abandoned."""
    project = report.project.lower()
    branch = tx.first(_FIND, project=project, clone=report.clone, name=report.branch)
    if report.is_mine and report.files:
        branch_id = branch.id if branch else tx.serial()
        branch = BranchRow(branch_id, project, report.clone, report.branch, tx.caller.id, tx.now)
        tx.run(_SAVE, **branch._asdict())
    return branch


def replace_files(
    tx: Tx, branch: BranchRow, changes: list[FileChange], *, is_mine: bool
) -> tuple[list[FileRow], list[str]]:
    """Returns the files that differ from the last report, and the paths that are no longer changed."""
    stored = {row.path: row for row in tx.all(_FILES, branch_id=branch.id)}
    task_id = max((task.id for task in running_tasks(tx, branch.identity)), default=None)
    changed = []
    for change in {change.path: change for change in changes}.values():
        text, earlier = change.model_dump_json(exclude_defaults=True), stored.pop(change.path, None)
        if earlier and earlier.change == text:
            continue
        row = FileRow(branch.id, change.path, branch.project, branch.identity, task_id, text)
        if earlier and not (
            is_mine and _is_rewritten(FileChange.model_validate_json(earlier.change), change)
        ):
            row = earlier._replace(change=text)
        changed.append(row)
    if changed:
        tx.run_many(_SAVE_FILE, [row._asdict() for row in changed])
    if stored:
        tx.run(_REMOVE_FILES, branch_id=branch.id, paths=list(stored))
    if not changes:
        tx.run(_REMOVE, branch_id=branch.id)
    return changed, list(stored)


def _is_rewritten(earlier: FileChange, change: FileChange) -> bool:
    """A commit changes what is reported of a file, but not who wrote it."""
    return change.version is None or change.version != earlier.version
