"""Time zones, and the stretch of time that a period such as `last_30_days` means."""

import re
from bisect import bisect_left
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

EXAMPLES = [
    *("today", "yesterday", "last_7_days", "last_30_days", "this_month", "last_month"),
    *("last_quarter", "year_to_date", "2026-Q1", "2026-03"),
]

_DAY_SECONDS = 86_400
_SECONDS = {"hour": 3_600, "day": _DAY_SECONDS, "week": 7 * _DAY_SECONDS}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_UNIT = "(day|week|month|quarter|year)"
_OTHER_NAMES = {
    "today": "this_day",
    "yesterday": "last_day",
    "last_hour": "last_1_hours",
    "past_hour": "last_1_hours",
    "mtd": "month_to_date",
    "qtd": "quarter_to_date",
    "ytd": "year_to_date",
}


@cache
def zones() -> dict[str, str]:
    """Each zone's name by its lower case. The machine's own zone is left out: it differs between replicas."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def zone_named(name: str) -> str | None:
    return "UTC" if name.upper() == "UTC" else zones().get(name.strip().lower().replace(" ", "_"))


@lru_cache(maxsize=4_096)
def offsets(zone: str, year: int) -> list[tuple[int, int]]:
    """The start of a year and each change of the clocks in it, with the offset from then on. In seconds."""
    rules = ZoneInfo(zone)

    def offset(second: int) -> int:
        return int((datetime.fromtimestamp(second, rules).utcoffset() or timedelta()).total_seconds())

    year = min(max(year, date.min.year + 1), date.max.year - 1)
    start, end = (int(datetime(each, 1, 1, tzinfo=UTC).timestamp()) for each in (year, year + 1))
    found = [(start, offset(start))]
    for day in range(start, end, _DAY_SECONDS):
        if (after := offset(day + _DAY_SECONDS)) != found[-1][1]:
            later = bisect_left(range(day, day + _DAY_SECONDS), True, key=lambda at: offset(at) == after)
            found.append((day + later, after))
    return found


def periods_apart(one: str, other: str, grain: str) -> int:
    """How many steps of a grain lie between the starts of two of its periods."""
    first, second = datetime.fromisoformat(one), datetime.fromisoformat(other)
    if grain in _MONTHS:
        return abs((second.year - first.year) * 12 + second.month - first.month) // _MONTHS[grain]
    return round(abs(second - first).total_seconds() / _SECONDS[grain])


def _shift(day: date, unit: str, count: int) -> date:
    if unit not in _MONTHS:
        return day + timedelta(days=count * (7 if unit == "week" else 1))
    year, month = divmod(day.year * 12 + day.month - 1 + count * _MONTHS[unit], 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def _start(day: date, unit: str) -> date:
    if unit in _MONTHS:
        return day.replace(month=day.month - (day.month - 1) % _MONTHS[unit], day=1)
    return day - timedelta(days=day.weekday() if unit == "week" else 0)


def _whole(start: date, unit: str) -> tuple[date, date]:
    return start, _shift(start, unit, 1)


def period_of(day: date, unit: str) -> tuple[date, date]:
    """The first day of the period that a day is in, and the first day after it."""
    start = _start(day, unit)
    try:
        return _whole(start, unit)
    except (ValueError, OverflowError):
        return start, date.max


def bounds(period: str, now: datetime) -> tuple[date, date] | None:
    """The first day of a period and the first day after it, or instants for a number of hours.

    `now` is in the query's zone. Within one minute the answer does not change.
    """
    name = re.sub(r"[\s_]+", "_", period.strip().lower())
    name, today = _OTHER_NAMES.get(name, name), now.date()
    try:
        if match := re.fullmatch(r"(?:last|past)_([1-9][0-9]{0,5})_hours?", name):
            end = now.astimezone(UTC).replace(second=0, microsecond=0) + timedelta(minutes=1)
            return end - timedelta(hours=int(match[1])), end
        if match := re.fullmatch(rf"(?:last|past)_([1-9][0-9]{{0,5}})_{_UNIT}s?", name):
            return _shift(_shift(today, "day", 1), match[2], -int(match[1])), _shift(today, "day", 1)
        if match := re.fullmatch(f"(this|last|previous)_{_UNIT}", name):
            return _whole(_shift(_start(today, match[2]), match[2], -(match[1] != "this")), match[2])
        if match := re.fullmatch(f"{_UNIT}_to_date", name):
            return _start(today, match[1]), _shift(today, "day", 1)
        if match := re.fullmatch(r"([0-9]{4})[-_]?q([1-4])", name):
            return _whole(date(int(match[1]), int(match[2]) * 3 - 2, 1), "quarter")
        if match := re.fullmatch(r"([0-9]{4})(?:-([0-9]{2})(?:-([0-9]{2}))?)?", name):
            unit = "day" if match[3] else "month" if match[2] else "year"
            return _whole(date(*map(int, match.groups("1"))), unit)
    except (ValueError, OverflowError):
        pass
    return None
