"""From a report of usage to priced claims. This needs no transaction."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AwareDatetime, Field

from towline.core.clock import MINUTE, to_micros
from towline.core.config import Config
from towline.core.errors import Invalid
from towline.core.ledger.scopes import digest
from towline.core.ledger.spend import formats, tariffs
from towline.core.ledger.spend.formats import Counts
from towline.core.ledger.spend.tariffs import Tariff, Terms
from towline.core.models import MAX_NAME_CHARS, NANOS_PER_USD, Id, Input, Name, UsdAmount, to_nanos

MAX_ALIASES = 8
MAX_ITERATIONS = 100
MAX_RESPONSE_USD = 1_000_000
CLOCK_SKEW = 5 * MINUTE
"""A time this little ahead is a fast clock, and is booked as now."""


class SpendRecord(Input):
    id: Name
    """The provider's id of the response. An id or alias is booked once, whichever tokens report it."""
    provider: Name | None = None
    """Such as `anthropic`, `openai`, `google`, `aws` or `openrouter`."""
    model: Name | None = None
    usage: dict[str, Any] | None = None
    """The provider's own usage object. It needs `provider` and `model`."""
    usd: UsdAmount | None = None
    """The cost, for anything that has no usage object. Given with one, it replaces the price."""
    aliases: list[Name] = Field(default_factory=list, max_length=MAX_ALIASES)
    """The response's other ids, such as the request id."""
    task_id: Id | None = None
    """By default, the task that the caller held at the time."""
    at: Annotated[AwareDatetime, Field(strict=False)] | None = None
    """When the request was made. By default, now."""
    service_tier: Name | None = None
    """Such as `batch`, `flex` or `priority`, where the usage object does not say."""


@dataclass(slots=True)
class Claim:
    """What one report says that one call of one model used and cost."""

    name: str
    keys: list[int]
    """The digests of its ids."""
    at: int
    task_id: int | None
    provider: str | None
    model: str | None
    counts: Counts
    terms: Terms
    amount: int
    tariff: Tariff | None
    """None where the reporter stated the cost."""


def price(config: Config, record: SpendRecord, now: int) -> list[Claim]:
    """A claim for the response, and one for each further call that was made inside it."""
    at = now if record.at is None else to_micros(record.at)
    if not 0 <= at <= now + CLOCK_SKEW:
        raise Invalid("at is in the future or before 1970. Check the clock of the machine that reports it.")
    at, usage, ids = min(at, now), record.usage, [record.id, *record.aliases]
    provider, model = record.provider, record.model
    stated = None if record.usd is None else to_nanos(record.usd)
    if usage is None and stated is not None:
        return [_claim(record, ids, at, model, {}, (), stated, None)]
    if usage is None or provider is None or model is None:
        raise Invalid("Give provider, model and usage together, or give usd.")
    terms = _terms(usage, record.service_tier)
    if stated is None and "cost" in usage and provider.lower() == "openrouter":
        stated = _billed_by_openrouter(usage)
    if stated is not None:
        return [_claim(record, ids, at, model, formats.count(provider, usage), terms, stated, None)]
    calls = [(ids, model, usage)]
    if usage.get("iterations"):
        for number, call in enumerate(_extra_iterations(usage["iterations"]), 1):
            calls.append(([f"{name}#{number}" for name in ids], _label(call.get("model")) or model, call))
    claims = []
    for ids, model, usage in calls:
        counts = formats.count(provider, usage)
        tariff = tariffs.schedule(config, provider, model, terms).tariff(at, counts)
        claims.append(_claim(record, ids, at, model, counts, terms, tariff.cost(counts), tariff))
    return claims


def _claim(
    record: SpendRecord,
    ids: list[str],
    at: int,
    model: str | None,
    counts: Counts,
    terms: Terms,
    amount: int,
    tariff: Tariff | None,
) -> Claim:
    if amount > MAX_RESPONSE_USD * NANOS_PER_USD:
        raise Invalid(f"One response may cost at most ${MAX_RESPONSE_USD:,}.")
    keys = list(map(digest, ids))
    return Claim(ids[0], keys, at, record.task_id, record.provider, model, counts, terms, amount, tariff)


def _label(value: object) -> str | None:
    return value if type(value) is str and len(value) <= MAX_NAME_CHARS and value.isprintable() else None


def _terms(usage: dict[str, Any], stated_tier: str | None) -> Terms:
    terms: Terms = ()
    tier = stated_tier or usage.get("service_tier") or usage.get("serviceTier")
    if tier == "batch":
        terms += (("processing", "batch"),)
    elif tier != "standard" and (named := _label(tier)):
        terms += (("service_tier", named.lower()),)
    if usage.get("speed") == "fast":
        terms += (("speed", "fast"),)
    if usage.get("inference_geo") == "us":
        terms += (tariffs.US_ONLY,)
    return terms


def _extra_iterations(iterations: object) -> list[dict[str, Any]]:
    """Anthropic's top-level counts cover only iterations of the type `message`."""
    if (
        type(iterations) is not list
        or len(iterations) > MAX_ITERATIONS
        or any(type(i) is not dict for i in iterations)
    ):
        raise Invalid(f"usage: iterations must be a list of at most {MAX_ITERATIONS} objects.")
    return [call for call in iterations if call.get("type") in ("compaction", "advisor", "advisor_message")]


def _billed_by_openrouter(usage: dict[str, Any]) -> int | None:
    """It knows which upstream served the request. With the customer's own key, that one bills separately."""
    costs, details = [usage["cost"]], usage.get("cost_details")
    if usage.get("is_byok") and type(details) is dict:
        costs.append(details.get("upstream_inference_cost"))
    costs = [cost for cost in costs if cost is not None]
    if any(type(cost) not in (int, float) or not 0 <= cost <= MAX_RESPONSE_USD for cost in costs):
        raise Invalid(f"usage: cost must be a number from 0 to {MAX_RESPONSE_USD:,}.")
    return sum(to_nanos(Decimal(str(cost))) for cost in costs) or None
