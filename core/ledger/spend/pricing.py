"""From reports of usage to priced claims. This needs no transaction."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple, Self

from towline.core.base.clock import MINUTE
from towline.core.base.errors import Invalid
from towline.core.base.models import MAX_NAME_CHARS, NANOS_PER_USD, to_nanos
from towline.core.ledger.spend import formats, tariffs
from towline.core.ledger.spend.calls import Calls, transposed
from towline.core.ledger.spend.claims import Claims
from towline.core.ledger.spend.columns import Columns
from towline.core.ledger.spend.formats import CountColumns
from towline.core.ledger.spend.tariffs import PriceBook, Terms

MAX_ITERATIONS = 100
MAX_KINDS = 2_000
"""Of provider, model and terms in a batch. Each may take a search of the whole price list."""
MAX_RESPONSE_USD = 1_000_000
CLOCK_SKEW = 5 * MINUTE
"""A time this little ahead is a fast clock, and is booked as now."""
DIVIDED_INTO = 32
"""So many parts that no report is tried more than four times."""
TURN_SECONDS = 0.05

_SETS_TERMS = ("service_tier", "serviceTier", "speed", "inference_geo")


class Problem(NamedTuple):
    place: int
    name: str
    message: str


@dataclass
class _Counted(Columns):
    calls: Calls
    counts: CountColumns


class Pricing:
    """Reports are priced together. One that cannot be is found by dividing them, and stops no other."""

    def __init__(self, prices: PriceBook, gathered: list[Calls], now: int, most: int) -> None:
        """`most` limits the responses and iterations together."""
        self._prices, self._left, self._now, self._most = prices, gathered[::-1], now, most
        self._kinds = set[object]()
        self.claims: list[Claims] = []
        """One for each response, and one for each further call that was made inside it."""
        self.count = 0
        self.problems: list[Problem] = []

    def run(self) -> Self:
        while self._left:
            self._step()
        return self

    async def run_in_turns(self) -> Self:
        """Lets other requests in between, since a batch of odd reports can take seconds."""
        began = time.monotonic()
        while self._left:
            if time.monotonic() - began >= TURN_SECONDS:
                await asyncio.sleep(0)
                began = time.monotonic()
            self._step()
        return self

    def _step(self) -> None:
        calls = self._left.pop()
        try:
            self._price(calls)
        except Invalid as error:
            if len(calls) == 1:
                self.problems.append(Problem(calls.places[0], calls.ids[0][0], error.message))
            else:
                rows, size = range(len(calls)), math.ceil(len(calls) / DIVIDED_INTO)
                self._left += (calls.pick(rows[start : start + size]) for start in reversed(rows[::size]))

    def _price(self, calls: Calls) -> None:
        billed = _with_billed_costs(_in_time(calls, self._now))
        parts = [*billed, *(further for part in billed for further in _further_calls(part))]
        if self.count + (count := sum(map(len, parts))) > self._most:
            raise Invalid(f"A batch holds at most {self._most} responses and iterations. Send it in another.")
        alike = [pair for part in parts for pair in _by_terms(part)]
        new_kinds = {(part.provider, part.model, terms) for terms, part in alike} - self._kinds
        if len(self._kinds) + len(new_kinds) > MAX_KINDS:
            raise Invalid(f"A batch names at most {MAX_KINDS} models and tiers. Send it in another.")
        self._kinds |= new_kinds
        self.claims += [_within_limit(c) for terms, part in alike for c in _claims(self._prices, part, terms)]
        self.count += count


def _in_time(calls: Calls, now: int) -> Calls:
    if min(calls.at) < 0 or (latest := max(calls.at)) > now + CLOCK_SKEW:
        raise Invalid("at is in the future or before 1970. Check the clock of the machine that reports it.")
    return calls if latest <= now else replace(calls, at=[min(at, now) for at in calls.at])


def _within_limit(claims: Claims) -> Claims:
    if max(claims.amounts) > MAX_RESPONSE_USD * NANOS_PER_USD:
        raise Invalid(f"One response may cost at most ${MAX_RESPONSE_USD:,}.")
    return claims


def _claims(prices: PriceBook, calls: Calls, terms: Terms) -> Iterator[Claims]:
    provider, model = calls.provider, calls.model
    if calls.usage is None and calls.stated is not None:
        yield Claims.of(calls, {}, (), calls.stated, None)
        return
    if calls.usage is None or provider is None or model is None:
        raise Invalid("Give provider, model and usage together, or give usd.")
    counts = formats.count(provider, calls.usage)
    if calls.stated:
        yield Claims.of(calls, counts, terms, calls.stated, None)
        return
    schedule = prices.schedule(provider, model, terms)
    found = schedule.tariffs(calls.at, formats.column(counts, "input_tokens", len(calls)))
    for tariff, part in _Counted(calls, counts).split(found):
        yield Claims.of(part.calls, part.counts, terms, tariff.costs(part.counts, len(part.calls)), tariff)


def _by_terms(calls: Calls) -> list[tuple[Terms, Calls]]:
    labels = list(map(calls.field, _SETS_TERMS))
    if all(column.count(column[0]) == len(calls) for column in labels):
        return [(_terms(calls.service_tier, *(column[0] for column in labels)), calls)]
    return calls.split(_terms(calls.service_tier, *row) for row in zip(*labels, strict=True))


def _label(value: object) -> str | None:
    return value if type(value) is str and len(value) <= MAX_NAME_CHARS and value.isprintable() else None


def _terms(
    stated_tier: str | None, tier: object, aws_tier: object, speed: object, geography: object
) -> Terms:
    terms: Terms = ()
    tier = stated_tier or tier or aws_tier
    if tier == "batch":
        terms += (("processing", "batch"),)
    elif tier != "standard" and (named := _label(tier)):
        terms += (("service_tier", named.lower()),)
    if speed == "fast":
        terms += (("speed", "fast"),)
    if geography == "us":
        terms += (tariffs.US_ONLY,)
    return terms


def _further_calls(calls: Calls) -> Iterator[Calls]:
    """Anthropic's top-level counts cover only iterations of the type `message`. A given cost covers all."""
    if calls.stated or not any(iterations := calls.field("iterations")):
        return
    alike, labels = defaultdict(list), {name: calls.field(name) for name in _SETS_TERMS}
    for row, listed in enumerate(iterations):
        for number, call in enumerate(_extra_iterations(listed or []), 1):
            usage = call | {name: column[row] for name, column in labels.items()}
            alike[_label(call.get("model")) or calls.model, tuple(usage)].append((row, f"#{number}", usage))
    for (model, fields), found in alike.items():
        yield replace(
            replace(calls, usage=None).pick([row for row, _, _ in found]),
            model=model,
            ids=tuple([column[row] + suffix for row, suffix, _ in found] for column in calls.ids),
            usage=transposed([usage for _, _, usage in found], fields),
        )


