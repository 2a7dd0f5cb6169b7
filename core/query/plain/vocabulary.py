"""The English that is understood whatever the source. Phrases are separated by commas."""

import calendar
from collections.abc import Mapping, Sequence
from typing import Any

from towline.core.query.language.spec import AGGREGATION_WORDS


def _split(phrases: str) -> list[str]:
    return [phrase.strip() for phrase in phrases.split(",")]


def _words(phrases: str) -> frozenset[str]:
    return frozenset(_split(phrases))


VERBS = _words("is, are, was, were, be, been, has, have, had, having, do, does, did")
LINKS = VERBS | _words(
    "the, a, an, of, in, on, at, for, from, with, within, during, among, across, into, where, that, whose, "
    "there, it, its, their, we, our, please, all, any, s, "
    "in total, in all, overall, altogether, ever, of all time, so far"
)
"""Words that join the others and add nothing."""
FILLERS = _words(
    "data, dataset, table, recorded, observed, counted, measured, listed, located, found, live, lives, "
    "get, got, see, saw, seen, make, made, come, came, sell, sold, use, used, "
    "exist, named, called, break down, breakdown, calculate, compute"
)
"""Words that add nothing, unless the source has a field or a value with that word in it."""
OF_A_FIELD = _words("value, values, value of, values of, amount of")
"""Words that add nothing beside a field. `The value of orders` is not their number."""

_KINDS: dict[str, dict[Any, str]] = {
    "ask": {
        None: "what, which, show, show me, show us, list, give me, tell me, find, display, can you, "
        "could you",
    },
    "count": {None: "how many, number of, total number of, count, total count, how often, no of"},
    "how much": {None: "how much"},
    "distinct": {None: "distinct, different, unique, types of, kinds of"},
    "rows": {None: "rows, row, records, record, entries, entry, observations, times"},
    "aggregation": {
        "sum": "sum, total",
        "avg": "avg, average, mean",
        "median": "median",
        "min": "min, minimum, earliest",
        "max": "max, maximum, latest, most recent",
        "stddev": "standard deviation, stddev, std, stdev, std dev",
    },
    "on average": {None: "on average"},
    "by": {
        "by": "by, each, by each, every, broken down by, grouped by, group by, split by",
        "per": "per",
    },
    "top": {"desc": "top", "asc": "bottom"},
    "superlative": {
        "desc": "highest, most, greatest, best, largest, biggest, longest",
        "asc": "lowest, least, fewest, smallest, shortest",
    },
    "commonest": {
        "desc": "most common, most frequent, most often, commonest",
        "asc": "least common, least frequent, rarest",
    },
    "comparison": {
        "gt": ">, over, above, more than, greater than, higher than, larger than, bigger than, longer than, "
        "exceeding, exceed, exceeds, exceeded",
        "gte": ">=, ≥, at least, no less than",
        "lt": "<, under, below, less than, fewer than, lower than, smaller than, shorter than",
        "lte": "<=, ≤, at most, no more than",
        "eq": "=, ==, equals, equal to, exactly",
        "ne": "!=, <>, ≠",
    },
    "or more": {
        "gte": "or more, or above, or higher, or over",
        "lte": "or less, or fewer, or below, or lower",
    },
    "when": {"since": "since", "after": "after", "before": "before, prior to", "until": "until, till, up to"},
    "onwards": {None: "onwards, onward, and later, or later"},
    "between": {None: "between"},
    "to": {None: "to, through"},
    "and": {"and": "and, &", "or": "or", "versus": "vs, versus, compared to, compared with"},
    "compare": {None: "compare"},
    "combined": {None: "combined, together"},
    "not": {
        None: "not, excluding, except, other than, apart from, outside, but not, non, "
        "aren't, isn't, wasn't, weren't"
    },
    "missing": {None: "missing, empty, blank, null, unknown"},
    "no": {None: "no, without"},
    "contains": {None: "contains, contain, containing"},
    "share": {None: "share, percent, percentage, proportion, fraction, %"},
    "transform": {
        "change": "change",
        "percent_change": "growth, growth rate, percent change, percentage change, % change",
        "running_total": "running total, cumulative",
    },
    "correlation": {None: "correlation, correlated, correlate"},
    "grain": {grain: f"{grain}, {grain}s" for grain in ("hour", "day", "week", "month", "quarter", "year")},
    "cadence": {
        "hour": "hourly",
        "day": "daily, day over day",
        "week": "weekly, week over week",
        "month": "monthly, month over month, month on month",
        "quarter": "quarterly, quarter over quarter",
        "year": "yearly, annual, annually, year over year, year on year",
    },
    "part": {
        "weekday": "weekday, day of the week, day of week, days of the week",
        "month": "month of the year, month of year, calendar month",
        "hour": "hour of the day, hour of day",
        "day": "day of the month, day of month",
    },
    "weekdays": {
        (1, 2, 3, 4, 5): "weekdays",
        (6, 7): "weekend, weekends",
        **{
            (number,): f"{day}days"
            for number, day in enumerate(("mon", "tues", "wednes", "thurs", "fri", "satur", "sun"), 1)
        },
    },
}
KEYWORDS: dict[str, tuple[str, Any]] = {
    phrase: (kind, meaning)
    for kind, meanings in _KINDS.items()
    for meaning, phrases in meanings.items()
    for phrase in _split(phrases)
} | {",": ("and", ",")}

