"""What a branch has changed since its base and the trunk does not have yet, for `conflicts.report`."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from towline.sdk.hook import resources
from towline.sdk.hook.changes import git
from towline.sdk.hook.changes.git import FileDiff, GitFailed, Hunk
from towline.sdk.shapes import Json

TRUNK_NAMES = ("main", "master", "trunk", "develop")
MAX_FILES = 1_000
MAX_HUNKS_OF_A_FILE = 100
MAX_HUNKS = 5_000
MAX_VERSIONS = 20
MAX_COMMITS = 500
"""How far back from its base a branch can be lined up with one that began earlier."""
MAX_HASHED_BYTES = 4_000_000
MAX_DRIFT_LINES = 3
"""Among lines that repeat, two diffs may put the same change this far apart."""


class Refs(NamedTuple):
    """The commit of each ref that matters, by its full name."""

    commits: dict[str, str]
    trunks: list[str]

    @classmethod
    def read(cls, store: Path) -> "Refs":
        remote = [f"refs/remotes/*/{name}" for name in ("HEAD", *TRUNK_NAMES)]
        commits = _commits_of(store, "refs/heads", *remote)
        local = [f"refs/heads/{name}" for name in TRUNK_NAMES]
        trunks = [ref for ref in commits if ref in local or ref.startswith("refs/remotes/")]
        # A clone of a single branch, as a sandbox makes, has that one for its trunk.
        if not trunks and len(fetched := _commits_of(store, "--count=2", "refs/remotes")) == 1:
            return cls(commits | fetched, list(fetched))
        return cls(commits, trunks or [f"refs/heads/{resources.branch_in(store)}"])

    def trunk_tips(self, branch: str) -> dict[str, str]:
        """Where the branch's work may be merged: names by commit. A local trunk's is merged once pushed."""
        tips: dict[str, str] = {}
        for name in (*TRUNK_NAMES, ""):
            for ref in self.trunks:
                if ref.endswith(name) and ref != f"refs/heads/{branch}" and ref in self.commits:
                    tips.setdefault(self.commits[ref], ref.split("/", 2)[2])
        return tips


def _commits_of(store: Path, *choice: str) -> dict[str, str]:
    found = git.words(store, "for-each-ref", "--format=%(refname) %(objectname)", *choice)
    return dict(zip(found[::2], found[1::2], strict=True))


class Unmerged(NamedTuple):
    files: list[Json]
    paths: list[str]
    """Every path that differs from the base, as it is spelled on disk."""


def unmerged(store: Path, root: Path | None, tip: str, trunk_tips: dict[str, str]) -> Unmerged:
    """Of the working copy at `root`, or without one of the commits alone."""
    base = tip
    if trunk_tips and tip not in trunk_tips:
        # A shallow clone may have no commit in common with its trunk.
        with suppress(GitFailed):
            [base] = git.words(store, "merge-base", tip, *trunk_tips)
    diffs = (_working_changes(root, base) if root else git.commit_diff(store, base, tip))[:MAX_FILES]
    paths = tuple(sorted({path for diff in diffs for path in (diff.old_path, diff.new_path)}))
    own: list[FileDiff] = []
    if diffs and tip != base:
        own += git.working_diff(root, tip, paths) if root else []
        own += git.log(store, ("--no-merges", f"--max-count={MAX_COMMITS}", f"{base}..{tip}"), paths)
    for trunk in trunk_tips:
        if diffs and trunk != base:
            diffs = _not_in_trunk(store, diffs, _by_path(own), base, trunk, paths)

    edited = tuple(diff.old_path for diff in diffs if diff.old_version and diff.new_version)
    earlier = git.log(store, _recent_commits(store, base), edited) if edited else []
    in_trunk = _trunks_changes(store, base, trunk_tips, paths) if diffs else {}
    return Unmerged(_describe(diffs, _by_path(own), _by_path(earlier), in_trunk), list(paths))


def _working_changes(root: Path, base: str) -> list[FileDiff]:
    diffs = git.working_diff(root, base)
    tracked = {diff.old_path for diff in diffs}
    new = [path for path in git.untracked(root) if path not in tracked][:MAX_FILES]
    versions = git.versions_of(root, [path for path in new if _is_small_file(root / path)])
    return diffs + [FileDiff(path, path, None, versions.get(path, "unknown"), ()) for path in new]


def _is_small_file(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_HASHED_BYTES
    return False


def _not_in_trunk(
    store: Path,
    diffs: list[FileDiff],
    own: dict[str, list[FileDiff]],
    base: str,
    trunk: str,
    paths: tuple[str, ...],
) -> list[FileDiff]:
    """A squash or a rebase gives work new commits, so it is recognised by what it does to each file."""
    by_commit = _by_path(git.log(store, ("--first-parent", f"{base}..{trunk}"), paths))
    in_all = _by_path(git.commit_diff(store, base, trunk, paths) if by_commit else [])
    left = []
    for diff in diffs:
        commits, overall = by_commit[diff.new_path], in_all[diff.new_path]
        if any(each.new_version == diff.new_version for each in (*commits, *overall)):
            continue
        if _were_replayed(own[diff.new_path], commits):
            continue
        hunks = _not_made_by(_not_made_by(diff.hunks, commits), overall)
        if hunks or not diff.hunks or (diff.old_path != diff.new_path and not commits):
            left.append(diff._replace(hunks=hunks))
    return left


def _were_replayed(own: list[FileDiff], commits: list[FileDiff]) -> bool:
    """After a rebase, the trunk has each of the branch's commits, but may never have had their sum."""
    made = {tuple(hunk.text_hash for hunk in commit.hunks) for commit in commits if commit.hunks}
    return len(own) > 1 and all(tuple(hunk.text_hash for hunk in commit.hunks) in made for commit in own)


