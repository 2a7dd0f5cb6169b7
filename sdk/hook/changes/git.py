"""Asks git what has changed. Nothing here takes a lock or writes to the repository."""

import codecs
import os
import re
import subprocess
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

GIT_SECONDS = 60
VERSION_CHARS = 12

_SETTINGS = ("core.fsmonitor=false", "core.bigFileThreshold=4m", "core.quotePath=false", "log.follow=false")
# With these, git finds the same hunks as when it merges, whatever the user's settings.
_PATCH = (
    *("--patch", "--unified=0", "--inter-hunk-context=0", "--histogram", "--no-indent-heuristic"),
    *("--find-renames", "--full-index", "--no-prefix", "--no-color", "--no-ext-diff", "--no-textconv"),
    *("--submodule=short", "--ignore-submodules=dirty"),
)
_FOR_ONE_REPOSITORY = re.compile(r"GIT_(?!CONFIG_)")
"""Git's variables, apart from the user's settings: a container gives `safe.directory` that way."""
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@.*\n?", re.MULTILINE)


class GitFailed(Exception):
    pass


class Hunk(NamedTuple):
    line: int
    removed: int
    added: int
    text_hash: int
    """It only recognises the same change in another commit, and is never sent."""


class FileDiff(NamedTuple):
    old_path: str
    new_path: str
    old_version: str | None
    """The start of its blob's id. None where there is no file, and for a renamed file that is unchanged."""
    new_version: str | None
    hunks: tuple[Hunk, ...]


def run(folder: Path, *arguments: str) -> bytes:
    # Variables such as `GIT_DIR` are those of whichever hook started the resident process.
    environment = {name: value for name, value in os.environ.items() if not _FOR_ONE_REPOSITORY.match(name)}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_LITERAL_PATHSPECS": "1"}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        # Git LFS stores a copy of each file that git reads through it, by default in the repository.
        with tempfile.TemporaryDirectory(prefix="towline-") as scratch:
            return subprocess.run(
                ["git", "-C", str(folder), *settings, "-c", f"lfs.storage={scratch}", *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=environment,
                timeout=GIT_SECONDS,
                check=True,
            ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise GitFailed(str(error)) from None


def words(folder: Path, *arguments: str) -> list[str]:
    return [os.fsdecode(word) for word in run(folder, *arguments).split()]


def working_diff(root: Path, commit: str, paths: tuple[str, ...] = ()) -> list[FileDiff]:
    """`git diff` would rewrite the index, which `diff-index` never does."""
    return _parse(run(root, "diff-index", *_PATCH, commit, "--", *paths))


@lru_cache(maxsize=32)
def commit_diff(folder: Path, old: str, new: str, paths: tuple[str, ...] = ()) -> list[FileDiff]:
    return _parse(run(folder, "diff-tree", "-r", *_PATCH, old, new, "--", *paths))


@lru_cache(maxsize=32)
def renamed(folder: Path, old: str, new: str) -> set[str]:
    """By their old paths. A diff that is kept to some paths shows these files as deleted."""
    options = ("-r", "--find-renames", "--diff-filter=R", "--name-status", "-z")
    return set(map(os.fsdecode, run(folder, "diff-tree", *options, old, new).split(b"\0")[1::3]))


@lru_cache(maxsize=32)
def log(folder: Path, choice: tuple[str, ...], paths: tuple[str, ...]) -> list[FileDiff]:
    """What each chosen commit did to the paths, newest first. Name commits by id, since this is cached."""
    return _parse(run(folder, "log", "--format=", "--no-show-signature", *_PATCH, *choice, "--", *paths))


def untracked(root: Path) -> list[str]:
    """A repository inside this one is listed as a folder, and left out here."""
    names = run(root, "ls-files", "--others", "--exclude-standard", "-z").split(b"\0")
    return [os.fsdecode(name) for name in names if name and not name.endswith(b"/")]


def versions_of(root: Path, paths: list[str]) -> dict[str, str]:
    ids = words(root, "hash-object", "--", *paths) if paths else []
    return {path: blob[:VERSION_CHARS] for path, blob in zip(paths, ids, strict=True)}


def _parse(output: bytes) -> list[FileDiff]:
    diffs = []
    for patch in (b"\n" + output).split(b"\ndiff --git ")[1:]:
        header, *pieces = _HUNK.split(patch)
        hunks = tuple(
            Hunk(int(line), int(removed or 1), int(added or 1), hash(text.rstrip(b"\n")))
            for line, removed, added, text in zip(*(pieces[start::4] for start in range(4)), strict=True)
        )
        # Unless it is renamed, the first line is the file's name twice.
        names = header.partition(b"\n")[0]
        renamed = re.search(rb"^rename from (.*)\nrename to (.*)", header, re.MULTILINE)
        old_path, new_path = map(_unquote, renamed.groups() if renamed else [names[: len(names) // 2]] * 2)
        blobs = re.search(rb"^index (\w+)\.\.(\w+)", header, re.MULTILINE)
        old, new = map(_version, blobs.groups()) if blobs else (None, None)
        if renamed or old != new:
            diffs.append(FileDiff(old_path, new_path, old, new, hunks))
    return diffs


def _version(blob: bytes) -> str | None:
    return blob[:VERSION_CHARS].decode() if blob.strip(b"0") else None


def _unquote(name: bytes) -> str:
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)
