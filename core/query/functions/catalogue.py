"""Listing and searching. Nothing here imports a numerical library."""

from collections.abc import Iterable, Mapping
from functools import cache

from towline.core.query.functions.model import Function, Parameter


@cache
def functions() -> Mapping[str, Function]:
    """Every function by `module.name`, in order of that."""
    values = Parameter("values", "numbers", max_items=1_000_000)
    entries = [
        Function(
            "finance", "irr", "Internal rate of return.", (values,), "number", False, "numpy_financial.irr"
        ),
        Function("stats", "median", "The middle value.", (values,), "number", False, "numpy.median"),
    ]
    return {entry.qualified: entry for entry in entries}


def modules() -> Mapping[str, str]:
    """Every module's description by name."""
    return {"finance": "Time value of money.", "stats": "Descriptive statistics."}


def search(text: str, among: Iterable[Function] | None = None) -> list[Function]:
    """The functions that match some words, best first."""
    among = functions().values() if among is None else among
    return [f for f in among if text.lower() in f"{f.qualified} {f.description}".lower()]
