"""Resource names, and whether two of them can mean the same path."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeVar

from towline.core.errors import Invalid

MAX_RESOURCE_BYTES = 1_024
MAX_DEPTH = 64
MAX_WILDCARDS = 16
MAX_GLOB_ANCHOR_CHARS = 128
MAX_STEPS = 2_000_000

LAST_CHARACTER = "\U0010ffff"
"""Sorts after every character that a resource may hold."""

_FORBIDDEN = re.compile(f"[\x00-\x1f\x7f-\x9f{LAST_CHARACTER}]")
_START = re.compile(r"([A-Za-z][\w+.-]*:)?/?")
_WILDCARD = re.compile(r"\*+|\?")

T = TypeVar("T")
Segment = tuple[Sequence[str | None], ...]
"""Runs of characters, with any number of characters between one run and the next. None is any character."""


def normalise(text: str, files: bool = False) -> str:
    """The one spelling of a resource. With `files`, `*` and `?` are ordinary characters."""
    text = unicodedata.normalize("NFC", text.strip()).replace("\\", "/")
    if _FORBIDDEN.search(text):
        raise Invalid("A resource may not hold control characters.")
    glob = not files and _WILDCARD.search(text) is not None
    start = _START.match(text)
    assert start
    segments: list[str] = []
    for segment in text[start.end() :].split("/"):
        if segment == "..":
            if not segments or (glob and segments[-1] == "**"):
                raise Invalid(f"In {text[:100]!r}, `..` has no one directory to step out of.")
            segments.pop()
        elif segment not in ("", "."):
            segments += _spell_out(segment) if glob else [segment]
    if not segments and not start[1]:
        raise Invalid(f"{text[:100]!r} names nothing. Use a name such as `deploy`, or a path.")
    if segments and segments[0] == "**" and start[0].endswith(":"):
        segments.insert(0, "*")
    resource = start[0] + "/".join(segments) if segments else start[1]
    if glob and text.endswith("/") and _WILDCARD.search(resource) and segments[-1] != "**":
        resource += "/**"
    _check_size(resource, glob)
    return resource


def _spell_out(segment: str) -> list[str]:
    """Give `**` a segment of its own: `**.py` is `**/*.py`."""
    inner = segment.strip("*")
    if "**" not in segment:
        return [segment]
    if not inner:
        return ["**"]
    if "**" in inner:
        raise Invalid(f"`**` inside {segment[:100]!r} is ambiguous. Write `*`, or put `**` between slashes.")
    before, after = ["**"] * segment.startswith("**"), ["**"] * segment.endswith("**")
    return [*before, re.sub(r"\*+", "*", segment), *after]


def _check_size(resource: str, glob: bool) -> None:
    if len(resource.encode()) > MAX_RESOURCE_BYTES:
        raise Invalid(f"A resource is too long: the limit is {MAX_RESOURCE_BYTES} bytes.")
    if resource.count("/") >= MAX_DEPTH:
        raise Invalid(f"A resource is too deep: the limit is {MAX_DEPTH} path segments.")
    if glob and len(_WILDCARD.findall(resource)) > MAX_WILDCARDS:
        raise Invalid(f"A glob is too intricate: the limit is {MAX_WILDCARDS} wildcards.")


def anchor_of(resource: str, files: bool) -> str:
    """What every covered path starts with, once a slash is added to it.

    So of two resources that overlap, one's anchor starts with the other's, which an index can find.
    """
    wildcard = None if files else _WILDCARD.search(resource)
    return resource[: min(wildcard.start(), MAX_GLOB_ANCHOR_CHARS)] if wildcard else resource + "/"


def ancestors(anchor: str) -> list[str]:
    """The shorter anchors that end where a segment does: `""` and `a/` for `a/b/`."""
    found, end = [""], 0
    while end := anchor.find("/", end, -1) + 1:
        found.append(anchor[:end])
    return found


class Comparer:
    """Compares resources for one decision, within a bound on the work."""

    def __init__(self) -> None:
        self._steps = 0

    def overlap(self, a: str, a_files: bool, b: str, b_files: bool) -> bool:
        """Whether some path is covered by both."""
        return a == b or self._meet(_parse(a, a_files), _parse(b, b_files), self._segments)

    def _segments(self, a: Segment, b: Segment) -> bool:
        return a == b or self._meet(a, b, _characters)

    def _meet(
        self, a: Sequence[Sequence[T]], b: Sequence[Sequence[T]], agree: Callable[[T, T], bool]
    ) -> bool:
        """Whether one sequence fits both patterns. Each is runs of items with a free gap between runs."""

        def align(x: Sequence[T], y: Sequence[T]) -> bool:
            self._steps += min(len(x), len(y))
            if self._steps > MAX_STEPS:
                raise Invalid(
                    f"Comparing this with the leases near it takes over the limit of {MAX_STEPS:,} steps. "
                    "Name a deeper directory, or use a simpler glob."
                )
            return all(map(agree, x, y))

        if len(a) < len(b):
            a, b = b, a
        first, last, whole = a[0], a[-1], b[0]
        if len(a) == 1:
            return len(first) == len(whole) and align(first, whole)
        if len(b) == 1 and sum(map(len, a)) > len(whole):
            return False
        if not (align(last[::-1], b[-1][::-1]) and align(first, whole)):
            return False
        if len(b) > 1:
            # Each side's gaps can swallow the other's middle.
            return True
        at, end = len(first), len(whole) - len(last)
        for run in a[1:-1]:
            while at + len(run) <= end and not align(run, whole[at : at + len(run)]):
                at += 1
            at += len(run)
        return at <= end


def _characters(a: str | None, b: str | None) -> bool:
    return a == b or a is None or b is None


@lru_cache(maxsize=1_024)
def _parse(resource: str, files: bool) -> list[list[Segment]]:
    """Runs of segments, with any number of segments between one run and the next."""
    names = resource.split("/")
    if files or not _WILDCARD.search(resource):
        path: list[Segment] = [(name,) for name in names]
        return [path] if files else [path, []]
    runs: list[list[Segment]] = [[]]
    for name in names:
        if name == "**":
            runs.append([])
        else:
            runs[-1].append(
                tuple(
                    [None if c == "?" else c for c in run] if "?" in run else run for run in name.split("*")
                )
            )
    return runs
