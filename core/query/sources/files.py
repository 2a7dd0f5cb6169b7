"""One version of a file, and how to notice that a file on this machine has changed or is being written."""

import fcntl
import hashlib
import os
import signal
import stat
import sys
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable
from pathlib import Path
from typing import BinaryIO

from towline.core.query.sources.cache import LARGE_BYTES, Cache
from towline.core.query.sources.model import SourceError

MAX_FILE_BYTES = 2 * 1024**3
# The coarsest file systems keep times to two seconds, so a rewrite sooner than this may not move them.
SETTLE_NANOS = 3 * 10**9
QUIET_SECONDS = 2.0
"""How long a file must go unwritten before it is read."""
NEW_FILE_QUIET_SECONDS = 0.25
"""The same for a file that was not changed in place, and that no program has open for writing."""
OPEN_QUIET_SECONDS = 60.0
"""The same while a program has it open for writing."""
MAX_WAIT_SECONDS = 4.0


def file_status(path: Path) -> os.stat_result:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise SourceError("Its `path` is not a file.")
    return status


def stamp(status: os.stat_result) -> Hashable:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_settled(status: os.stat_result) -> bool:
    """Whether any later change is sure to give the file another stamp."""
    return abs(time.time_ns() - status.st_ctime_ns) > SETTLE_NANOS


def check_size(size_bytes: int, limit_bytes: int, subject: str = "The file is") -> None:
    if size_bytes > limit_bytes:
        message = f"{subject} larger than the limit of {limit_bytes // 1024**2:,} MB."
        raise SourceError(message, code="too_large")


def unreadable(error: OSError) -> SourceError:
    """The system's own message holds the path."""
    return SourceError(f"The file cannot be read: {error.strerror or 'unknown error'}.")


def being_written() -> SourceError:
    return SourceError(
        "The file is being written. Ask again when that is done or, for a log, set `growing` to true.",
        code="source_changing",
    )


def _has_a_writer(path: Path) -> bool | None:
    """Linux refuses a read lease on a file that is open for writing. None where that cannot be asked."""
    if sys.platform != "linux":
        return None
    with path.open("rb") as file:
        try:
            # A writer that arrives before the file is closed raises a signal. This one is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        except OSError:
            return None
    return False


class File(ABC):
    """One version of a file."""

    stamp: Hashable = None
    """What else must stay the same for `read` to work, such as a local file's times."""

    def __init__(self, name: str, size: int, version: str) -> None:
        self.name = name
        """Its path below the folder that the source names."""
        self.size = size
        self.version = version
        """The digest of its bytes, or a store's own name for them."""

    @abstractmethod
    def read(self, start: int, length: int) -> bytes:
        """Raises a `SourceError` rather than give the bytes of another version."""


class WholeLines(File):
    """A growing file, up to its last line break."""

    def __init__(self, name: str, content: bytes) -> None:
        self._content = content[: content.rfind(b"\n") + 1]
        super().__init__(name, len(self._content), hashlib.sha256(self._content).hexdigest())

    def read(self, start: int, length: int) -> bytes:
        return self._content[start : start + length]


class LocalFile(File):
    def __init__(self, name: str, path: Path, status: os.stat_result, digest: str) -> None:
        super().__init__(name, status.st_size, digest)
        self._path = path
        self.status, self.stamp = status, stamp(status)

    def has_changed(self) -> bool:
        return stamp(file_status(self._path)) != self.stamp

    def read(self, start: int, length: int) -> bytes:
        try:
            with self._path.open("rb") as file:
                file.seek(start)
                content = file.read(length)
                status = os.fstat(file.fileno())
        except FileNotFoundError:
            raise being_written() from None
        if stamp(status) != self.stamp:
            raise being_written()
        return content


class OpenFile(File):
    """A file of Towline's own, which can still be read after it has been deleted."""

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        super().__init__("", os.fstat(self._descriptor).st_size, "")
        weakref.finalize(self, file.close)

    def read(self, start: int, length: int) -> bytes:
        return os.pread(self._descriptor, length, start)


class Watcher:
    """Follows one path through its versions."""

    def __init__(self, name: str, path: Path, cache: Cache) -> None:
        self._name, self._path, self._cache = name, path, cache
        self._file: LocalFile | None = None
        self._settled: Hashable = None

    @property
    def _seen(self) -> os.stat_result | None:
        return self._file.status if self._file else None

    def current(self) -> LocalFile:
        status = self._wait_until_quiet()
        if self._file and stamp(status) == self._settled:
            return self._file
        settled = is_settled(status)
        # A large file takes long to hash, so its digest is kept for the next process.
        worth_keeping = settled and status.st_size >= LARGE_BYTES
        kept = self._cache.digest_of(self._path, stamp(status)) if worth_keeping else None
        digest = kept or self._digest()
        if stamp(file_status(self._path)) != stamp(status):
            raise being_written()
        if worth_keeping and not kept:
            self._cache.keep_digest(self._path, stamp(status), digest)
        self._file = LocalFile(self._name, self._path, status, digest)
        self._settled = stamp(status) if settled else None
        return self._file

    def _digest(self) -> str:
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _wait_until_quiet(self) -> os.stat_result:
        """Half of a file is often a good table, so only time tells it from the whole."""
        started = time.monotonic()
        first = status = file_status(self._path)
        while not (self._seen and stamp(status) == stamp(self._seen)):
            waited = time.monotonic() - started
            untouched = stamp(status) == stamp(first)
            # A file's time may be ahead of this machine's clock.
            age = max(time.time() - status.st_mtime, waited if untouched else 0)
            writer = _has_a_writer(self._path) if age < OPEN_QUIET_SECONDS else False
            in_place = not untouched or (self._seen and self._seen.st_ino == status.st_ino)
            is_new = writer is False and not in_place
            if not writer and age >= (NEW_FILE_QUIET_SECONDS if is_new else QUIET_SECONDS):
                break
            if waited > MAX_WAIT_SECONDS:
                raise being_written()
            time.sleep(0.05)
            status = file_status(self._path)
        return status