ADJECTIVES = {
    "heaviest": ("weight", "superlative", "desc"),
    "lightest": ("weight", "superlative", "asc"),
    "heavier than": ("weight", "comparison", "gt"),
    "lighter than": ("weight", "comparison", "lt"),
    "most expensive": ("price", "superlative", "desc"),
    "cheapest": ("price", "superlative", "asc"),
    "cheaper than": ("price", "comparison", "lt"),
}
"""Words that name a field and say something of it."""

OF_TOTALS = _words("highest, lowest, best, most, least, fewest, greatest, top, bottom")
"""`The highest revenue` of a region is its total. Its `largest amount` may be a single row's."""

MONTHS = {
    name.lower(): number
    for number in range(1, 13)
    for name in (calendar.month_name[number], calendar.month_abbr[number])
} | {"sept": 9}
SMALL_NUMBERS = {
    word: number
    for number, word in enumerate(_split("zero, one, two, three, four, five, six, seven, eight, nine, ten"))
}

SAME_WORDS = {
    **AGGREGATION_WORDS,
    "temperature": "temp",
    "quantity": "qty",
    "amount": "amt",
    "mass": "weight",
    "weigh": "weight",
    "weighing": "weight",
}
"""Words in a field's name that people write either way."""

UNITS = {
    unit: _words(spellings)
    for unit, spellings in {
        "usd": "$, usd, dollars",
        "eur": "€, eur, euros",
        "gbp": "£, gbp, pounds",
        "g": "g, grams",
        "kg": "kg, kilograms",
        "mm": "mm, millimeters, millimetres",
        "cm": "cm",
        "km": "km",
        "ms": "ms, milliseconds",
        "seconds": "seconds",
        "minutes": "minutes",
    }.items()
}
"""What the end of a field's name may say that it is measured in."""
CURRENCIES = ("usd", "eur", "gbp")

MONEY = _words(
    "revenue, sale, amt, usd, eur, gbp, cost, spend, profit, income, expense, payment, fee, turnover, total"
)
PIECES = _words("unit, qty")
"""Fields that say how many of a thing one row stands for."""
COUNTS = PIECES | _words("token, count, click, visit, view, session")
ADDS_UP = MONEY | COUNTS
"""Fields whose total is what people mean when they name no aggregation, by the last word of their name."""

BUILT_IN_NAMES = {"spend": dict.fromkeys(_split("spend, spent, spending, cost, costs, money"), "usd")}

PEOPLE = _words(
    "rep, agent, customer, client, user, owner, employee, salesperson, seller, buyer, manager, assignee"
)
"""The fields that `who` may ask for."""

_COUNTRIES = dict.fromkeys(_split("us, u.s, usa, united states"), ("US", "USA", "United States"))
_US_STATES = {
    state[3:]: state[:2]
    for state in _split(
        "AL alabama, AK alaska, AZ arizona, AR arkansas, CA california, CO colorado, CT connecticut, "
        "DE delaware, FL florida, GA georgia, HI hawaii, ID idaho, IL illinois, IN indiana, IA iowa, "
        "KS kansas, KY kentucky, LA louisiana, ME maine, MD maryland, MA massachusetts, MI michigan, "
        "MN minnesota, MS mississippi, MO missouri, MT montana, NE nebraska, NV nevada, NH new hampshire, "
        "NJ new jersey, NM new mexico, NY new york, NC north carolina, ND north dakota, OH ohio, "
        "OK oklahoma, OR oregon, PA pennsylvania, RI rhode island, SC south carolina, SD south dakota, "
        "TN tennessee, TX texas, UT utah, VT vermont, VA virginia, WA washington, WV west virginia, "
        "WI wisconsin, WY wyoming"
    )
}
OTHER_SPELLINGS: dict[str, Mapping[str, Sequence[str]]] = {
    "country": _COUNTRIES,
    "state": {name: (code,) for name, code in _US_STATES.items()},
}
"""By the last word of a field's name, what people type and the values that it may stand for."""
