"""From reports of usage to priced charges. This needs no transaction."""

import asyncio
import time
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple, Self

from towline.core.base.clock import MINUTE
from towline.core.base.errors import Invalid
from towline.core.base.models import MAX_NAME_CHARS, storable
from towline.core.base.units import NANOS_PER_USD, to_nanos
from towline.core.ledger.spend import formats
from towline.core.ledger.spend.calls import Call
from towline.core.ledger.spend.charges import Charge
from towline.core.ledger.spend.tariffs import UNREAD, US_ONLY, PriceBook, Schedule, Terms

MAX_ITERATIONS = 100
MAX_KINDS = 2_000
"""Of provider, model and terms in a batch. Each may take a search of the whole price list."""
MAX_RESPONSE_USD = 1_000_000
CLOCK_SKEW = 5 * MINUTE
"""A time this little ahead is a fast clock, and is booked as now."""
TURN_SECONDS = 0.01
"""Another request waits this long at each of its several steps."""

_SETS_TERMS = ("service_tier", "serviceTier", "speed", "inference_geo")
_IMPLY_A_TIER = frozenset({"trafficType", "traffic_type", "input_token_details"})
_FURTHER_CALLS = ("compaction", "advisor", "advisor_message")


class Problem(NamedTuple):
    place: int
    name: str
    message: str


class Pricing:
    """Prices a batch of reports. One that cannot be priced becomes a problem, and stops no other."""

    def __init__(self, prices: PriceBook, calls: list[Call], now: int, most: int) -> None:
        """`most` limits the responses and iterations together."""
        self._prices, self._calls, self._now, self._most = prices, calls, now, most
        self._kinds: dict[tuple[str, str, Terms], Schedule] = {}
        self.charges: list[Charge] = []
        """One for each response, and one for each further call that was made inside it."""
        self.problems: list[Problem] = []

    def run(self) -> Self:
        for call in self._calls:
            self._add(call)
        return self

    async def run_in_turns(self) -> Self:
        """Lets other requests in between, since a large batch can take seconds."""
        turn_ends, listed_name = time.monotonic() + TURN_SECONDS, self._prices.catalog.listed_name
        for call in self._calls:
            if time.monotonic() >= turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + TURN_SECONDS
            self._add(call)
            if call.model:
                # A model's budget will ask for this while it holds the writer, and the first time is slow.
                listed_name(call.model)
        return self

    def _add(self, call: Call) -> None:
        try:
            self.charges += self._price(call)
        except Invalid as error:
            self.problems.append(Problem(call.place, call.ids[0], error.message))

    def _price(self, call: Call) -> list[Charge]:
        if not 0 <= call.at <= self._now + CLOCK_SKEW:
            raise Invalid(
                "at is in the future or before 1970. Check the clock of the machine that reports it."
            )
        if call.at > self._now:
            call = replace(call, at=self._now)
        if call.stated is None and (billed := _billed_by_openrouter(call)):
            call = replace(call, stated=billed)
        further = _further_calls(call)
        if len(self.charges) + len(further) >= self._most:
            raise Invalid(f"A batch holds at most {self._most} responses and iterations. Send it in another.")
        charges = [self._charge(call)]
        for inner in further:
            charges.append(self._charge(inner))
        return charges

    def _charge(self, call: Call) -> Charge:
        if call.usage is None and call.stated is not None:
            return Charge(call, {}, (), _within_limit(call.stated), None)
        if call.usage is None or call.provider is None or call.model is None:
            raise Invalid("Give provider, model and usage together, or give usd.")
        tally = formats.count(call.provider, call.usage)
        counts, terms = tally.counts, _terms(call.usage, call.service_tier)
        if call.stated is not None:
            return Charge(call, counts, terms, _within_limit(call.stated), None)
        tariff = self._schedule(call.provider, call.model, terms).tariff(call.at, counts)
        if "web_searches" in counts and "web_searches" not in tariff.units:
            tally.unread += ("web searches",)
        if call.doubt:
            tally.unread += (call.doubt,)
        if tally.unread:
            names = ", ".join(sorted(set(tally.unread)))[:MAX_NAME_CHARS]
            terms += ((UNREAD, storable(names) if names.isprintable() else "a count"),)
            tariff = self._schedule(call.provider, call.model, terms).tariff(call.at, counts)
        return Charge(call, counts, terms, _within_limit(tariff.cost(counts)), tariff)

    def _schedule(self, provider: str, model: str, terms: Terms) -> Schedule:
        kind = provider, model, terms
        if kind not in self._kinds:
            if len(self._kinds) >= MAX_KINDS:
                raise Invalid(f"A batch names at most {MAX_KINDS} models and tiers. Send it in another.")
            self._kinds[kind] = self._prices.schedule(*kind)
        return self._kinds[kind]


