"""Resource names, and whether two of them can mean the same path."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from posixpath import basename
from typing import TypeVar

from towline.core.base.errors import Invalid

MAX_RESOURCE_BYTES = 1_024
MAX_DEPTH = 64
MAX_WILDCARDS = 16
MAX_STEPS = 2_000_000
STEPS_PER_RUN = 15
"""Beginning to compare two runs takes as long as this many of their items do."""

LAST_CHARACTER = "\U0010ffff"
"""Sorts after every character that a resource may hold."""

_FORBIDDEN = re.compile(f"[\x00-\x1f\x7f-\x9f{LAST_CHARACTER}]")
_START = re.compile(r"([A-Za-z][\w+.-]*:)?/?")
_WILDCARD = re.compile(r"\*+|\?")
# Endings that directories often have, such as `.d`, `.com` and `.app`, must stay out of this list.
_FILE_ENDING = re.compile(
    r"(bash|bat|c|cc|cfg|cjs|clj|conf|cpp|cs|csproj|css|csv|cxx|dart|docx|erl|ex|exs|gif|go|gradle"
    r"|graphql|gz|h|hpp|hs|htm|html|ico|ini|ipynb|jar|java|jl|jpeg|jpg|js|json|jsonl|jsx|kt|kts|less|lock|log"
    r"|lua|md|mdx|mjs|mod|pdf|php|png|properties|proto|ps1|py|pyi|rb|rs|rst|sass|scala|scss|sh|sql|sum|svelte"
    r"|svg|swift|tex|tf|toml|ts|tsv|tsx|txt|vue|webp|xlsx|xml|yaml|yml|zig|zip)"
)

T = TypeVar("T")
Segment = tuple[Sequence[str | None], ...]
"""Runs of characters, with any number of characters between one run and the next. None is any character."""


def normalise(text: str, files: bool = False) -> str:
    """The one spelling of a resource. With `files`, `*` and `?` are ordinary characters."""
    text = unicodedata.normalize("NFC", text.strip()).replace("\\", "/")
    if _FORBIDDEN.search(text):
        raise Invalid("A resource may not hold control characters.")
    glob = is_glob(text, files)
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
    said_directory = not files and text.endswith("/") and not resource.endswith("**")
    if said_directory and (is_glob(resource, files) or looks_like_file(resource)):
        resource += "/**"
    _check_size(resource, glob)
    return resource


def fold(resource: str) -> str:
    """What names are compared by, so that case never matters. A character stays one, as `?` needs."""
    if resource.isascii():
        return resource.lower()
    return "".join(each.casefold() if len(each.casefold()) == 1 else each.lower()[0] for each in resource)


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


def is_glob(resource: str, files: bool) -> bool:
    return not files and ("*" in resource or "?" in resource)


def literal_start(glob: str) -> str:
    return _WILDCARD.split(glob, maxsplit=1)[0]


def literal_pieces(glob: str) -> list[str]:
    """What every path that it covers must contain, beyond its start. The longest come first."""
    pieces = {piece.strip("/") for piece in _WILDCARD.split(glob)[1:]}
    return sorted(pieces, key=len, reverse=True)


def looks_like_file(path: str) -> bool:
    name, _, ending = path.rpartition(".")
    return name[-1:] not in ("", "/") and _FILE_ENDING.fullmatch(ending.lower()) is not None


def is_file(resource: str, files: bool) -> bool:
    """Whether it is one path, under which wildcards are not to look."""
    return files or (not is_glob(resource, files) and looks_like_file(resource))


class TooManySteps(Invalid):
    pass


class Comparer:
    """Compares resources for one decision, within a bound on the work."""

    def __init__(self, allowances: int = 1) -> None:
        self._steps, self._most = 0, allowances * MAX_STEPS

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._most:
            raise TooManySteps(
                f"Comparing this with the leases near it takes over the limit of {self._most:,} steps. "
                "Name a deeper directory or fewer resources, or use a simpler glob."
            )

    def overlap(self, a: str, a_files: bool, b: str, b_files: bool) -> bool:
        """Whether some path is covered by both."""
        a, b = fold(a), fold(b)
        return a == b or self._meet(_beside(a, a_files, b), _beside(b, b_files, a), self._segments)

    def _segments(self, a: Segment, b: Segment) -> bool:
        return a == b or self._meet(a, b, _characters)

    def _meet(
        self, a: Sequence[Sequence[T]], b: Sequence[Sequence[T]], agree: Callable[[T, T], bool]
    ) -> bool:
        """Whether one sequence fits both patterns. Each is runs of items with a free gap between runs."""

        def align(x: Sequence[T], y: Sequence[T]) -> bool:
            self.spend(STEPS_PER_RUN + min(len(x), len(y)))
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


def _beside(resource: str, files: bool, other: str) -> list[list[Segment]]:
    """`chart.js` is taken for a file, unless the other resource shows that it is a directory."""
    return _parse(resource, files or (is_file(resource, files) and f"{basename(resource)}/" not in other))


@lru_cache(maxsize=1_024)
def _parse(resource: str, files: bool) -> list[list[Segment]]:
    """Runs of segments, with any number of segments between one run and the next."""
    names = resource.split("/")
    if not is_glob(resource, files):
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
