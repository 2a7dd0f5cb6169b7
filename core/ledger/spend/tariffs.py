"""The rates for a model at a time, worked out once and then applied in whole numbers."""

from bisect import bisect
from collections.abc import Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from pydantic_core import to_json

from towline.core.base.clock import DAY, SECOND, to_datetime
from towline.core.base.errors import Invalid
from towline.core.ledger.config import LedgerConfig, Price
from towline.core.ledger.scopes import digest
from towline.core.ledger.spend.formats import Counts, find_provider, price_list

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo
    from genai_prices.units import UnitRegistry

Terms = tuple[tuple[str, str], ...]
"""What else sets a request's price, as genai-prices' context: batch, speed, service tier."""

US_ONLY = ("inference_geo", "us")
US_ONLY_FACTOR = Decimal("1.1")
"""Anthropic's surcharge for inference kept in the United States, which genai-prices leaves out."""

_ATTOS_PER_NANO = 10**9


class Tariff:
    """One rate for each unit that is charged for."""

    def __init__(self, rates: Mapping[str, Decimal], *, estimated: bool = False) -> None:
        from genai_prices.decompose import is_descendant_or_self

        self.estimated = estimated
        self.rates = to_json({key: f"{rate.normalize():f}" for key, rate in sorted(rates.items())}).decode()
        self.id = digest([self.rates, estimated])
        # Units nest (input holds cache writes, which hold 1-hour writes), so the innermost come first.
        units = sorted(map(_units().unit_for_price_key, rates), key=lambda unit: -len(unit.dimensions))
        self._charges: list[tuple[str, int, list[str]]] = []
        for unit in units:
            attos_each = round(rates[unit.price_key] * 10**18 / unit.per)
            outer_units = [
                outer.usage_key for outer in units if outer is not unit and is_descendant_or_self(outer, unit)
            ]
            self._charges.append((unit.usage_key, attos_each, outer_units))

    def cost(self, counts: Counts) -> int:
        """In nano-dollars. Each token is charged once, at the rate of the innermost unit it belongs to."""
        uncharged = {**counts, "requests": 1}
        attos = 0
        for unit, rate, outer_units in self._charges:
            if own := uncharged.get(unit):
                if own < 0:
                    raise Invalid(f"usage does not add up: the parts of {unit} are more than the whole.")
                attos += own * rate
                for outer in outer_units:
                    uncharged[outer] = uncharged.get(outer, 0) - own
        return (attos + _ATTOS_PER_NANO // 2) // _ATTOS_PER_NANO


class Schedule:
    """A model's prices on some terms, over time and over the length of the context."""

    def __init__(self, model: "ModelInfo", terms: Terms, factor: Decimal, *, estimated: bool) -> None:
        from genai_prices.types import StartDateConstraint

        self._model, self._terms, self._factor, self._estimated = model, dict(terms), factor, estimated
        dated = [*(model.prices if isinstance(model.prices, list) else ()), *(model.price_variants or ())]
        by_day = all(isinstance(price.constraint, StartDateConstraint | None) for price in dated)
        self._step = DAY if by_day else SECOND
        self._tiers = lru_cache(maxsize=1_024)(self._find_tiers)

    def tariff(self, at: int, counts: Counts) -> Tariff:
        """The rates at that time, for a prompt of that length."""
        starts, tariffs = self._tiers(at - at % self._step)
        return tariffs[bisect(starts, counts.get("input_tokens", 0)) - 1]

    def _find_tiers(self, at: int) -> tuple[list[int], list[Tariff]]:
        from genai_prices.types import calc_unit_price

        prices = vars(self._model.get_prices(to_datetime(at), self._terms))
        prices = {key: price for key, price in prices.items() if price is not None}
        starts = {0} | {tier.start + 1 for price in prices.values() for tier in getattr(price, "tiers", ())}
        tariffs = []
        for least in sorted(starts):
            rates = tuple(
                (key, calc_unit_price(price, 1, least, 1) * self._factor) for key, price in prices.items()
            )
            tariffs.append(_tariff(rates, self._estimated))
        return sorted(starts), tariffs


@lru_cache(maxsize=1_024)
def _tariff(rates: tuple[tuple[str, Decimal], ...], estimated: bool) -> Tariff:
    return Tariff(dict(rates), estimated=estimated)


@cache
def _units() -> "UnitRegistry":
    from genai_prices.data_units import unit_data
    from genai_prices.units import UnitRegistry

    return UnitRegistry(unit_data)


def flat(price: Price, *, estimated: bool = False) -> Schedule:
    """A schedule of an operator's own rates."""
    from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice

    rates: ModelPrice = ModelPrice(**{f"{unit}_mtok": rate for unit, rate in price})
    return Schedule(ModelInfo("own", ClauseEquals("own"), prices=rates), (), Decimal(1), estimated=estimated)


class PriceBook:
    """One server's prices: its config's, and then the published list's."""

    def __init__(self, settings: LedgerConfig) -> None:
        self._settings = settings
        self.schedule = lru_cache(maxsize=1_024)(self._find_schedule)

    def _find_schedule(self, provider: str, model: str, terms: Terms) -> Schedule:
        """The config's price or the provider's, or else an estimate: the maker's or the fallback."""
        settings, providers = self._settings, price_list().providers
        for pattern, price in settings.prices.items():
            if any(fnmatchcase(name.lower(), pattern.lower()) for name in (model, f"{provider}/{model}")):
                return flat(price)
        seller = find_provider(provider)
        makers = [p for p in providers if p.model_match and p.model_match.is_match(model.lower())]
        for candidate in filter(None, (seller, *makers)):
            if found := candidate.find_model(model, all_providers=providers):
                # A reseller that borrows the maker's price list does not offer the maker's discounts.
                own_terms = terms if any(found is listed for listed in candidate.models) else ()
                factor = (
                    US_ONLY_FACTOR if US_ONLY in own_terms and candidate.id == "anthropic" else Decimal(1)
                )
                return Schedule(found, own_terms, factor, estimated=candidate is not seller)
        return flat(settings.spend.fallback_price, estimated=True)
