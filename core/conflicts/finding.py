"""Keeps a branch's conflicts current, and tells each agent of each one once."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import bindparam, delete, or_, select

from towline.core.conflicts.branches import abandoned_before
from towline.core.conflicts.comparing import collision
from towline.core.conflicts.models import FileChange, Side
from towline.core.conflicts.rows import BranchRow, ConflictRow, FileRow
from towline.core.conflicts.tables import TRUNK, branches, changed_files, conflicts
from towline.core.conflicts.wording import SIDES, notice
from towline.core.conversation.inbox.delivery import add_item, withdraw
from towline.core.store.sql import Query, Sql, one_of, upsert
from towline.core.store.transaction import Tx

MAX_COMPARISONS = 2_000
"""For one report, since every other write waits meanwhile. The most recently worked on come first."""
MAX_CHARS_COMPARED = 500_000
"""The same, by the size of what is stored of the files."""

_c, _f = conflicts.c, changed_files.c
_OF_BRANCH = Query(
    select(conflicts).where(
        or_(_c.first_id == bindparam("branch_id"), _c.second_id == bindparam("branch_id"))
    ),
    ConflictRow,
)
_SAME_FILES = Query(
    select(changed_files)
    .join(branches, branches.c.id == _f.branch_id)
    .where(_f.project == bindparam("project"), one_of(_f.path, "paths"))
    .where(_f.branch_id != bindparam("branch_id"), branches.c.worked_at >= bindparam("since"))
    .order_by(branches.c.worked_at.desc(), _f.path)
    .limit(MAX_COMPARISONS),
    FileRow,
)
_BRANCHES = Query(select(branches).where(one_of(branches.c.id, "ids")), BranchRow)
_SAVE = upsert(conflicts, lambda new: {name: new[name] for name in ("cause", "sides", "told")})
_REMOVE = Sql(
    delete(conflicts).where(
        _c.first_id == bindparam("first"), _c.second_id == bindparam("second"), _c.path == bindparam("file")
    )
)


class _Work(NamedTuple):
    """What one branch has done to one file."""

    branch_id: int
    branch: str
    identity: str | None
    task_id: int | None
    change: FileChange


def update_conflicts(tx: Tx, branch: BranchRow, changed: list[FileRow], gone: list[str]) -> int:
    """After some of a branch's files have changed or gone. Returns how many conflicts are new."""
    stored = {_key(row): row for row in tx.all(_OF_BRANCH, branch_id=branch.id)}
    outdated = {*gone, *(file.path for file in changed)}
    current = {key: row for key, row in stored.items() if row.path not in outdated}
    new = 0
    for row in _compare(tx, branch, changed):
        if earlier := stored.get(_key(row)):
            current[_key(row)] = earlier._replace(cause=row.cause, sides=row.sides)
        else:
            current[_key(row)] = row
            tx.emit("conflict.found", f"repo:{row.project}/{row.path}", cause=row.cause)
            new += 1
    pairs = {_notice_key(row) for row in current.values()}
    for key in stored.keys() - current.keys():
        row = stored[key]
        tx.send(_REMOVE, first=row.first_id, second=row.second_id, file=row.path)
        tx.emit("conflict.ended", f"repo:{row.project}/{row.path}")
        if _notice_key(row) not in pairs:
            withdraw(tx, _notice_key(row))
            pairs.add(_notice_key(row))
    for row in _tell(tx, list(current.values())):
        if row != stored.get(_key(row)):
            tx.send(_SAVE, **row._asdict())
    return new


def _key(row: ConflictRow) -> tuple[int, int, str]:
    return row.first_id, row.second_id, row.path


def _notice_key(row: ConflictRow) -> str:
    return f"conflict:{row.first_id}:{row.second_id}"


def _branches(tx: Tx, ids: set[int]) -> dict[int, BranchRow]:
    return {row.id: row for row in tx.all(_BRANCHES, ids=list(ids))} if ids else {}


def _compare(tx: Tx, branch: BranchRow, changed: list[FileRow]) -> Iterator[ConflictRow]:
    for first, second in _pairs(tx, branch, changed):
        if found := collision(first.change, second.change):
            sides = [
                Side(
                    identity=each.identity,
                    branch=each.branch,
                    task_id=each.task_id,
                    kind=each.change.kind,
                    lines=lines,
                )
                for each, lines in zip((first, second), found.lines, strict=True)
            ]
            key = first.branch_id, second.branch_id, first.change.path
            yield ConflictRow(
                *key,
                branch.project,
                found.cause,
                SIDES.dump_json(sides, round_trip=True).decode(),
                "[]",
                tx.now,
            )


def _pairs(tx: Tx, branch: BranchRow, changed: list[FileRow]) -> Iterator[tuple[_Work, _Work]]:
    """Each file with the trunk's change to it, and with each other branch's. The lower id comes first."""
    ours = {file.path: _work(file, branch.name) for file in changed}
    for path, work in ours.items():
        if trunk := work.change.in_trunk:
            change = FileChange(path=path, kind=trunk.kind, hunks=trunk.hunks)
            yield _Work(TRUNK, trunk.branch, None, None, change), work
    near = {"project": branch.project, "branch_id": branch.id, "since": abandoned_before(tx, tx.now)}
    others = tx.all(_SAME_FILES, paths=list(ours), **near) if ours else []
    known = _branches(tx, {file.branch_id for file in others})
    sizes, room = {file.path: len(file.change) for file in changed}, MAX_CHARS_COMPARED
    for file in others:
        if (room := room - len(file.change) - sizes[file.path]) < 0:
            break
        theirs = _work(file, known[file.branch_id].name)
        yield (theirs, ours[file.path]) if file.branch_id < branch.id else (ours[file.path], theirs)


def _work(file: FileRow, branch: str) -> _Work:
    return _Work(
        file.branch_id, branch, file.identity, file.task_id, FileChange.model_validate_json(file.change)
    )


def _tell(tx: Tx, rows: list[ConflictRow]) -> list[ConflictRow]:
    """Tell each file's last writer, and whoever has taken up its branch since. Returns the rows with them."""
    known = _branches(tx, {branch_id for row in rows for branch_id in (row.first_id, row.second_id)})
    news: dict[tuple[str, str], list[tuple[ConflictRow, Side, Side]]] = defaultdict(list)
    updated = []
    for row in rows:
        told, (first, second) = json.loads(row.told), SIDES.validate_json(row.sides)
        for branch_id, ours, theirs in ((row.first_id, first, second), (row.second_id, second, first)):
            if ours.identity is None or (row.cause == "behind" and not ours.lines):
                continue
            for identity in (ours.identity, known[branch_id].identity):
                if identity not in told:
                    told.append(identity)
                    news[identity, _notice_key(row)].append((row, ours, theirs))
        updated.append(row._replace(told=json.dumps(told)))
    for (identity, key), found in news.items():
        add_item(tx, identity, notice=notice(found), key=key)
    return updated
