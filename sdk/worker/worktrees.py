"""A branch and a worktree for each task. Nothing here pushes, or changes the files of the user's checkout."""

import re
import secrets
import subprocess
from pathlib import Path
from typing import NamedTuple

from towline.sdk.hook import session
from towline.sdk.shapes import Json
from towline.sdk.worker.endings import CannotWork, Failed
from towline.sdk.worker.permissions import is_hidden

GIT_SECONDS = 600
MAX_SLUG_CHARS = 40
MAX_NAMED = 5


class Changes(NamedTuple):
    commit: str
    branch: str
    summary: str
    diff: bytes


def _git(folder: Path, *arguments: str, check: bool = True, given: bytes = b"") -> bytes | None:
    """Its output, or with `check` off None if it failed. The repository's hooks are for people's commits."""
    command = ["git", "-C", str(folder), "-c", "core.hooksPath=/dev/null", *arguments]
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=GIT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotWork(f"Cannot run git: {error}.") from None
    if done.returncode and check:
        raise Failed(f"Git failed in the task's worktree: {done.stderr.decode(errors='replace').strip()}")
    return None if done.returncode else done.stdout


def _line(folder: Path, *arguments: str) -> str:
    """What git prints, or nothing if it fails."""
    return (_git(folder, *arguments, check=False) or b"").decode(errors="replace").rstrip()


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def check(self) -> None:
        if not _line(self.folder, "rev-parse", "--show-toplevel"):
            raise CannotWork(
                f"{self.folder} is not in a git repository, so tasks cannot have branches. "
                "Start the worker in one, or add --in-place to let the agent change this folder itself."
            )
        if not _line(self.folder, "rev-parse", "--verify", "HEAD"):
            raise CannotWork(f"The repository at {self.folder} has no commit for a task to start from.")

    def uncommitted(self) -> str | None:
        """The names of some files that differ from the last commit."""
        status = _line(self.folder, "--no-optional-locks", "status", "--porcelain")
        names = [line[3:] for line in status.splitlines()]
        more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
        return ", ".join(names[:MAX_NAMED]) + more if names else None

    def worktree(self, path: Path, notes: Json, task_id: int, title: str) -> "Worktree":
        """Make it, or make it again from the branch in `notes`."""
        # Git's records of worktrees are not safe from two writers at once.
        with session.locked(session.folder("git.lock"), GIT_SECONDS):
            if not (path / ".git").exists():
                self._add(path, notes, task_id, title)
        notes.setdefault("base", _line(path, "merge-base", "HEAD", _line(self.folder, "rev-parse", "HEAD")))
        return Worktree(self, path, notes)

    def _add(self, path: Path, notes: Json, task_id: int, title: str) -> None:
        # If its folder was deleted by hand, git still has it on record.
        _git(self.folder, "worktree", "remove", str(path), check=False)
        start = notes.get("branch")
        if start and self._has_branch(start):
            if _git(self.folder, "worktree", "add", str(path), start, check=False) is not None:
                return
            # Someone has checked the branch out, so the work goes on in a new one.
        else:
            start = notes["base"] = _line(self.folder, "rev-parse", "HEAD")
        slug = re.sub("[^a-z0-9]+", "-", title.lower())[:MAX_SLUG_CHARS].strip("-")
        branch = f"towline/task-{task_id}-{slug}".rstrip("-")
        if self._has_branch(branch):
            branch += f"-{secrets.token_hex(3)}"
        _git(self.folder, "worktree", "add", "--no-track", "-b", branch, str(path), start)
        notes["branch"] = branch

    def _has_branch(self, name: str) -> bool:
        return bool(_line(self.folder, "rev-parse", "--verify", f"refs/heads/{name}"))


class Worktree:
    def __init__(self, repository: Repository, path: Path, notes: Json) -> None:
        self._repository, self._path, self._notes = repository, path, notes
        self.folder = path / _line(repository.folder, "rev-parse", "--show-prefix")
        """Where the agent works: the same place within the repository as the worker's own folder."""
        self.folder.mkdir(parents=True, exist_ok=True)

    def is_untouched(self) -> bool:
        is_at_base: bool = _line(self._path, "rev-parse", "HEAD") == self._notes["base"]
        return is_at_base and not _line(self._path, "status", "--porcelain")

    def has_applied(self, diff: str) -> bool:
        return _git(self._path, "apply", "--reverse", "--check", check=False, given=diff.encode()) is not None

    def apply(self, diff: str) -> bool:
        """Apply all of it to an untouched worktree, or none. It may change only what an agent may unasked."""
        apply = ("apply", "--index", "--whitespace=nowarn")
        if _git(self._path, *apply, check=False, given=diff.encode()) is None:
            return False
        names = _line(self._path, "diff", "--cached", "--name-only", "--no-renames", "-z").split("\0")
        if any(is_hidden(Path(name)) for name in names):
            _git(self._path, "reset", "--hard")
            return False
        return True

    def commit(self, message: str) -> Changes | None:
        """Commit what the agent left uncommitted. Returns all that the branch has changed, if anything."""
        path, base = self._path, self._notes["base"]
        _git(path, "add", "--all")
        if _line(path, "diff", "--cached", "--name-only"):
            settings = ["-c", "commit.gpgSign=false"]
            for name, fallback in (("user.name", "Towline"), ("user.email", "towline@localhost")):
                settings += ["-c", f"{name}={_line(path, 'config', name) or fallback}"]
            _git(path, *settings, "commit", "--message", message)
        if not (summary := _line(path, "diff", "--shortstat", base, "HEAD").strip()):
            return None
        commit, branch = _line(path, "rev-parse", "HEAD"), _line(path, "branch", "--show-current")
        # The agent may have gone to a branch of its own.
        self._notes["branch"] = branch or self._notes.get("branch")
        plain = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
        diff = _git(path, "diff", "--binary", *plain, base, "HEAD") or b""
        return Changes(commit, branch or commit, summary, diff)

    def put_away(self) -> None:
        """Remove the folder if its branch holds all that is in it, and the branch if it holds nothing."""
        branch = _line(self._path, "branch", "--show-current")
        if not branch or _git(self._path, "status", "--porcelain", "--ignored", check=False) != b"":
            return
        is_unused = _line(self._path, "rev-parse", "HEAD") == self._notes["base"]
        with session.locked(session.folder("git.lock"), GIT_SECONDS):
            _git(self._repository.folder, "worktree", "remove", str(self._path), check=False)
            if is_unused and branch.startswith("towline/"):
                _git(self._repository.folder, "branch", "--delete", branch, check=False)