def _extra_iterations(iterations: object) -> list[dict[str, Any]]:
    if (
        type(iterations) is not list
        or len(iterations) > MAX_ITERATIONS
        or any(type(i) is not dict for i in iterations)
    ):
        raise Invalid(f"usage: iterations must be a list of at most {MAX_ITERATIONS} objects.")
    return [call for call in iterations if call.get("type") in ("compaction", "advisor", "advisor_message")]


def _with_billed_costs(calls: Calls) -> list[Calls]:
    """OpenRouter knows which upstream served a request, so its cost stands where it gives one."""
    if calls.stated or "cost" not in (calls.usage or ()) or (calls.provider or "").lower() != "openrouter":
        return [calls]
    costs = list(map(_billed_by_openrouter, *map(calls.field, ("cost", "is_byok", "cost_details"))))
    parts = replace(calls, stated=costs).split(map(bool, costs))
    return [part if billed else replace(part, stated=None) for billed, part in parts]


def _billed_by_openrouter(billed: Any, is_byok: object, details: object) -> int:
    """With the customer's own key, the upstream bills separately."""
    costs = [billed]
    if is_byok and type(details) is dict:
        costs.append(details.get("upstream_inference_cost"))
    costs = [cost for cost in costs if cost is not None]
    if any(type(cost) not in (int, float) or not 0 <= cost <= MAX_RESPONSE_USD for cost in costs):
        raise Invalid(f"usage: cost must be a number from 0 to {MAX_RESPONSE_USD:,}.")
    return sum(to_nanos(Decimal(str(cost))) for cost in costs)
