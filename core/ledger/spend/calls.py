"""Reports of usage as they arrive, and gathered by model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from towline.core.base.clock import to_micros
from towline.core.base.models import MAX_NAME_CHARS, Id, Input, Name, UsdAmount, storable, to_nanos
from towline.core.ledger.spend.columns import Columns

MAX_ALIASES = 8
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
UsageColumns = dict[str, list[Any]]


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


class UsageSeries(Input):
    """Responses of one model. Each list has one item for each, which means what it does in a record."""

    provider: Name
    model: Name
    ids: Names
    aliases: list[Names] = Field(default_factory=list, max_length=MAX_ALIASES)
    """A list for each further id that the responses have, such as one of their request ids."""
    at_micros: list[Annotated[int, Field(gt=-(2**63), lt=2**63)]] = Field(max_length=MAX_RESPONSES)
    """When each request was made, in microseconds since 1970."""
    usage: UsageColumns
    """A list for each field that the usage objects have, such as `{"input_tokens": [20, 35]}`."""

    @model_validator(mode="after")
    def _same_length(self) -> Self:
        if {len(self.at_micros), *map(len, self.aliases), *map(len, self.usage.values())} != {len(self.ids)}:
            raise ValueError("at_micros, and each list in aliases and usage, must be as long as ids")
        return self


@dataclass
class Calls(Columns):
    """What some reports say of calls of one model."""

    provider: str | None
    model: str | None
    task_id: int | None
    service_tier: str | None
    places: list[int]
    """Where each report stands in its batch."""
    ids: tuple[list[str], ...]
    """The names, and then a column for each alias."""
    at: list[int]
    usage: UsageColumns | None
    stated: list[int] | None
    """The cost, where the reporter gave it."""

    def __len__(self) -> int:
        return len(self.places)

    def field(self, name: str) -> list[Any]:
        """Of the usage objects."""
        return (self.usage or {}).get(name) or [None] * len(self)


def transposed(objects: Sequence[dict[str, Any]], fields: Iterable[str]) -> UsageColumns:
    return {name: [one.get(name) for one in objects] for name in fields}


def of_records(records: Sequence[SpendRecord], now: int) -> list[Calls]:
    alike = defaultdict(list)
    for place, r in enumerate(records):
        shape = len(r.aliases), r.usage is None, r.usd is None, *(r.usage or ())
        alike[r.provider, r.model, r.task_id, r.service_tier, shape].append(place)
    return [_of_alike(places, [records[place] for place in places], now) for places in alike.values()]


def _of_alike(places: list[int], rows: list[SpendRecord], now: int) -> Calls:
    first = rows[0]
    return Calls(
        first.provider,
        first.model,
        first.task_id,
        first.service_tier,
        places,
        ([row.id for row in rows], *map(list, zip(*(row.aliases for row in rows), strict=True))),
        [now if row.at is None else to_micros(row.at) for row in rows],
        None if first.usage is None else transposed([row.usage or {} for row in rows], first.usage),
        [to_nanos(row.usd) for row in rows if row.usd is not None] or None,
    )


def of_series(series: Iterable[UsageSeries]) -> list[Calls]:
    gathered, start = [], 0
    for one in series:
        places, ids = list(range(start, start + len(one.ids))), (one.ids, *one.aliases)
        gathered.append(
            Calls(one.provider, one.model, None, None, places, ids, one.at_micros, one.usage, None)
        )
        start += len(places)
    return gathered
