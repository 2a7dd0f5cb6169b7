"""Listing and searching. Nothing here imports a numerical library.

The allow-list is `modules/*.toml`. An entry is `name = [formula, description, signature]`. A signature reads
`a, b: kind max_items low..high = default -> result; paired`, and each part may be left out: parameters
then come from the formula, and their kinds from the module's `[parameters]` or from `_USUAL`.
`$name` stands for one of the module's `[terms]`, and `[phrases]` holds other names to search by.
"""

import ast
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, cast

from towline.core.query.functions.model import Function, Kind, Parameter

LIBRARY_NAMES = frozenset(
    {"np", "npf", "stats", "special", "optimize", "pandas", "math", "sm", "scipy", "dict"}
    | {"named", "fields", "varying", "design", "split", "elapsed", "payback", "root", "line", "total"}
)
"""What a formula may use besides its parameters."""

_MAX_ITEMS = {"numbers": 1_000_000, "labels": 1_000_000, "columns": 1_000_000, "matrix": 90_000}
_USUAL = dict.fromkeys(["values", "x", "y", "a", "b"], "numbers") | {
    "variables": "columns",
    "table": "matrix 10000 0..1000000000",
    "confidence": "number 0..1 = 0.95",
    "successes": "integer 0..1000000000",
    "trials": "integer 1..1000000000",
}
_PARAMETER = re.compile(r"([\w|-]+)(?: (\d+)(?![\d.]))?(?: (\S*?)\.\.(\S*))?(?: = (\S+))?")
_FILLERS = frozenset(
    re.findall(
        r"\w+", "a an and are by calculate compute do for how i in is much my of on s the to what will with"
    )
)
_RESULT_KEYS = re.compile(r"named\(.*'([\w ]+)'\)$")

# The suffix of the name, SciPy's method, its first parameter, and what it gives.
_SHARED_METHODS = [
    ("cdf", "cdf", "x: number", "probability of a value at or below x"),
    ("sf", "sf", "x: number", "tail probability of a value above x"),
    ("ppf", "ppf", "q: number 0..1", "quantile (inverse cdf), the value with probability q at or below it"),
    ("isf", "isf", "q: number 0..1", "critical value, with probability q above it"),
    ("interval", "interval", "confidence: number 0..1", "central range that holds a given probability"),
    ("moments", "stats", "", "mean, variance, skewness and excess kurtosis"),
]
_METHODS = {
    "continuous": [
        ("pdf", "pdf", "x: number", "density at x"),
        *_SHARED_METHODS,
        ("entropy", "entropy", "", "differential entropy in nats"),
    ],
    "discrete": [("pmf", "pmf", "x: number", "probability of exactly x"), *_SHARED_METHODS],
}


@cache
def _documents() -> dict[str, dict[str, Any]]:
    paths = sorted((Path(__file__).parent / "modules").glob("*.toml"))
    return {path.stem: tomllib.loads(path.read_text(encoding="utf-8")) for path in paths}


@cache
def _parameter(name: str, written: str) -> Parameter:
    match = _PARAMETER.fullmatch(written)
    assert match, written
    kind, items, low, high, default = match.groups()
    choices = tuple(kind.split("|")) if "|" in kind else ()
    return Parameter(
        name,
        "choice" if choices else cast(Kind, kind),
        required=default is None,
        default=default if choices or default is None else json.loads(default),
        minimum=float(low) if low else None,
        maximum=float(high) if high else None,
        max_items=int(items or _MAX_ITEMS.get(kind, 0)),
        choices=choices,
    )


def _free_names(formula: str) -> list[str]:
    nodes = [node for node in ast.walk(ast.parse(formula)) if isinstance(node, ast.Name)]
    names = dict.fromkeys(node.id for node in sorted(nodes, key=lambda node: node.col_offset))
    return [name for name in names if name not in LIBRARY_NAMES]


def _result(formula: str, usual: str) -> str:
    if keys := _RESULT_KEYS.match(formula):
        return "{" + ", ".join(keys[1].split()) + "}"
    if formula.startswith(("fields(", "dict(")):
        call = cast(ast.Call, ast.parse(formula, mode="eval").body)
        return "{" + ", ".join(str(keyword.arg) for keyword in call.keywords) + "}"
    return usual


def _function(module: str, name: str, formula: str, description: str, signature: str = "") -> Function:
    document = _documents()[module]
    while "$" in formula + signature:
        formula, signature = (Template(text).substitute(document["terms"]) for text in (formula, signature))
    signature, _, pairing = signature.partition("; ")
    listed, _, returns = signature.partition("->")
    kinds = document.get("parameters", {})
    parameters = []
    for entry in listed.strip().split(", ") if listed else _free_names(formula):
        key, _, written = entry.partition(": ")
        parameters.append(_parameter(key, written or kinds.get(key) or _USUAL.get(key, "number")))
    return Function(
        module,
        name,
        description,
        tuple(sorted(parameters, key=lambda parameter: not parameter.required)),
        returns.strip() or _result(formula, document.get("returns", "number")),
        pairing == "paired" if pairing else document.get("paired", True),
        formula,
        tuple(filter(None, document.get("phrases", {}).get(name, "").split(", "))),
    )


def _distribution_entries(document: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    for family, methods in _METHODS.items():
        placing = ["loc: number = 0", "scale: number 0.. = 1"] if family == "continuous" else []
        for name, (scipy_name, title, shapes) in document.get(family, {}).items():
            for suffix, method, lead, gives in methods:
                signature = ", ".join(filter(None, [lead, shapes, *placing]))
                formula = f"stats.{scipy_name}.{method}({re.sub(r':[^,]*', '', signature)}"
                formula = {
                    "interval": f"named({formula}), 'low high')",
                    "stats": f"named({formula}, moments='mvsk'), 'mean variance skewness kurtosis')",
                }.get(method, f"{formula})")
                yield f"{name}_{suffix}", [formula, f"{title} distribution: {gives}.", signature]


@cache
def functions() -> Mapping[str, Function]:
    """Every function by `module.name`, in order of that."""
    entries = [
        _function(module, name, *entry)
        for module, document in _documents().items()
        for name, entry in [*document.get("functions", {}).items(), *_distribution_entries(document)]
        if name not in document.get("left_out", ())
    ]
    return {entry.qualified: entry for entry in sorted(entries, key=lambda entry: entry.qualified)}


def modules() -> Mapping[str, str]:
    """Every module's description by name."""
    return {name: document["description"] for name, document in _documents().items()}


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
