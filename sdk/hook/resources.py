"""Names for repositories and files that are the same in every clone and worktree. No git process runs."""

import os
import re
import socket
import zlib
from pathlib import Path

MAX_NAME_CHARS = 200
MAX_DEPTH = 60
MAX_LOCAL_CLONES = 5
"""How far to follow clones whose remote is a folder on this machine."""


def of_file(path: str, cwd: str) -> str:
    file = Path(os.path.realpath(Path(cwd, os.path.expanduser(path))))  # noqa: PTH111
    if root := _worktree(file.parent):
        return _fit(f"repo:{_repository(root)}/{file.relative_to(root).as_posix()}")
    return _fit(f"file:{socket.gethostname()}{file.as_posix()}")


def project(cwd: str) -> str | None:
    root = _worktree(Path(os.path.realpath(cwd)))
    return _fit(_repository(root)) if root else None


def branch(cwd: str) -> str | None:
    """None outside a repository, and where no branch is checked out."""
    if not (root := _worktree(Path(os.path.realpath(cwd)))):
        return None
    own = root / ".git"
    if own.is_file():
        own = root / _text(own).removeprefix("gitdir:").strip()
    found = re.match(r"ref: refs/heads/(.+)", _text(own / "HEAD"))
    return _fit(found[1]) if found else None


def _worktree(folder: Path) -> Path | None:
    while not os.path.exists(f"{folder}/.git"):  # noqa: PTH110
        if not folder.name:
            return None
        folder = folder.parent
    return folder


def _repository(root: Path, hops: int = MAX_LOCAL_CLONES) -> str:
    store = _store(root)
    remote = _remote(_text(store / "config")) if hops else None
    if remote is None:
        folder = store.parent if store.name == ".git" else store
        place = os.fsencode(f"{socket.gethostname()}:{folder}")
        return f"{folder.name.removesuffix('.git')}-{zlib.crc32(place):08x}"
    if remote.startswith("file://") or not re.match(r"[^/]+:", remote):
        return _repository(Path(os.path.realpath(store.parent / remote.removeprefix("file://"))), hops - 1)
    # The host is left out: SSH aliases, `insteadOf` and providers' SSH hosts give one server many names.
    path = re.sub(r"^(?:[\w+.-]+://(?:.*@)?[^/]*|(?:.*@)?[^/:]+:)|[?#].*", "", remote)
    path = re.sub(r"^(?:v3|scm)/|(?<=/)_git/", "", path.strip("/").removesuffix(".git"))
    return path.lower() or "unnamed"


def _store(root: Path) -> Path:
    """The git folder that all of a repository's worktrees share."""
    store = root / ".git"
    if store.is_file():
        store = root / _text(store).removeprefix("gitdir:").strip()
    elif not store.exists():
        return root
    return Path(os.path.realpath(store / _text(store / "commondir").strip()))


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


def _fit(name: str) -> str:
    """A name that the server takes as it is. A checksum keeps apart the names that this changes."""
    plain = name.isprintable() and "\\" not in name and name == name.strip()
    if plain and len(name) <= MAX_NAME_CHARS and name.count("/") < MAX_DEPTH:
        return name
    start = "/".join(name[: MAX_NAME_CHARS - 9].split("/")[:MAX_DEPTH])
    kept = "".join(character if character.isprintable() and character != "\\" else "_" for character in start)
    return f"{kept}~{zlib.crc32(name.encode(errors='backslashreplace')):08x}"
