"""Reports of usage as they arrive, and the calls of a model that they describe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from towline.core.base.clock import to_micros
from towline.core.base.models import MAX_NAME_CHARS, Id, Input, Name, UsdAmount, storable
from towline.core.base.units import to_nanos

MAX_ALIASES = 8
MAX_PLAN_WINDOWS = 4
MAX_RESPONSES = 10_000


def _all_storable(names: list[str]) -> list[str]:
    together = " ".join(names)
    return names if storable(together) == together else list(map(storable, names))


Names = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS)]],
    Field(min_length=1, max_length=MAX_RESPONSES),
    AfterValidator(_all_storable),
]
"""A list of `Name`, checked with one look."""


class PlanWindow(Input):
    """How much of one of a subscription's own limits is used."""

    window_seconds: int = Field(ge=1, le=10**8)
    used_percent: float = Field(ge=0, le=1_000)
    resets_at: Annotated[AwareDatetime, Field(strict=False)] | None = None


class SpendRecord(Input):
    id: Name
    """The provider's id of the response, or one that is unique for your token. A response is booked once."""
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
    plan_windows: list[PlanWindow] = Field(default_factory=list, max_length=MAX_PLAN_WINDOWS)
    """For a subscription: how much of the plan was used after this response."""


class UsageSeries(Input):
    """Responses of one model. Each list has one item for each, which means what it does in a record."""

    provider: Name
    model: Name
    ids: Names
    aliases: list[Names] = Field(default_factory=list, max_length=MAX_ALIASES)
    """A list for each further id that the responses have, such as one of their request ids."""
    at_micros: list[Annotated[int, Field(gt=-(2**63), lt=2**63)]] = Field(max_length=MAX_RESPONSES)
    """When each request was made, in microseconds since 1970."""
    usage: dict[str, list[Any]]
    """A list for each field that the usage objects have, such as `{"input_tokens": [20, 35]}`."""

    @model_validator(mode="after")
    def _same_length(self) -> Self:
        if {len(self.at_micros), *map(len, self.aliases), *map(len, self.usage.values())} != {len(self.ids)}:
            raise ValueError("at_micros, and each list in aliases and usage, must be as long as ids")
        return self


@dataclass(slots=True)
class Call:
    """What one report says of one call of a model."""

    place: int
    """Where the report stands in its batch."""
    provider: str | None
    model: str | None
    ids: tuple[str, ...]
    """The response's id, and then its aliases."""
    at: int
    usage: dict[str, Any] | None
    stated: int | None = None
    """The cost, where the reporter gave it."""
    task_id: int | None = None
    service_tier: str | None = None
    dated: bool = True
    """The reporter gave its time."""
    doubt: str | None = None
    """What makes the counts themselves an estimate, in words for the channel."""


def of_records(records: Iterable[SpendRecord], now: int) -> list[Call]:
    return [
        Call(
            place,
            record.provider,
            record.model,
            (record.id, *record.aliases),
            now if record.at is None else to_micros(record.at),
            record.usage,
            stated=None if record.usd is None else to_nanos(record.usd),
            task_id=record.task_id,
            service_tier=record.service_tier,
            dated=record.at is not None,
        )
        for place, record in enumerate(records)
    ]


def of_series(all_series: Iterable[UsageSeries]) -> list[Call]:
    calls: list[Call] = []
    for series in all_series:
        all_ids = zip(series.ids, *series.aliases, strict=True)
        for ids, at, *values in zip(all_ids, series.at_micros, *series.usage.values(), strict=True):
            usage = dict(zip(series.usage, values, strict=True))
            calls.append(Call(len(calls), series.provider, series.model, ids, at, usage))
    return calls
