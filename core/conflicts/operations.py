"""The conflict operations."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import bindparam, exists, func, or_, select

from towline.core.base.caller import TEAM, Role
from towline.core.conflicts.branches import abandoned_before, branch_of, replace_files, require_an_agent
from towline.core.conflicts.config import ConflictsConfig
from towline.core.conflicts.finding import update_conflicts
from towline.core.conflicts.models import Conflicts, ListConflicts, ReportChanges, ReportedChanges, SharedFile
from towline.core.conflicts.rows import BranchRow, ConflictRow
from towline.core.conflicts.tables import TRUNK, branches, changed_files, conflicts
from towline.core.conflicts.wording import conflict_info
from towline.core.registry import periodic, read, write
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx

MAX_FORGOTTEN_AT_ONCE = 20


class _File(NamedTuple):
    project: str
    path: str


class _FileOnBranch(NamedTuple):
    project: str
    path: str
    name: str


_b, _c, _f = branches.c, conflicts.c, changed_files.c
_is_live = _b.worked_at >= bindparam("since")
_listed = (
    or_(bindparam("project") == "", _c.project == bindparam("project")),
    or_(_c.first_id == TRUNK, exists().where(_b.id == _c.first_id, _is_live)),
    exists().where(_b.id == _c.second_id, _is_live),
)
_CONFLICTS = Query(
    select(conflicts)
    .where(*_listed)
    .order_by(_c.found_at.desc(), _c.path, _c.first_id, _c.second_id)
    .limit(bindparam("limit"))
    .offset(bindparam("offset")),
    ConflictRow,
)
_COUNT = Query(select(func.count()).select_from(conflicts).where(*_listed), int)
_live_files = select(_f.project, _f.path).join(branches, _b.id == _f.branch_id).where(_is_live)
_SHARED = Query(
    _live_files.where(or_(bindparam("project") == "", _f.project == bindparam("project")))
    .group_by(_f.project, _f.path)
    .having(func.count() > 1, ~exists().where(_c.project == _f.project, _c.path == _f.path))
    .order_by(_f.project, _f.path),
    _File,
)
_SHARING = Query(
    _live_files.add_columns(_b.name)
    .where(one_of(_f.project, "projects"), one_of(_f.path, "paths"))
    .order_by(_b.name),
    _FileOnBranch,
)
_ABANDONED = Query(select(branches).where(~_is_live).limit(MAX_FORGOTTEN_AT_ONCE), BranchRow)


@write("conflicts.report", TEAM - {Role.MEMBER}, needs_identity=True)
def report(tx: Tx, args: ReportChanges) -> ReportedChanges:
    """Say which files and lines a branch has changed and not yet merged. The hook does this by itself.

    If another branch's changes will collide with them, both agents get a notice in their inbox, once.
    """
    require_an_agent(tx)
    if not (branch := branch_of(tx, args)):
        return ReportedChanges(conflicts=0)
    settings = tx.config[ConflictsConfig].conflicts
    files = [file for file in args.files if not settings.ignores(file.path)]
    changed, gone = replace_files(tx, branch, files, is_mine=args.is_mine)
    return ReportedChanges(conflicts=update_conflicts(tx, branch, changed, gone))


@read("conflicts.list", TEAM, slow=True)
def list_conflicts(tx: Tx, args: ListConflicts) -> Conflicts:
    """List the unmerged changes that will collide, and the files that branches share without colliding."""
    since = abandoned_before(tx, tx.now)
    chosen = {"project": (args.project or "").lower().removeprefix("repo:"), "since": since}
    rows = tx.all(_CONFLICTS, limit=args.limit, offset=args.offset, **chosen)
    shared = tx.all(_SHARED, **chosen)
    return Conflicts(
        conflicts=[conflict_info(row) for row in rows],
        total=tx.one(_COUNT, **chosen),
        shared=_with_branches(tx, shared[args.offset :][: args.limit], since),
        total_shared=len(shared),
    )


def _with_branches(tx: Tx, files: list[_File], since: int) -> list[SharedFile]:
    if not files:
        return []
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    projects, paths = list({file.project for file in files}), [file.path for file in files]
    for row in tx.all(_SHARING, projects=projects, paths=paths, since=since):
        names[row.project, row.path].append(row.name)
    return [SharedFile(project=file.project, path=file.path, branches=names[file]) for file in files]


@periodic(every_seconds=3_600)
def forget_abandoned_branches(tx: Tx) -> None:
    abandoned = tx.all(_ABANDONED, since=abandoned_before(tx, tx.trusted_now))
    for branch in abandoned:
        update_conflicts(tx, branch, *replace_files(tx, branch, [], is_mine=False))
    tx.unfinished = len(abandoned) == MAX_FORGOTTEN_AT_ONCE
