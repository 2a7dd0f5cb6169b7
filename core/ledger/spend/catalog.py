"""The published price list, and finding a model in it under the names that people use."""

import asyncio
import re
from bisect import bisect
from collections import defaultdict
from functools import cache, cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider
    from genai_prices.units import UnitRegistry

_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?[a-z]+\.(?P<name>[a-z].*?)(?:-v\d+(?::\w+)*)?")
_SUFFIX = re.compile(r"\[\w+\]$|-latest$")
_SELLER = re.compile(r"^[a-z_-]+(:|--)(?=[a-z]+-)|^[a-z]+-(?=claude-|gpt-|gemini-)")
"""As in `openai:gpt-5`, `anthropic--claude-4.5-haiku` and `databricks-claude-haiku-4-5`."""
_DATE = re.compile(r"[-@]\d{4}-?\d\d-?\d\d")
_CLAUDE_ALIASES = ("haiku", "sonnet", "opus")


class Listing(NamedTuple):
    """Where a model's price was found."""

    provider: "Provider"
    model: "ModelInfo"
    estimated: bool
    """It is the price of another seller, or of another version."""


class Catalog:
    def __init__(self, providers: "list[Provider]", units: "UnitRegistry") -> None:
        self.providers, self.units = providers, units
        self.find = lru_cache(maxsize=4_096)(self._find)
        self.listed_name = lru_cache(maxsize=65_536)(self._find_listed_name)
        self._from_maker = lru_cache(maxsize=4_096)(self._find_at_maker)

    def provider(self, name: str) -> "Provider | None":
        from genai_prices.data_snapshot import find_provider_by_id

        # OpenTelemetry writes x_ai and mistral_ai.
        spellings = name, name.replace("_", "-"), name.removesuffix("_ai")
        return next(filter(None, (find_provider_by_id(self.providers, one) for one in spellings)), None)

    def _find(self, provider: str, model: str) -> Listing | None:
        """The seller's price, or else an estimate: the maker's, or that of the nearest version."""
        for seller, name in self._offers(provider, model.lower()):
            if seller and (found := seller.find_model(name, all_providers=self.providers)):
                return Listing(seller, found, estimated=False)
        name = _bare(model)
        return self._from_maker(name) or self._from_family(name)

    def _offers(self, provider: str, model: str) -> "list[tuple[Provider | None, str]]":
        """Who may have sold it, and under what name. A transcript knows only the API that was spoken."""
        seller = self.provider(provider)
        offers = [(seller, model)]
        model = _SUFFIX.sub("", model)
        last_part = model.rpartition("/")[2]
        if _BEDROCK_ID.fullmatch(last_part):
            return [*offers, (self.provider("aws"), last_part)]
        for separator in "/:":
            prefix, _, rest = model.partition(separator)
            if rest:
                offers.append((self.provider(prefix), rest))
        return [*offers, (seller, last_part)]

    def _find_listed_name(self, model: str) -> str | None:
        """The one name that all of a model's names share, if its maker lists it."""
        listing = self._from_maker(_bare(model))
        return listing.model.id if listing else None

    def _makers(self, name: str) -> "list[Provider]":
        return [one for one in self.providers if one.model_match and one.model_match.is_match(name)]

    def _find_at_maker(self, name: str) -> Listing | None:
        for maker in self._makers(name):
            if found := maker.find_model(name, all_providers=self.providers):
                return Listing(maker, found, estimated=True)
        return None

    def _from_family(self, name: str) -> Listing | None:
        """The latest version that is not later than the one named, or else the latest of all."""
        name = f"claude-{name}" if name.partition("-")[0] in _CLAUDE_ALIASES else name
        family, version = _family_and_version(name)
        for maker in self._makers(name):
            versions = {}
            for model in maker.models:
                its_family, its_version = _family_and_version(model.id)
                if its_family == family:
                    versions[its_version] = model
            if versions:
                earlier = [listed for listed in versions if listed <= version]
                return Listing(maker, versions[max(earlier or versions)], estimated=True)
        return None


class ModelNames:
    """Many models' names. A budget finds its own among them in one search, without trying each."""

    def __init__(self, catalog: Catalog, models: list[str]) -> None:
        self._catalog, self._models = catalog, models
        spellings = [_dashed(model) for model in models]
        self._joined = "\0".join(spellings)
        self._starts = list(accumulate((len(spelling) + 1 for spelling in spellings), initial=0))

    def covered_by(self, text: str) -> list[str]:
        """A family's name covers its models. A model's own does not cover the others that it is part of."""
        listed_name = self._catalog.listed_name
        named = listed_name(text)
        if named is None:
            return self._containing(_dashed(text))
        part = _dashed(_bare(text))
        found = [model for model in self._containing(part) if listed_name(model) in (None, named)]
        if part == _dashed(named):
            found += self._by_listed_name.get(named, ())
        return list(dict.fromkeys(found))

    def _containing(self, part: str) -> list[str]:
        found = []
        position = self._joined.find(part)
        while position >= 0:
            index = bisect(self._starts, position) - 1
            found.append(self._models[index])
            position = self._joined.find(part, self._starts[index + 1])
        return found

    @cached_property
    def _by_listed_name(self) -> dict[str | None, list[str]]:
        models = defaultdict(list)
        for model in self._models:
            models[self._catalog.listed_name(model)].append(model)
        return models


def _dashed(model: str) -> str:
    """Sellers write a version as 4.5 or as 4-5."""
    return model.lower().replace(".", "-")


@lru_cache(maxsize=4_096)
def _bare(model: str) -> str:
    """The name without a seller's prefix, region or suffix."""
    name = _SELLER.sub("", _SUFFIX.sub("", model.lower().rpartition("/")[2]))
    on_bedrock = _BEDROCK_ID.fullmatch(name)
    return on_bedrock["name"] if on_bedrock else name


@lru_cache(maxsize=4_096)
def _family_and_version(name: str) -> tuple[frozenset[str], tuple[int, ...]]:
    """`claude-sonnet-4-5-20250929` is version (4, 5) of the family {claude, sonnet}."""
    parts = re.split(r"[-.@:]", _DATE.sub("", name))
    words = frozenset(part for part in parts if not part.isdecimal()) - {"latest", "preview", "exp"}
    return words, tuple(int(part) for part in parts if part.isdecimal())


@cache
def bundled() -> Catalog:
    """The list that came with genai-prices."""
    from genai_prices.data import providers
    from genai_prices.data_units import unit_data
    from genai_prices.units import UnitRegistry

    return Catalog(providers, UnitRegistry(unit_data))


async def load_bundled() -> None:
    """The first time takes long enough to hold up other requests."""
    if not bundled.cache_info().currsize:
        await asyncio.to_thread(bundled)
