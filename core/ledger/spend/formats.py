"""Providers' usage objects as counts in genai-prices' units, where input includes what was cached.

Which field feeds which unit is the library's data. It is only rearranged here, to be walked in one pass.
"""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_camel

from towline.core.errors import Invalid

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import Provider

Counts = dict[str, int]

MAX_COUNT = 10**10
MAX_DEPTH = 3

_NUMBERS = (int, float)


class _Field:
    """A place in a usage object: the units that its number adds to, and the places inside it."""

    def __init__(self) -> None:
        self.units: list[str] = []
        self.inside: dict[str, _Field] = {}
        self.items: list[tuple[Any, _Field]] = []


def price_list() -> "DataSnapshot":
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def find_provider(name: str) -> "Provider | None":
    from genai_prices.data_snapshot import find_provider_by_id

    providers = price_list().providers
    # OpenTelemetry writes x_ai and mistral_ai.
    spellings = name, name.replace("_", "-"), name.removesuffix("_ai")
    return next(filter(None, (find_provider_by_id(providers, spelling) for spelling in spellings)), None)


def count(provider: str, usage: dict[str, Any]) -> Counts:
    """The format is told by its fields, since one provider may serve several. Zeros are left out."""
    if "prompt_token_count" in usage:
        usage = _camel_cased(usage, MAX_DEPTH)
    counts: Counts = {}
    if marker := next(filter(usage.__contains__, _FORMATS), None):
        _walk(_fields(provider, marker), usage, counts)
    if not counts and not any(usage.get(name) == 0 for name in _FORMATS):
        raise Invalid(
            "usage has no token counts that Towline knows. Send the response's own usage object "
            "(usageMetadata for Gemini), or send usd."
        )
    return counts


_FORMATS = {
    "prompt_tokens": ("openai", "chat"),
    "cache_read_input_tokens": ("anthropic", "default"),
    "cache_creation_input_tokens": ("anthropic", "default"),
    "input_tokens_details": ("openai", "responses"),
    "input_token_details": ("openai", "realtime"),
    "input_tokens": ("anthropic", "default"),
    "output_tokens": ("anthropic", "default"),
    "completion_tokens": ("openai", "chat"),
    "promptTokenCount": ("google", "default"),
    "candidatesTokenCount": ("google", "default"),
    "inputTokens": ("aws", "default"),
}
"""A telling field, and whose format it belongs to. The first that is there decides."""


@lru_cache(maxsize=256)
def _fields(provider: str, marker: str) -> _Field:
    origin, flavour = _FORMATS[marker]
    # Others that speak OpenAI's chat format add fields of their own to it.
    sellers = [find_provider(provider) if flavour == "chat" else None, find_provider(origin)]
    extractors = [
        e for seller in sellers if seller for e in seller.extractors or () if e.api_flavor == flavour
    ]
    root = _Field()
    for mapping in extractors[0].mappings:
        field = root
        for step in [mapping.path] if isinstance(mapping.path, str) else mapping.path:
            if isinstance(step, str):
                field = field.inside.setdefault(step, _Field())
            else:
                field.items.append((step, _Field()))
                field = field.items[-1][1]
        field.units.append(mapping.dest)
    return root


def _walk(parent: _Field, values: object, counts: Counts) -> None:
    if type(values) is not dict:
        raise Invalid("usage has something else where an object of counts belongs.")
    for name, value in values.items():
        if value is None or (field := parent.inside.get(name)) is None:
            continue
        if field.units:
            if type(value) not in _NUMBERS or not 0 <= value <= MAX_COUNT:
                raise Invalid(f"usage: {name} must be a number from 0 to {MAX_COUNT:,}.")
            if whole := math.ceil(value):
                for unit in field.units:
                    counts[unit] = counts.get(unit, 0) + whole
        elif field.inside:
            _walk(field, value, counts)
        elif type(value) is list:
            for step, inner in field.items:
                items = [item for item in value if type(item) is dict and type(item.get(step.field)) is str]
                _walk(inner, step.extract(items) or {}, counts)


def _camel_cased(value: Any, depth: int) -> Any:
    """Google's Python SDK renames the API's fields."""
    if depth and type(value) is dict:
        return {to_camel(key[:60]): _camel_cased(inner, depth - 1) for key, inner in value.items()}
    return [_camel_cased(item, depth - 1) for item in value] if depth and type(value) is list else value
