"""Providers' usage objects as counts in genai-prices' units, where input includes what was cached.

Which field feeds which unit is the library's data. It is only rearranged here, to be walked in one pass.
"""

import asyncio
import math
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_camel

from towline.core.base.errors import Invalid

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import Provider

Counts = dict[str, int]

MAX_COUNT = 10**10
MAX_DEPTH = 3


class _Field:
    """A place in a usage object: the units that its number adds to, and the places inside it."""

    def __init__(self) -> None:
        self.units: list[str] = []
        self.inside: dict[str, _Field] = {}
        self.items: list[tuple[Any, _Field]] = []


@cache
def price_list() -> "DataSnapshot":
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


async def load_price_list() -> None:
    """The first time takes long enough to hold up other requests."""
    if not price_list.cache_info().currsize:
        await asyncio.to_thread(price_list)


def find_provider(name: str) -> "Provider | None":
    from genai_prices.data_snapshot import find_provider_by_id

    providers = price_list().providers
    # OpenTelemetry writes x_ai and mistral_ai.
    spellings = name, name.replace("_", "-"), name.removesuffix("_ai")
    return next(filter(None, (find_provider_by_id(providers, spelling) for spelling in spellings)), None)


def count(provider: str, usage: dict[str, Any]) -> Counts:
    """The units that are not zero. The format is told by its fields, since one provider may serve several."""
    if "prompt_token_count" in usage:
        usage = _camel_cased(usage, MAX_DEPTH)
    counts: Counts = {}
    for marker in _FORMATS:
        if marker in usage:
            _add_up(_fields(provider, marker), usage, counts)
            break
    # A response may have used nothing, if it says so.
    if counts or any(usage.get(marker) == 0 for marker in _FORMATS):
        return counts
    raise Invalid(
        "usage has no token counts that Towline knows. Send the response's own usage object "
        "(usageMetadata for Gemini), or send usd."
    )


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
        if not isinstance(mapping.path, str) and all(isinstance(step, str) for step in mapping.path):
            root.inside[".".join(map(str, mapping.path))] = field
    return root


def _add_up(parent: _Field, usage: object, counts: Counts) -> None:
    if not isinstance(usage, dict):
        raise Invalid("usage has something else where an object of counts belongs.")
    for name, value in usage.items():
        if value is None or name not in parent.inside:
            continue
        field = parent.inside[name]
        if field.units:
            if type(value) is float and math.isfinite(value) and value >= 0:
                value = math.ceil(value)
            if type(value) is not int or not 0 <= value <= MAX_COUNT:
                raise Invalid(f"usage: {name} must be a number from 0 to {MAX_COUNT:,}.")
            if value:
                for unit in field.units:
                    counts[unit] = counts.get(unit, 0) + value
        elif field.inside:
            _add_up(field, value, counts)
        else:
            for step, inner in field.items:
                _add_up(inner, _item(step, value), counts)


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
