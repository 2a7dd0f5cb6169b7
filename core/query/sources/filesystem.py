"""The only way by which DuckDB reaches a file outside its private folder: a file that was handed to it.

It knows each by a number, and never sees a path or a key. Every read is checked against the file's version.
"""

import os
import re
import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fsspec import AbstractFileSystem

from towline.core.query.sources.files import File, unreadable
from towline.core.query.sources.model import Remark, SourceError


class _Handle:
    """DuckDB's threads share a handle, and each seeks before it reads. So each has a position of its own."""

    def __init__(self, file: File, failed: Callable[[SourceError], Exception]) -> None:
        self._file, self._failed = file, failed
        self._thread = threading.local()

    def tell(self) -> int:
        return getattr(self._thread, "position", 0)

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        self._thread.position = position + (0, self.tell(), self._file.size)[whence]
        return self.tell()

    def read(self, length: int) -> bytes:
        try:
            content = self._file.read(self.tell(), max(0, min(length, self._file.size - self.tell())))
        except OSError as error:
            raise self._failed(unreadable(error)) from None
        except SourceError as error:
            raise self._failed(error) from None
        self.seek(len(content), os.SEEK_CUR)
        return content

    def close(self) -> None:
        pass


class HandedFiles(AbstractFileSystem):  # type: ignore[misc]
    protocol = "towline"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[str, dict[str, File]] = {}
        self._failures: dict[str, tuple[Remark, str]] = {}

    def add(self, owner: str, files: Sequence[File]) -> list[str]:
        """The URL of each file."""
        self._files[owner] = {str(number): file for number, file in enumerate(files)}
        return [f"towline://files/{owner}/{number}" for number in self._files[owner]]

    def remove(self, owner: str) -> None:
        self._files.pop(owner, None)
        self._failures.pop(owner, None)

    def are_read_by(self, sql: str) -> bool:
        return any(f" {owner}." in sql for owner in list(self._files))

    def failure_behind(self, error: Exception) -> SourceError | None:
        """DuckDB passes on only the text of an exception, so that text says where to find it."""
        found = re.search(r"OSError: a file of (\w+) failed", str(error))
        if not found or found[1] not in self._failures:
            return None
        remark, code = self._failures[found[1]]
        return SourceError(remark, code=code)

    def _failed(self, owner: str, error: SourceError) -> Exception:
        self._failures[owner] = error.remark, error.code
        return OSError(f"a file of {owner} failed")

    def _find(self, url: str) -> File:
        try:
            owner, number = url.split("/")[-2:]
            return self._files[owner][number]
        except KeyError:
            raise FileNotFoundError(url) from None

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "size": self._find(path).size, "type": "file"}

    def modified(self, path: str) -> datetime:
        """A URL stands for one version, which never changes."""
        return datetime(2000, 1, 1, tzinfo=UTC)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> _Handle:
        return _Handle(self._find(path), partial(self._failed, path.split("/")[-2]))
