"""Dates and business days."""

from datetime import date as Date
from typing import Annotated, Any, Literal

from towline.core.query.functions.declaring import AtMost, Day, Labels, Module, Range
from towline.core.query.functions.helpers import as_days
from towline.core.query.functions.libraries import np, pandas

module = Module("dates", "Days, months and business days. Dates are written 2026-03-14.", paired=False)

Steps = Annotated[int, Range(-100_000, 100_000)]
Holidays = Annotated[Labels, AtMost(10_000)]
Weekend = Literal["sat_sun", "fri_sat", "sun"]

_WORKED = {"sat_sun": "1111100", "fri_sat": "1111001", "sun": "1111110"}


def _calendar(holidays: Any, weekend: str) -> Any:
    return np.busdaycalendar(_WORKED[weekend], as_days(holidays))


def _months_later(date: str, months: int) -> Any:
    return pandas.Timestamp(Date.fromisoformat(date)) + pandas.DateOffset(months=months)


@module.function("date difference", "how many days")
def days_between(start: Day, end: Day) -> int:
    """Days from one date to another."""
    return (Date.fromisoformat(end) - Date.fromisoformat(start)).days


@module.function("age", "tenure")
def months_between(start: Day, end: Day) -> int:
    """Whole months from one date to another."""
    first, last = sorted([Date.fromisoformat(start), Date.fromisoformat(end)])
    months = (last.year - first.year) * 12 + last.month - first.month
    if _months_later(first.isoformat(), months).date() > last:
        months -= 1
    return months if start <= end else -months


@module.function("yearfrac", "day count")
def year_fraction(start: Day, end: Day, days_in_year: Literal["365", "360"] = "365") -> float:
    """Years from one date to another, as the actual days over a year of fixed length."""
    return days_between(start, end) / int(days_in_year)


@module.function()
def add_days(date: Day, days: Steps) -> Day:
    """The date some days later."""
    return Date.fromordinal(Date.fromisoformat(date).toordinal() + days).isoformat()


@module.function("edate")
def add_months(date: Day, months: Steps) -> Day:
    """The date some months later, or that month's last day if it is shorter."""
    return str(_months_later(date, months).date())


@module.function("eomonth", "month end")
def end_of_month(date: Day, months: Steps = 0) -> Day:
    """The last day of a date's month, or of one some months later."""
    later = _months_later(date, months)
    return str(later.date().replace(day=later.days_in_month))


@module.function("day of the week")
def weekday(date: Day) -> int:
    """A date's weekday, from 1 for Monday to 7 for Sunday."""
    return Date.fromisoformat(date).isoweekday()


@module.function("working days", "networkdays")
def business_days(start: Day, end: Day, holidays: Holidays = (), weekend: Weekend = "sat_sun") -> int:  # type: ignore[assignment]
    """Business days from one date to another, both included, as a spreadsheet's NETWORKDAYS."""
    first, last = np.sort(as_days([start, end]))
    count = int(np.busday_count(first, last + 1, busdaycal=_calendar(holidays, weekend)))
    return count if start <= end else -count


@module.function("workday", "due date", "working days later")
def add_business_days(date: Day, days: Steps, holidays: Holidays = (), weekend: Weekend = "sat_sun") -> Day:  # type: ignore[assignment]
    """The date some business days later, as a spreadsheet's WORKDAY."""
    if not days:
        return Date.fromisoformat(date).isoformat()
    roll: Any = "backward" if days > 0 else "forward"
    return str(np.busday_offset(as_days([date])[0], days, roll, busdaycal=_calendar(holidays, weekend)))