def _within_limit(amount: int) -> int:
    if amount > MAX_RESPONSE_USD * NANOS_PER_USD:
        raise Invalid(f"One response may cost at most ${MAX_RESPONSE_USD:,}.")
    return amount


def _label(value: object) -> str | None:
    return value if type(value) is str and len(value) <= MAX_NAME_CHARS and value.isprintable() else None


def _terms(usage: dict[str, Any], stated_tier: str | None) -> Terms:
    terms: Terms = ()
    tier = stated_tier or usage.get("service_tier") or usage.get("serviceTier")
    if not tier and not _IMPLY_A_TIER.isdisjoint(usage):
        tier = _implied_tier(usage)
    if tier == "batch":
        terms += (("processing", "batch"),)
    elif tier != "standard" and (named := _label(tier)):
        terms += (("service_tier", named.lower()),)
    if (speed := usage.get("speed")) and speed not in ("standard", "normal") and _label(speed):
        terms += (("speed", speed),)
    if usage.get("inference_geo") == "us":
        terms += (US_ONLY,)
    return terms


def _implied_tier(usage: dict[str, Any]) -> str | None:
    """Vertex AI calls the tier a type of traffic, and LangChain names a count after it."""
    if traffic := _label(usage.get("trafficType") or usage.get("traffic_type")):
        return (
            None
            if traffic in ("ON_DEMAND", "TRAFFIC_TYPE_UNSPECIFIED")
            else traffic.removeprefix("ON_DEMAND_")
        )
    details = usage.get("input_token_details")
    return next((tier for tier in ("priority", "flex") if type(details) is dict and tier in details), None)


def _further_calls(call: Call) -> list[Call]:
    """Anthropic's top-level counts cover only iterations of the type `message`. A given cost covers all."""
    if call.stated is not None or not call.usage or not (iterations := call.usage.get("iterations")):
        return []
    if (
        type(iterations) is not list
        or len(iterations) > MAX_ITERATIONS
        or any(type(step) is not dict for step in iterations)
    ):
        raise Invalid(f"usage: iterations must be a list of at most {MAX_ITERATIONS} objects.")
    further: list[Call] = []
    for step in iterations:
        if step.get("type") in _FURTHER_CALLS:
            ids = tuple(f"{name}#{len(further) + 1}" for name in call.ids)
            usage = step | {name: call.usage.get(name) for name in _SETS_TERMS}
            further.append(replace(call, model=_label(step.get("model")) or call.model, ids=ids, usage=usage))
    return further


def _billed_by_openrouter(call: Call) -> int:
    """OpenRouter knows which upstream served a request, so its cost stands where it gives one."""
    usage = call.usage
    if not usage or "cost" not in usage or (call.provider or "").lower() != "openrouter":
        return 0
    costs = [usage["cost"]]
    # With the customer's own key, the upstream bills separately.
    if usage.get("is_byok") and type(usage.get("cost_details")) is dict:
        costs.append(usage["cost_details"].get("upstream_inference_cost"))
    costs = [cost for cost in costs if cost is not None]
    if any(type(cost) not in (int, float) or not 0 <= cost <= MAX_RESPONSE_USD for cost in costs):
        raise Invalid(f"usage: cost must be a number from 0 to {MAX_RESPONSE_USD:,}.")
    return sum(to_nanos(Decimal(str(cost))) for cost in costs)