def _not_made_by(hunks: tuple[Hunk, ...], commits: list[FileDiff]) -> tuple[Hunk, ...]:
    texts = {hunk.text_hash for commit in commits for hunk in commit.hunks}
    return tuple(hunk for hunk in hunks if hunk.text_hash not in texts or not _is_made_by(hunk, commits))


def _is_made_by(hunk: Hunk, commits: list[FileDiff]) -> bool:
    """The same text in another place, such as a blank line or an import, is another change."""
    line = hunk.line
    for commit in reversed(commits):
        for each in commit.hunks:
            if each.text_hash == hunk.text_hash and abs(each.line - line) <= MAX_DRIFT_LINES:
                return True
        line += sum(each.added - each.removed for each in commit.hunks if each.line < line)
    return False


def _trunks_changes(
    store: Path, base: str, trunk_tips: dict[str, str], paths: tuple[str, ...]
) -> dict[str, Json]:
    """By path, what has happened since the base on the trunk that the branch began from."""
    for trunk, name in trunk_tips.items():
        diffs = git.commit_diff(store, base, trunk, paths) if trunk != base else []
        if diffs and git.words(store, "merge-base", base, trunk) == [base]:
            most = min(MAX_HUNKS // len(paths), MAX_HUNKS_OF_A_FILE)
            moved = git.renamed(store, base, trunk) if "deleted" in map(_kind, diffs) else set()
            return {
                diff.old_path: {
                    "branch": resources.fit(name),
                    "kind": "renamed" if diff.old_path in moved else _kind(diff),
                    "hunks": _hunks(diff, most),
                }
                for diff in diffs
                if _kind(diff) != "renamed"
            }
    return {}


def _kind(diff: FileDiff) -> str:
    if diff.old_path != diff.new_path:
        return "renamed"
    return "added" if not diff.old_version else "edited" if diff.new_version else "deleted"


def _recent_commits(store: Path, base: str) -> tuple[str, ...]:
    """With paths, git's own limit counts only the commits that change them, and so walks all of history."""
    too_old = git.words(store, "rev-list", "--first-parent", f"--skip={MAX_COMMITS}", "--max-count=1", base)
    return "--first-parent", base, *(f"^{commit}" for commit in too_old)


def _by_path(diffs: list[FileDiff]) -> defaultdict[str, list[FileDiff]]:
    grouped = defaultdict(list)
    for diff in diffs:
        grouped[diff.new_path].append(diff)
    return grouped


def _describe(
    diffs: list[FileDiff],
    own: dict[str, list[FileDiff]],
    earlier: dict[str, list[FileDiff]],
    in_trunk: dict[str, Json],
) -> list[Json]:
    share = MAX_HUNKS // max(len(diffs), 1)
    files: list[Json] = []
    for diff in diffs:
        file: Json = {
            "path": resources.fit(diff.old_path),
            "kind": _kind(diff),
            "hunks": _hunks(diff, min(share, MAX_HUNKS_OF_A_FILE)),
            "version": diff.new_version,
            "base_version": diff.old_version,
            "in_trunk": in_trunk.get(diff.old_path),
        }
        if file["kind"] == "renamed":
            file["renamed_to"] = resources.fit(diff.new_path)
            files.append({"path": file["renamed_to"], "kind": "added", "version": diff.new_version or "same"})
        room = (share - len(file["hunks"])) // 2
        file["on_branch"] = _steps(own[diff.new_path], diff.new_version, diff.old_version, room)
        file["before_base"] = _steps(earlier[diff.old_path], diff.old_version, None, room)
        files.append(file)
    return files[:MAX_FILES]


def _steps(history: list[FileDiff], version: str | None, until: str | None, room: int) -> list[Json]:
    """The versions that led to one, newest first, with at most `room` hunks in all."""
    steps: list[Json] = []
    for diff in history:
        if version and diff.new_version == version:
            hunks = _hunks(diff, MAX_HUNKS_OF_A_FILE)
            version, room = diff.old_version, room - max(len(hunks), 1)
            if version in (None, until) or not hunks or room < 0:
                break
            steps.append({"version": version, "hunks": hunks})
    return steps[:MAX_VERSIONS]


def _hunks(diff: FileDiff, most: int) -> list[Json]:
    """If there are too many, the last stands for all the rest and the lines between them."""
    hunks = diff.hunks if diff.old_version and diff.new_version else ()
    shown = [{"line": hunk.line, "removed": hunk.removed, "added": hunk.added} for hunk in hunks[:most]]
    if len(hunks) > most:
        rest, last = hunks[most - 1 :], hunks[-1]
        line = rest[0].line + (rest[0].removed == 0)
        removed = last.line + max(last.removed, 1) - line
        growth = sum(hunk.added - hunk.removed for hunk in rest)
        shown[-1] = {"line": line, "removed": removed, "added": removed + growth}
    return shown
