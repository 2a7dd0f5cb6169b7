"""Listing and searching the functions. Nothing here imports a numerical library."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

from towline.core.query.functions.declaring import Module
from towline.core.query.functions.model import Function

MODULES = (
    "accounting",
    "bootstrap",
    "clusters",
    "dates",
    "distributions",
    "finance",
    "math",
    "regression",
    "risk",
    "series",
    "stats",
    "survival",
    "tests",
)
"""Each is the `module` of its file in the folder `modules`."""

_FILLERS = frozenset(
    re.findall(
        r"\w+", "a an and are by calculate compute do for how i in is much my of on s the to what will with"
    )
)


def _modules() -> list[Module]:
    """Imported on first use, since most queries call no function."""
    return [import_module(f"{__package__}.modules.{name}").module for name in MODULES]


@cache
def functions() -> Mapping[str, Function]:
    """Every function by `module.name`, in order of that."""
    by_name = {function.qualified: function for module in _modules() for function in module.functions}
    return dict(sorted(by_name.items()))


def modules() -> Mapping[str, str]:
    """Every module's description by name."""
    return {module.name: module.description for module in _modules()}


def source_hash() -> str:
    """Changes whenever the code or the signature of a function does."""
    names = ["declaring", "helpers", *(f"modules/{name}" for name in MODULES)]
    paths = [Path(__file__).parent / f"{name}.py" for name in names]
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in paths).encode()).hexdigest()


@cache
def _stems(text: str) -> frozenset[str]:
    words = set(re.findall(r"[^\W_]+", text.lower().replace("a/b", "ab"))) - _FILLERS
    return frozenset(word.removesuffix("s")[:6] for word in words)


def search(text: str, among: Iterable[Function] | None = None) -> list[Function]:
    """The functions that match the most of some words, best first."""
    wanted = _stems.__wrapped__(text)
    ranked = []
    for function in functions().values() if among is None else among:
        names = [_stems(name) for name in (function.name, *function.phrases)]
        called = frozenset[str]().union(*names)
        if found := wanted & (called | _stems(function.description) | _stems(function.module)):
            # A whole name among the words says more than stray words of a description.
            whole = max(len(name) if name <= wanted else 0 for name in names)
            rare = function.module == "distributions"
            rank = (-len(found) - whole, -len(found & called), rare, len(function.name))
            ranked.append((rank, function))
    return [function for _, function in sorted(ranked, key=lambda entry: entry[0])]
