"""The stretch of time that a budget counts: a rolling window, or a day, week or month of the calendar."""

from datetime import date, timedelta
from typing import NamedTuple

from towline.core.base.clock import SECOND, to_datetime
from towline.core.base.units import spell_window
from towline.core.ledger.books.sums import FOREVER
from towline.core.ledger.calendar import CalendarPeriod, day_start, first_day
from towline.core.ledger.config import LedgerConfig
from towline.core.store.transaction import Tx

DEFAULT_WINDOW_SECONDS = 18_000
MAX_WINDOW_SECONDS = 31 * 86_400
PERIOD_SECONDS: dict[CalendarPeriod, int] = {"day": 86_400, "week": 7 * 86_400, "month": 31 * 86_400}


def window_start(at: int, window_seconds: int) -> int:
    """An entry leaves the window at the moment it is as old as the window is long."""
    return at - window_seconds * SECOND + 1


class Window(NamedTuple):
    seconds: int = DEFAULT_WINDOW_SECONDS
    """Of a calendar period, only its usual length."""
    period: CalendarPeriod | None = None

    def start(self, tx: Tx, at: int) -> int:
        """The earliest spend that counts at a time."""
        if self.period is None:
            return window_start(at, self.seconds)
        return _midnight(tx, first_day(_date(tx, at), self.period))

    def stretches(self, tx: Tx, at: int) -> list[tuple[int, int]]:
        """The dates of the spend that counts at a time, each as from and up to."""
        start = self.start(tx, at)
        if not tx.clock_was_ahead:
            return [(start, FOREVER)]
        # What was booked while the clock was ahead is dated in the future, and leaves after one window too.
        return [(start, tx.now + 1), (max(start + tx.clock_was_ahead, tx.now + 1), FOREVER)]

    def leaves_at(self, tx: Tx, spent_at: int) -> int:
        """When spend stops counting."""
        if self.period is None:
            return spent_at + self.seconds * SECOND
        in_the_next = first_day(_date(tx, spent_at), self.period) + timedelta(seconds=self.seconds)
        return _midnight(tx, first_day(in_the_next, self.period))

    @property
    def name(self) -> str:
        """What follows "per"."""
        return f"calendar {self.period}" if self.period else spell_window(self.seconds)

    @property
    def so_far(self) -> str:
        """What follows "has spent $5"."""
        if self.period is None:
            return f"in the last {self.name}"
        return "today" if self.period == "day" else f"this {self.period}"


def _date(tx: Tx, at: int) -> date:
    return to_datetime(at).astimezone(tx.config[LedgerConfig].spend.time_zone).date()


def _midnight(tx: Tx, day: date) -> int:
    return day_start(day, tx.config[LedgerConfig].spend.time_zone)
