"""Which files a source names: one, those of a folder, or those that fit a pattern."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath, PurePosixPath

from towline.core.query.sources.cache import Cache
from towline.core.query.sources.files import (
    File,
    LocalFile,
    Watcher,
    WholeLines,
    being_written,
    file_status,
)
from towline.core.query.sources.model import Remark, SourceError, shown

MAX_FILES = 10_000
PATTERN = re.compile(r"[*?\[]")
TABLE_LOGS = {"_delta_log": "", ".hoodie": "", "metadata": ".metadata.json"}
"""The folders in which Delta Lake, Hudi and Iceberg keep a table's log, and how its files' names end."""

# A folder such as `_source=web` is a partition.
_HIDDEN = re.compile(r"\.|_[^=]*$|~\$")
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e)(\.(txt|rst|html|pdf))?|thumbs\.db|desktop\.ini|.*\.md", re.IGNORECASE
)


def too_many_files() -> SourceError:
    return SourceError(f"It has more than the limit of {MAX_FILES:,} files.", code="too_large")


def has_deleted_rows() -> SourceError:
    return SourceError(
        "It is a Delta Lake, Iceberg or Hudi table, whose files also hold rows that were deleted. "
        "Query it through Trino."
    )


def table_roots(files: Iterable[PurePath]) -> set[PurePath]:
    """Where a table of these files would have its log: beside them, or above their partitions and `data`."""
    roots = set()
    for folder in {file.parent for file in files}:
        roots.add(folder)
        while "=" in folder.name or folder.name == "data":
            roots.add(folder := folder.parent)
    return roots


def data_files(names: Iterable[str]) -> list[str]:
    """Of the paths below a folder, those that hold its rows, in their order."""
    found = []
    for name in names:
        path = PurePosixPath(name)
        if not any(_HIDDEN.match(part) for part in path.parts) and not _NOT_DATA.fullmatch(path.name):
            found.append(name)
        if len(found) > MAX_FILES:
            raise too_many_files()
    if not found:
        raise SourceError("There is no file in its folder, or none that fits its pattern.")
    if twice := set(found) & {f"{name}.gz" for name in found}:
        fix = "is also there unpacked, so its rows would count twice. Remove one, or use a pattern."
        raise SourceError(
            Remark(f"{shown(min(twice))} {fix}", f"One of its files {fix}"), code="source_ambiguous"
        )
    return sorted(found)


class Place(ABC):
    address: str
    """Tells it from any other place. It holds no credential."""

    @abstractmethod
    def look(self) -> dict[str, int]:
        """The name and size of each file that is there now. This reads none of them."""

    @abstractmethod
    def files(self, *, growing: bool) -> list[File]:
        """The files of the last `look()`. With `growing`, only their whole lines count."""

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise if the last `files()` may have caught a writer half way."""

    def unchanged_since(self, micros: int) -> bool:
        return False


class LocalPlace(Place):
    def __init__(self, path: Path, cache: Cache) -> None:
        self.address = str(path)
        self._path, self._cache = path, cache
        self._found: dict[Path, str] = {}
        self._watchers: dict[Path, Watcher] = {}
        self._last: dict[Path, LocalFile] = {}

    def look(self) -> dict[str, int]:
        self._found = self._paths()
        return {name: file_status(path).st_size for path, name in self._found.items()}

    def files(self, *, growing: bool) -> list[File]:
        paths = self._found
        if growing:
            return [WholeLines(name, path.read_bytes()) for path, name in paths.items()]
        self._watchers = {
            path: self._watchers.get(path) or Watcher(name, path, self._cache) for path, name in paths.items()
        }
        self._last = {path: watcher.current() for path, watcher in self._watchers.items()}
        return list(self._last.values())

    def check_unchanged(self) -> None:
        if self._last and (
            self._paths().keys() != self._last.keys()
            or any(file.has_changed() for file in self._last.values())
        ):
            raise being_written()

    def unchanged_since(self, micros: int) -> bool:
        return self._path.is_file() and self._path.stat().st_ctime_ns < micros * 1000

    def _paths(self) -> dict[Path, str]:
        """Each file with its name. A path that exists is never taken for a pattern."""
        if self._path.is_dir():
            root, matches = self._path, iter([self._path])
        elif self._path.exists() or not PATTERN.search(str(self._path)):
            return {self._path: self._path.name}
        else:
            root = next(folder for folder in self._path.parents if folder.is_dir())
            matches = _matches(root, self._path)
        below = {str(path.relative_to(root)): path for match in matches for path in _walk(match, root)}
        paths = {below[name]: name for name in data_files(below)}
        if any(_has_a_table_log(Path(folder)) for folder in {root, *table_roots(paths)}):
            raise has_deleted_rows()
        inside = root.resolve()
        for path, name in paths.items():
            if not path.resolve().is_relative_to(inside):
                fix = "is a link that leads out of the folder. Name the place where the file really is."
                raise SourceError(Remark(f"{shown(name)} {fix}", f"One of its files {fix}"))
        return paths


def _has_a_table_log(folder: Path) -> bool:
    return any(any((folder / log).glob(f"*{ending}")) for log, ending in TABLE_LOGS.items())


def _matches(root: Path, pattern: Path) -> Iterator[Path]:
    try:
        yield from root.glob(str(pattern.relative_to(root)))
    except ValueError:
        raise SourceError("In its pattern, `**` must stand alone between slashes.") from None


def _walk(path: Path, root: Path) -> Iterator[Path]:
    """The files in or below a path. A hidden folder is listed but not entered."""
    if path != root and (path.is_symlink() or _HIDDEN.match(path.name) or not path.is_dir()):
        yield path
        return
    for inner in path.iterdir():
        yield from _walk(inner, root)
