"""Periods as people write them: `March`, `Q1 2026`, `4 July 2025`, `last 30 days`."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from towline.core.query.language import periods
from towline.core.query.plain.subject import NotUnderstood, Subject
from towline.core.query.plain.vocabulary import MONTHS, SMALL_NUMBERS

_MONTH = f"(?P<month>{'|'.join(MONTHS)})"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_YEAR = r"(?: ,| of| in)? (?P<year>(?:19|20)[0-9]{2})"
_QUARTERS = ("first", "second", "third", "fourth")
_CALENDAR = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>[0-9]{4})[-/](?P<month>[0-9]{1,2})(?:[-/](?P<day>[0-9]{1,2}))?",
        r"(?P<year>[0-9]{4})[- ]q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])(?:{_YEAR})?",
        rf"(?P<quarter>{'|'.join(_QUARTERS)}) quarter(?:{_YEAR})?",
        rf"{_MONTH}(?: {_DAY})?(?:{_YEAR})?",
        rf"{_DAY}(?: of)? {_MONTH}(?:{_YEAR})?",
    )
]
_RELATIVE = re.compile(
    r"(?:last|past) [0-9]+ (?:hour|day|week|month|quarter|year)s?"
    r"|(?:this|last|previous) (?:week|month|quarter|year)"
    r"|(?:last|past) hour|today|yesterday|(?:week|month|quarter|year) to date|[mqy]td"
)


class Period(NamedTuple):
    """A period of the calendar, whose year may be open, or else one that is counted from now."""

    year: int | None = None
    month: int = 1
    day: int = 1
    grain: str | None = "year"
    """None if it is not one whole period of the calendar."""
    relative: str | None = None

    def in_year(self, year: int) -> tuple[date, date]:
        try:
            return periods.period_of(date(year, self.month, self.day), self.grain or "day")
        except ValueError:
            raise NotUnderstood(f"There is no such day as {year}-{self.month:02}-{self.day:02}.") from None


def read_period(words: list[str]) -> Period | None:
    text = " ".join(str(SMALL_NUMBERS.get(word, word)) for word in words)
    text = re.sub(r"^past (?=(?:day|week|month|quarter|year)$)", "past 1 ", text)
    text = re.sub(r"^so far this (\w+)$|^this (\w+) so far$", r"\1\2 to date", text)
    if _RELATIVE.fullmatch(text):
        whole = {"today": "day", "yesterday": "day"}.get(text)
        if match := re.fullmatch("(?:this|last|previous) (week|month|quarter|year)", text):
            whole = match[1]
        return Period(grain=whole, relative=text)
    for pattern in _CALENDAR:
        if match := pattern.fullmatch(" ".join(words)):
            parts = match.groupdict()
            year = int(parts["year"]) if parts["year"] else None
            if quarter := parts.get("quarter"):
                number = int(quarter) - 1 if quarter.isdigit() else _QUARTERS.index(quarter)
                return Period(year, number * 3 + 1, grain="quarter")
            month = MONTHS.get(parts["month"]) or int(parts["month"])
            return (
                Period(year, month, int(parts["day"]), "day")
                if parts.get("day")
                else Period(year, month, grain="month")
            )
    return None


def bounds(
    period: Period, text: str, subject: Subject, field: str, *, since: bool = False
) -> tuple[date, date]:
    """The first day and the first day after. With no year, it is the data's only such period."""
    if period.relative:
        if (found := periods.bounds(period.relative, subject.now)) is None:
            raise NotUnderstood(f'"{text}" is not a period.')
        return found
    if period.year:
        return period.in_year(period.year)
    today, days = subject.now.date(), subject.days(field)
    latest = today.year - ((period.month, period.day) > (today.month, today.day))
    years = []
    for year in sorted({day.year for day in days}, reverse=True):
        with suppress(NotUnderstood):
            start, end = period.in_year(year)
            if start <= days[-1] and days[0] < end:
                years.append(year)
    if not years or (since and days[-1] > today - timedelta(days=365)):
        return period.in_year(latest)
    why = f'The data has more than one "{text}".'
    chosen = subject.choose("meaning", text, why, "Which is meant?", [f"{text} {year}" for year in years])
    return period.in_year(int(chosen.split()[-1]))
