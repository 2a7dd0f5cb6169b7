"""The rates for a model at a time, worked out once and then applied in whole numbers."""

from bisect import bisect
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, time
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from pydantic_core import to_json

from towline.core.base.clock import DAY, SECOND, to_datetime
from towline.core.base.errors import Invalid
from towline.core.ledger.config import LedgerConfig, Price
from towline.core.ledger.scopes import digest
from towline.core.ledger.spend.catalog import Catalog, bundled
from towline.core.ledger.spend.formats import Counts

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo
    from genai_prices.units import UnitRegistry

Terms = tuple[tuple[str, str], ...]
"""What else sets a request's price, as genai-prices' context: batch, speed, service tier."""

UNREAD = "unread"
"""The term that names the counts which were not understood, and so makes the price an estimate."""
US_ONLY = ("inference_geo", "us")
US_ONLY_FACTOR = Decimal("1.1")
"""Anthropic's surcharge for inference kept in the United States, which genai-prices leaves out."""

_USUAL_TERMS = {("service_tier", name) for name in ("default", "standard", "auto", "on_demand")}
_ATTOS_PER_NANO = 10**9


class Tariff:
    """One rate for each unit that is charged for."""

    def __init__(self, rates: Mapping[str, Decimal], registry: "UnitRegistry", *, estimated: bool) -> None:
        from genai_prices.decompose import is_descendant_or_self

        self.estimated = estimated
        self.rates = to_json({key: f"{rate.normalize():f}" for key, rate in sorted(rates.items())}).decode()
        self.id = digest([self.rates, estimated])
        # Units nest (input holds cache writes, which hold 1-hour writes), so the innermost come first.
        units = sorted(map(registry.unit_for_price_key, rates), key=lambda unit: -len(unit.dimensions))
        self.units = {unit.usage_key for unit in units}
        self._charges: list[tuple[str, int, list[str]]] = []
        for unit in units:
            attos_each = round(rates[unit.price_key] * 10**18 / unit.per)
            outer_units = [
                outer.usage_key for outer in units if outer is not unit and is_descendant_or_self(outer, unit)
            ]
            self._charges.append((unit.usage_key, attos_each, outer_units))

    def cost(self, counts: Counts) -> int:
        """In nano-dollars."""
        attos = 0
        for _, count, rate in self.charged(counts):
            attos += count * rate
        return (attos + _ATTOS_PER_NANO // 2) // _ATTOS_PER_NANO

    def charged(self, counts: Counts) -> list[tuple[str, int, int]]:
        """Each unit that was used, with its count and its rate in atto-dollars.

        A token is charged once, at the rate of the innermost unit that it belongs to.
        """
        uncharged = {**counts, "requests": 1}
        used = []
        for unit, rate, outer_units in self._charges:
            if own := uncharged.get(unit):
                if own < 0:
                    raise Invalid(f"usage does not add up: the parts of {unit} are more than the whole.")
                used.append((unit, own, rate))
                for outer in outer_units:
                    uncharged[outer] = uncharged.get(outer, 0) - own
        return used


class Schedule:
    """A model's prices on some terms, over time and over the length of the context."""

    def __init__(
        self, model: "ModelInfo", catalog: Catalog, terms: Terms, factor: Decimal, *, guessed: bool
    ) -> None:
        from genai_prices.types import StartDateConstraint

        self._model, self._catalog, self._terms, self._factor = model, catalog, dict(terms), factor
        self.guessed = guessed
        """The model has no price of its own."""
        self._variants = [v for v in model.price_variants or () if v.when.items() <= self._terms.items()]
        priced = {US_ONLY} if factor != 1 else set()
        priced.update(term for variant in self._variants for term in variant.when.items())
        self.unpriced = tuple(term for term in terms if term not in priced and term not in _USUAL_TERMS)
        """The terms that the model has no price for."""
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

        moment = to_datetime(at)
        estimated = self.guessed or bool(self.unpriced)
        # The list dates a tier from when it was first checked. That price is the best guess for before.
        first_days = [getattr(variant.constraint, "start_date", moment.date()) for variant in self._variants]
        if first_days and moment.date() < min(first_days):
            moment, estimated = datetime.combine(min(first_days), time(), UTC), True
        prices = vars(self._model.get_prices(moment, self._terms))
        prices = {key: price for key, price in prices.items() if price is not None}
        starts = {0} | {tier.start + 1 for price in prices.values() for tier in getattr(price, "tiers", ())}
        tariffs = []
        for least in sorted(starts):
            rates = tuple(
                (key, calc_unit_price(price, 1, least, 1) * self._factor) for key, price in prices.items()
            )
            tariffs.append(_tariff(rates, self._catalog, estimated))
        return sorted(starts), tariffs


@lru_cache(maxsize=1_024)
def _tariff(rates: tuple[tuple[str, Decimal], ...], catalog: Catalog, estimated: bool) -> Tariff:
    return Tariff(dict(rates), catalog.units, estimated=estimated)


def flat(price: Price, terms: Terms, *, guessed: bool = False) -> Schedule:
    """A schedule of an operator's own rates, which hold for every tier."""
    from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice

    rates: ModelPrice = ModelPrice(**{f"{unit}_mtok": rate for unit, rate in price})
    model = ModelInfo("own", ClauseEquals("own"), prices=rates)
    unread = tuple(term for term in terms if term[0] == UNREAD)
    return Schedule(model, bundled(), unread, Decimal(1), guessed=guessed)


class PriceBook:
    """One server's prices: its config's, and then the published list's."""

    def __init__(self, settings: LedgerConfig) -> None:
        self._settings = settings
        self._fetched: Catalog | None = None
        self.fetched_at: int | None = None
        """When the list in use was fetched, unless it is the bundled one."""
        self.schedule = lru_cache(maxsize=4_096)(self._find_schedule)

    @property
    def catalog(self) -> Catalog:
        return self._fetched or bundled()

    def use(self, catalog: Catalog, fetched_at: int) -> None:
        self._fetched, self.fetched_at = catalog, fetched_at
        self.schedule = lru_cache(maxsize=4_096)(self._find_schedule)

    def _find_schedule(self, provider: str, model: str, terms: Terms) -> Schedule:
        """The config's price or the list's, or else the fallback."""
        settings, catalog = self._settings, self.catalog
        for pattern, price in settings.prices.items():
            if any(fnmatchcase(name.lower(), pattern.lower()) for name in (model, f"{provider}/{model}")):
                return flat(price, terms)
        if (listing := catalog.find(provider, model)) is None:
            return flat(settings.spend.fallback_price, terms, guessed=True)
        found = listing.model
        # A reseller that borrows the maker's price list does not offer the maker's discounts.
        if not any(found is listed for listed in listing.provider.models):
            found = replace(found, price_variants=None)
        factor = US_ONLY_FACTOR if US_ONLY in terms and listing.provider.id == "anthropic" else Decimal(1)
        return Schedule(found, catalog, terms, factor, guessed=listing.estimated)
