"""The stretch of time that a report covers."""

from datetime import date, datetime, timedelta
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from towline.core.base.clock import SECOND, to_micros
from towline.core.base.models import Name
from towline.core.ledger.books.breakdown import Filters
from towline.core.ledger.books.sums import FOREVER
from towline.core.ledger.calendar import day_start
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.throttle.windows import window_start
from towline.core.store.transaction import Tx

MAX_PERIOD_SECONDS = 100 * 366 * 86_400

Moment = Annotated[AwareDatetime, Field(strict=False)]
Day = Annotated[date, Field(strict=False)]


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, OSError, ValueError):
        raise ValueError("this is not a time zone such as Europe/Paris") from None


TimeZone = Annotated[Name, AfterValidator(_known_zone)]


def check_period(period_seconds: int | None, since: datetime | None, until: datetime | None) -> None:
    if since and period_seconds:
        raise ValueError("give since or period_seconds, not both")
    if since and until and since > until:
        raise ValueError("since is after until")


class Selection(Filters):
    period_seconds: int | None = Field(default=None, ge=1, le=MAX_PERIOD_SECONDS)
    """This far back from `until`, or from now."""
    since: Moment | None = None
    until: Moment | None = None
    """Up to but not including this time."""
    first_day: Day | None = None
    """Nothing from before this day."""
    last_day: Day | None = None
    """Nothing from after this day."""
    time_zone: TimeZone | None = None
    """Where days begin. By default, the config's."""

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        check_period(self.period_seconds, self.since, self.until)
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("the first day is after the last")
        return self

    def zone(self, tx: Tx) -> ZoneInfo:
        return ZoneInfo(self.time_zone) if self.time_zone else tx.config[LedgerConfig].spend.time_zone

    def stretch(self, tx: Tx, default_seconds: int = MAX_PERIOD_SECONDS) -> tuple[int, int]:
        until = min(max(0, to_micros(self.until)), FOREVER) if self.until else FOREVER
        names_days = self.first_day or self.last_day
        seconds = self.period_seconds or (MAX_PERIOD_SECONDS if names_days else default_seconds)
        if self.since:
            since = to_micros(self.since)
        else:
            since = until - seconds * SECOND if self.until else window_start(tx.now, seconds)
        if self.first_day:
            since = max(since, day_start(self.first_day, self.zone(tx)))
        if self.last_day and self.last_day < date.max:
            until = min(until, max(0, day_start(self.last_day + timedelta(days=1), self.zone(tx))))
        return min(max(0, since), until), until
