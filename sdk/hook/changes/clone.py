"""One clone's reports: of the branch that an agent works on, and of those that agents have left behind."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from towline.sdk.hook import resources, session
from towline.sdk.hook.changes import git
from towline.sdk.hook.changes.unmerged import Refs, Unmerged, unmerged
from towline.sdk.hook.link import Link
from towline.sdk.shapes import Json

TIMEOUT_SECONDS = 10
CONFIRM_SECONDS = 3_600
"""An agent that changes nothing still says this often that its branch is not abandoned."""
UNFINISHED = ("rebase-merge", "rebase-apply", "MERGE_HEAD")
"""While git has one of these, the working copy is neither the branch's work nor the trunk's."""


@dataclass
class Command:
    """When a shell command ran, in nanoseconds, and the files that edit tools changed meanwhile."""

    began: int
    ended: int
    edited: set[Path]


@dataclass
class Visit:
    """An agent has been at work in a working copy."""

    link: Link
    identity: str
    root: Path
    commands: list[Command] = field(default_factory=list)


class Clone:
    """Its file remembers what was last reported of each branch that has unmerged work."""

    def __init__(self, store: Path, url: str) -> None:
        self._store = store
        self._file = session.folder("changes", session.file_name(f"{store.parent.name}-{store}-{url}"))

    def report(self, visit: Visit) -> None:
        refs, known = Refs.read(self._store), session.load(self._file)
        checked_out = _checked_out(visit.root)
        # These go first, so that no agent is warned of work that has been merged or undone.
        self._follow_up(visit, refs, known, but=checked_out and checked_out[0])
        if checked_out:
            branch, tip = checked_out
            found = unmerged(self._store, visit.root, tip, refs.trunk_tips(branch))
            _report_writes(visit, found.paths, known.get(branch, {}))
            self._send(visit, refs, known, branch, found, visit.root, is_mine=True)

    def follow_up(self, visit: Visit) -> bool:
        """Look at the branches that have moved since their last report. False once none is left."""
        known = session.load(self._file)
        if known:
            self._follow_up(visit, Refs.read(self._store), known, but=None)
        return bool(known)

    def _follow_up(self, visit: Visit, refs: Refs, known: Json, but: str | None) -> None:
        for branch, last in list(known.items()):
            root = Path(last["root"])
            if branch == but or last["signs"] == _signs(refs, branch, root, last["paths"]):
                continue
            with suppress(git.GitFailed):
                self._send(visit, refs, known, branch, self._left_behind(refs, branch, root), root)

    def _left_behind(self, refs: Refs, branch: str, root: Path) -> Unmerged:
        if (checked_out := _checked_out(root)) and checked_out[0] == branch:
            return unmerged(self._store, root, checked_out[1], refs.trunk_tips(branch))
        if tip := refs.commits.get(f"refs/heads/{branch}"):
            return unmerged(self._store, None, tip, refs.trunk_tips(branch))
        return Unmerged([], [])

    def _send(
        self,
        visit: Visit,
        refs: Refs,
        known: Json,
        branch: str,
        found: Unmerged,
        root: Path,
        is_mine: bool = False,
    ) -> None:
        if not (found.files or branch in known):
            return
        last = known.get(branch, {})
        news = {"files": session.checksum(json.dumps(found.files))}
        if is_mine:
            news["worked"] = f"{visit.identity} {time.time() // CONFIRM_SECONDS}"
        if not news.items() <= last.items():
            report = {
                "project": resources.project(str(visit.root)),
                "clone": resources.place_id(self._store),
                "branch": resources.fit(branch),
                "files": found.files,
                "is_mine": is_mine,
            }
            visit.link.call("conflicts.report", report, TIMEOUT_SECONDS, visit.identity)
        missing = [path for path in found.paths if _changed_at(root / path) is None]
        seen = {"root": str(root), "paths": found.paths, "missing": missing}
        known[branch] = last | news | seen | {"signs": _signs(refs, branch, root, found.paths)}
        if not found.files:
            del known[branch]
        if known.get(branch) != last:
            session.store(self._file, known)


def _checked_out(root: Path) -> tuple[str, str] | None:
    """A working copy's branch and commit. None if it is gone, has no commit, or is in a merge or rebase."""
    folder = resources.git_folder(root)
    if not folder.is_dir() or any((folder / name).exists() for name in UNFINISHED):
        return None
    try:
        tip, ref = git.words(root, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    except git.GitFailed:
        return None
    if ref == "HEAD":
        return f"detached:{resources.place_id(root)[:6]}", tip
    return ref.removeprefix("refs/heads/"), tip


def _signs(refs: Refs, branch: str, root: Path, paths: list[str]) -> str:
    """This changes when a branch's work is merged, undone, deleted or carried to another. It runs no git."""
    commits = [refs.commits.get(f"refs/heads/{branch}"), *refs.trunk_tips(branch)]
    working_copy = [root.exists(), resources.branch_in(resources.git_folder(root))]
    return session.checksum(repr([commits, working_copy, [_changed_at(root / path) for path in paths]]))


def _changed_at(path: Path) -> int | None:
    """Unlike the time of modification, this cannot be set, and moving a file sets it."""
    with suppress(OSError):
        return os.lstat(path).st_ctime_ns
    return None


def _report_writes(visit: Visit, paths: list[str], last: Json) -> None:
    """A file that was changed before and is no longer has been written too, as by `git restore`."""
    written = []
    for path in sorted({*paths, *last.get("paths", ())}) if visit.commands else ():
        file = visit.root / path
        at = _changed_at(file)
        if at is None and path in last.get("missing", ()):
            continue
        if any(
            file not in each.edited and (at is None or each.began <= at <= each.ended)
            for each in visit.commands
        ):
            written.append(path)
    if written:
        report = resources.checkout_fields(visit.root) | {
            "resources": resources.of_paths(visit.root, written[:1_000])
        }
        visit.link.call("conflicts.report_writes", report, TIMEOUT_SECONDS, visit.identity)
