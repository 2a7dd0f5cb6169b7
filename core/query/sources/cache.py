"""A folder that keeps large tables, and the digests of large files, from one process to the next.

It only saves time. Anything in it may be deleted at any moment, and a failure to write to it is passed over.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import duckdb

LARGE_BYTES = 16 * 1024**2
MAX_UNUSED_SECONDS = 30 * 86_400


class Key(NamedTuple):
    source: str
    """Where a table comes from, and its settings. Only the last version of each source is kept."""
    version: str


def _hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


@cache
def _rules() -> str:
    """Stands for the code that reads a source, so that no table outlives the rules that it was read by."""
    code = hashlib.sha256(duckdb.__version__.encode())
    for module in sorted(Path(__file__).parent.glob("*.py")):
        code.update(module.read_bytes())
    return code.hexdigest()


class Cache:
    def __init__(self, folder: Path | None = None, limit_mb: int = 0) -> None:
        """With a limit of 0, nothing is kept."""
        self._folder = (folder or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "towline")) / "tables"
        self._limit_bytes = limit_mb * 1024**2
        try:
            self._folder = self._folder.expanduser()
        except RuntimeError:
            self._limit_bytes = 0  # A container's user may have no home folder.

    def digest_of(self, path: Path, stamp: Hashable) -> str | None:
        if (file := self._open(Key(f"digest of {path}", repr(stamp)))) is None:
            return None
        with file:
            return file.read().decode(errors="replace")

    def keep_digest(self, path: Path, stamp: Hashable, digest: str) -> None:
        self._keep(Key(f"digest of {path}", repr(stamp)), lambda file: file.write(digest.encode()))

    def table(self, key: Key) -> BinaryIO | None:
        return self._open(key)

    def keep_table(self, key: Key, database: Path) -> None:
        if database.stat().st_size <= self._limit_bytes:
            with database.open("rb") as made:
                self._keep(key, lambda file: shutil.copyfileobj(made, file))

    def _path(self, key: Key) -> Path:
        return self._folder / f"{_hashed(key.source)}-{_hashed(key.version + _rules())}.kept"

    def _open(self, key: Key) -> BinaryIO | None:
        if self._limit_bytes:
            with suppress(OSError):
                os.utime(self._path(key))
                return self._path(key).open("rb")
        return None

    def _keep(self, key: Key, write: Callable[[BinaryIO], object]) -> None:
        if not self._limit_bytes:
            return
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, unfinished = tempfile.mkstemp(".kept", dir=self._folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    write(file)
                    file.flush()
                    os.fsync(descriptor)
                for older in self._folder.glob(f"{_hashed(key.source)}-*.kept"):
                    older.unlink(missing_ok=True)
                Path(unfinished).replace(self._path(key))
            finally:
                Path(unfinished).unlink(missing_ok=True)
            self._make_room()

    def _make_room(self) -> None:
        """Delete what was used longest ago."""
        entries = {path: path.stat() for path in self._folder.glob("*.kept")}
        size_bytes = 0
        for path, status in sorted(entries.items(), key=lambda entry: -entry[1].st_mtime):
            size_bytes += status.st_size
            if size_bytes > self._limit_bytes or time.time() - status.st_mtime > MAX_UNUSED_SECONDS:
                path.unlink(missing_ok=True)
