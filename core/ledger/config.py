from datetime import time
from decimal import Decimal
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from towline.core.base.config import ConfigPart, Section
from towline.core.base.models import UsdAmount

Rate = Annotated[Decimal, Field(ge=0, le=100_000, decimal_places=9)]


class Price(Section):
    """Dollars per million tokens. A cache rate left out is the rate of what contains it."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None


CAUTIOUS = Price(
    input=Decimal(15),
    output=Decimal(75),
    cache_read=Decimal("1.5"),
    cache_write=Decimal("18.75"),
    cache_write_1h=Decimal(30),
)


class Spend(Section):
    warn_percent: int = Field(default=80, ge=1, le=100)
    stop_percent: int = Field(default=110, ge=0, le=100_000)
    """At this share of a limit, running work is halted. 0 never halts it."""
    default_estimate_usd: UsdAmount = Field(default=Decimal(1), gt=0)
    """For a task with no estimate, until some tasks have finished."""
    count_flat_rate: bool = True
    """Whether budgets count the notional dollars of tokens on a flat-rate plan."""
    digest_at: time | None = None
    """When to post the daily digest. Without it there is none."""
    time_zone: ZoneInfo = ZoneInfo("UTC")
    """Of calendar budgets, the digest, days in reports, and times in refusals."""
    fallback_price: Price = CAUTIOUS
    """For a model with no known price or family."""
    prices_url: str | None = Field(default=None, pattern=r"^https?://")
    """Where a newer price list is fetched from. By default, the one that genai-prices publishes."""
    refresh_prices_hours: int | None = Field(default=None, ge=1, le=24 * 366)
    """How often to fetch it. Without this, it is fetched only when an operator asks."""

    @field_validator("stop_percent")
    @classmethod
    def _not_below_the_limit(cls, percent: int) -> int:
        if 0 < percent < 100:
            raise ValueError("give 100 or more, or 0 never to halt running work")
        return percent


class LedgerConfig(ConfigPart):
    spend: Spend = Spend()
    prices: dict[str, Price] = Field(default_factory=dict)
    """By model or `provider/model`, with `*` for any text. The first match replaces the published price."""
