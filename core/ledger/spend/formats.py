"""Providers' usage objects as counts in genai-prices' units, where input includes what was cached.

Which field feeds which unit is the library's data. It is only rearranged here, to be walked in one pass.
"""

import math
import re
from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_camel

from towline.core.base.errors import Invalid
from towline.core.ledger.spend import synonyms
from towline.core.ledger.spend.catalog import bundled

Counts = dict[str, int]

MAX_COUNT = 10**10
MAX_DEPTH = 3

_NAMES_A_COUNT = re.compile(r"token|requests|search", re.IGNORECASE)


class _Field:
    """A place in a usage object: the units that its number adds to, and the places inside it."""

    def __init__(self) -> None:
        self.units: list[str] = []
        self.restates: str | None = None
        """A unit that its number is the whole of, which another field may give as well."""
        self.inside: dict[str, _Field] = {}
        self.items: list[tuple[Any, _Field]] = []


class Tally:
    """What one usage object says."""

    __slots__ = ("counts", "restated", "unread")

    def __init__(self) -> None:
        self.counts: Counts = {}
        """The units that are not zero."""
        self.restated: Counts = {}
        self.unread: tuple[str, ...] = ()
        """The names of the counts that were not understood."""


def count(provider: str, usage: dict[str, Any]) -> Tally:
    """The format is told by its fields, since one provider may serve several."""
    if "prompt_token_count" in usage:
        usage = _camel_cased(usage, MAX_DEPTH)
    tally = Tally()
    for marker in _FORMATS:
        if usage.get(marker) is not None:
            _add_up(_fields(provider, marker), usage, tally)
            break
    if tally.restated:
        _reconcile(tally)
    # A response may have used nothing, if it says so.
    if tally.counts or any(usage.get(marker) == 0 for marker in _FORMATS):
        return tally
    raise Invalid(
        "usage has no token counts that Towline knows. Send the response's own usage object "
        "(usageMetadata for Gemini), or send usd."
    )


_FORMATS = {
    "prompt_tokens": ("openai", "chat"),
    "input_tokens_details": ("openai", "responses"),
    "cache_read_input_tokens": ("anthropic", "default"),
    "cache_creation_input_tokens": ("anthropic", "default"),
    "input_token_details": ("openai", "realtime"),
    "input_tokens": ("anthropic", "default"),
    "output_tokens": ("anthropic", "default"),
    "completion_tokens": ("openai", "chat"),
    "promptTokenCount": ("google", "default"),
    "candidatesTokenCount": ("google", "default"),
    "inputTokens": ("aws", "default"),
    "outputTokens": ("aws", "default"),
}
"""A telling field, and whose format it belongs to. The first that is there decides."""


@lru_cache(maxsize=256)
def _fields(provider: str, marker: str) -> _Field:
    origin, flavour = _FORMATS[marker]
    # Others that speak OpenAI's chat format add fields of their own to it.
    sellers = [bundled().provider(provider) if flavour == "chat" else None, bundled().provider(origin)]
    extractors = [
        e for seller in sellers if seller for e in seller.extractors or () if e.api_flavor == flavour
    ]
    root = _Field()
    for mapping in extractors[0].mappings:
        _place(root, [mapping.path] if isinstance(mapping.path, str) else mapping.path).units.append(
            mapping.dest
        )
    for unit, paths in synonyms.OF_UNIT.items():
        for path in paths:
            _place(root, path.split(".")).restates = unit
    for path in synonyms.NO_BEARING:
        _place(root, path.split("."))
    return root


def _place(root: _Field, path: Any) -> _Field:
    field = root
    for step in path:
        if isinstance(step, str):
            field = field.inside.setdefault(step, _Field())
        else:
            field.items.append((step, _Field()))
            field = field.items[-1][1]
    if all(isinstance(step, str) for step in path):
        root.inside[".".join(path)] = field
    return field


def _add_up(parent: _Field, usage: object, tally: Tally, strict: bool = True) -> None:
    """With `strict`, a count that has no place is noted."""
    if not isinstance(usage, dict):
        raise Invalid("usage has something else where an object of counts belongs.")
    counts = tally.counts
    for name, value in usage.items():
        if value is None:
            continue
        if name not in parent.inside:
            if strict and _holds_a_count(value, MAX_DEPTH) and _may_cost(name):
                tally.unread += (name,)
            continue
        field = parent.inside[name]
        if field.units or field.restates:
            if type(value) is float and math.isfinite(value) and value >= 0:
                value = math.ceil(value)
            if type(value) is not int or not 0 <= value <= MAX_COUNT:
                raise Invalid(f"usage: {name} must be a number from 0 to {MAX_COUNT:,}.")
            if value and field.units:
                for unit in field.units:
                    counts[unit] = counts.get(unit, 0) + value
            elif value and field.restates:
                tally.restated[field.restates] = max(value, tally.restated.get(field.restates, 0))
        elif field.inside:
            _add_up(field, value, tally)
        else:
            for step, inner in field.items:
                _add_up(inner, _item(step, value), tally, strict=False)


def _holds_a_count(value: object, depth: int) -> bool:
    if type(value) is dict:
        return depth > 0 and any(_holds_a_count(inner, depth - 1) for inner in value.values())
    return type(value) in (int, float) and value != 0


def _may_cost(name: str) -> bool:
    return bool(_NAMES_A_COUNT.search(name) or "cache" in name.lower()) and "cost" not in name.lower()


def _reconcile(tally: Tally) -> None:
    """Take in the counts that were given under other names, and check them all against their total."""
    counts, total = tally.counts, tally.restated.pop(synonyms.TOTAL, 0)
    for unit, number in tally.restated.items():
        counts[unit] = max(number, counts.get(unit, 0))
    by_lifetime = counts.get("cache_write_5m_tokens", 0) + counts.get("cache_write_1h_tokens", 0)
    if by_lifetime > counts.get("cache_write_tokens", 0):
        counts["cache_write_tokens"] = by_lifetime
    cached = counts.get("cache_read_tokens", 0) + counts.get("cache_write_tokens", 0)
    prompt, output = counts.get("input_tokens", 0), counts.get("output_tokens", 0)
    missing = total - prompt - output if total else 0

    # Some libraries leave the cache out of the input, and some providers leave reasoning out of the output.
    if missing > 0 and missing in (cached, counts.get("cache_write_tokens")):
        counts["input_tokens"] = prompt + missing
    elif missing > 0:
        counts["output_tokens"] = output + missing
        if missing != counts.get("output_reasoning_tokens"):
            tally.unread += ("a total above its parts",)
    elif tally.restated and cached > prompt:
        counts["input_tokens"] = prompt + cached
    elif missing not in (0, -cached):
        tally.unread += ("a total below its parts",)


def _item(step: Any, items: object) -> object:
    """The object in a list that the step asks for, such as Gemini's count of one modality."""
    if type(items) is not list:
        return {}
    return step.extract([i for i in items if type(i) is dict and type(i.get(step.field)) is str]) or {}


def _camel_cased(value: Any, depth: int) -> Any:
    """Google's Python SDK renames the API's fields."""
    if depth and type(value) is dict:
        return {to_camel(key[:60]): _camel_cased(inner, depth - 1) for key, inner in value.items()}
    return [_camel_cased(item, depth - 1) for item in value] if depth and type(value) is list else value
