"""Days, weeks and months, for budgets and reports. A week begins on Monday."""

from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from towline.core.base.clock import to_micros

CalendarPeriod = Literal["day", "week", "month"]


def first_day(day: date, period: CalendarPeriod) -> date:
    if period == "month":
        return day.replace(day=1)
    return day - timedelta(days=day.weekday()) if period == "week" else day


def day_start(day: date, zone: ZoneInfo) -> int:
    return to_micros(datetime.combine(day, time(), zone))
