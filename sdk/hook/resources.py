"""Names for repositories and files that are the same in every clone and worktree. No git process runs."""

import hashlib
import os
import re
import socket
import zlib
from pathlib import Path

MAX_NAME_CHARS = 200
MAX_DEPTH = 60
MAX_LOCAL_CLONES = 5
"""How far to follow clones whose remote is a folder on this machine."""


def real_path(path: str, cwd: str) -> Path:
    return Path(os.path.realpath(Path(cwd, os.path.expanduser(path))))  # noqa: PTH111


def of_file(path: str, cwd: str) -> str:
    file = real_path(path, cwd)
    if root := worktree(file.parent):
        return of_paths(root, [file.relative_to(root).as_posix()])[0]
    return fit(f"file:{socket.gethostname()}{file.as_posix()}")


def of_paths(root: Path, paths: list[str]) -> list[str]:
    repository = _repository(root)
    return [fit(f"repo:{repository}/{path}") for path in paths]


def project(cwd: str) -> str | None:
    root = worktree(Path(os.path.realpath(cwd)))
    return fit(_repository(root)) if root else None


def branch(cwd: str) -> str | None:
    """None outside a repository, and where no branch is checked out."""
    root = worktree(Path(os.path.realpath(cwd)))
    return branch_in(git_folder(root)) if root else None


def branch_in(folder: Path) -> str | None:
    """By the `HEAD` of a git folder."""
    found = re.match(r"ref: refs/heads/(.+)", _text(folder / "HEAD"))
    return fit(found[1]) if found else None


def place_id(folder: Path) -> str:
    """It tells a folder from every other on any machine, without naming it."""
    return hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{folder}")).hexdigest()[:16]


def checkout_fields(root: Path) -> dict[str, str | None]:
    return {"checkout": place_id(root), "checkout_branch": branch_in(git_folder(root))}


def git_folder(root: Path) -> Path:
    """A worktree's own."""
    own = root / ".git"
    return root / _text(own).removeprefix("gitdir:").strip() if own.is_file() else own


def worktree(folder: Path) -> Path | None:
    while not os.path.exists(f"{folder}/.git"):  # noqa: PTH110
        if not folder.name:
            return None
        folder = folder.parent
    return folder


def _repository(root: Path, hops: int = MAX_LOCAL_CLONES) -> str:
    shared = store(root)
    remote = _remote(_text(shared / "config")) if hops else None
    if remote is None:
        folder = shared.parent if shared.name == ".git" else shared
        place = os.fsencode(f"{socket.gethostname()}:{folder}")
        return f"{folder.name.removesuffix('.git')}-{zlib.crc32(place):08x}"
    if remote.startswith("file://") or not re.match(r"[^/]+:", remote):
        return _repository(Path(os.path.realpath(shared.parent / remote.removeprefix("file://"))), hops - 1)
    # The host is left out: SSH aliases, `insteadOf` and providers' SSH hosts give one server many names.
    path = re.sub(r"^(?:[\w+.-]+://(?:.*@)?[^/]*|(?:.*@)?[^/:]+:)|[?#].*", "", remote)
    path = re.sub(r"^(?:v3|scm)/|(?<=/)_git/", "", path.strip("/").removesuffix(".git"))
    return path.lower() or "unnamed"


def store(root: Path) -> Path:
    """The git folder that all of a repository's worktrees share."""
    if not (root / ".git").exists():
        return root
    own = git_folder(root)
    return Path(os.path.realpath(own / _text(own / "commondir").strip()))


def _remote(config: str) -> str | None:
    urls: dict[str, str] = {}
    for name, section in re.findall(r'(?ims)^\s*\[remote\s+"(.*?)"\](.*?)(?=^\s*\[|\Z)', config):
        if url := re.search(r'(?im)^\s*url\s*=\s*"?([^"#;\n]*[^"#;\s])', section):
            urls.setdefault(name, url[1])
    return urls.get("origin") or next(iter(urls.values()), None)


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig", errors="surrogateescape")
    except OSError:
        return ""


def fit(name: str) -> str:
    """A name that the server takes as it is. A checksum keeps apart the names that this changes."""
    plain = name.isprintable() and "\\" not in name and name == name.strip()
    if plain and len(name) <= MAX_NAME_CHARS and name.count("/") < MAX_DEPTH:
        return name
    start = "/".join(name[: MAX_NAME_CHARS - 9].split("/")[:MAX_DEPTH])
    kept = "".join(character if character.isprintable() and character != "\\" else "_" for character in start)
    return f"{kept}~{zlib.crc32(name.encode(errors='backslashreplace')):08x}"
