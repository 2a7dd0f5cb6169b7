"""Dollars, lengths of time and counts, as people type them and as they are shown, in Slack and the CLI alike.

The `towline` command loads this at every start, so it imports only the standard library and `clock`.
"""

import re
from decimal import Decimal

from towline.core.base.clock import DAY, HOUR, MINUTE, SECOND

NANOS_PER_USD = 10**9

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
DURATION_PART = (
    r"(\d+(?:[.,]\d{1,2})?|\.\d{1,2})\s?((?:second|sec|minute|min|hour|hr|day|week|wk)s?|[smhdw])(?![a-z])"
)
_DURATION = re.compile(
    rf"(?:for\s+)?(?:{DURATION_PART}\s*){{1,4}}[,:]?(?:(?<=\s)|(?!\S))", re.IGNORECASE | re.ASCII
)
_NEARLY_A_DURATION = re.compile(
    r"(?:for\s+)?(?:[-–—−]?[\d.,:]+\s*$|[-–—−]?\d[\d.,]*[smhdw]\d*(?!\S)|\d+\s?(?:ms|mo|month|y|yr|year)s?\b)",
    re.IGNORECASE,
)
_DOLLARS = re.compile(
    r"(?:\$|us\$|usd)?\s?(?P<number>(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?P<thousands>k)?"
    r"(?:\s?(?:\$|usd|dollars?))?(?=[.,;]?(?:\s|$)|/)",
    re.IGNORECASE | re.ASCII,
)
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MAX_DIGITS = 20
_CENT = Decimal("0.01")


class Misread(ValueError):
    """The text looks like an amount or a length of time, but could mean more than one thing, or nothing."""


def read_dollars(text: str) -> tuple[Decimal, str] | None:
    """The amount that the text begins with, such as `200`, `$1,000` or `1.5k`, and the text after it."""
    found = _DOLLARS.match(text)
    if found is None or len(found["number"]) > _MAX_DIGITS:
        return None
    number = found["number"]
    if _DOTTED_THOUSANDS.fullmatch(number) and not found["thousands"]:
        raise Misread(f"“{number}” could be {number.replace('.', '')} or {number}0. Type the one you mean.")
    amount = Decimal(number.replace(",", "")) * (1_000 if found["thousands"] else 1)
    return amount, text[found.end() :]


def read_duration(text: str) -> tuple[Decimal, str] | None:
    """The seconds that the text begins with, such as `1h30m` or `for 2 hours`, and the text after them."""
    found = _DURATION.match(text)
    if found is None or len(found[0]) > 4 * _MAX_DIGITS:
        if nearly := found or _NEARLY_A_DURATION.match(text):
            raise Misread(f"“{nearly[0].strip()[:60]}” is not a length of time. Write it as 30m, 2h or 1d.")
        return None
    seconds = Decimal(0)
    for number, unit in re.findall(DURATION_PART, found[0].lower()):
        seconds += Decimal(number.replace(",", ".")) * _SECONDS[unit[0]]
    return seconds, text[found.end() :]


def format_usd(amount: Decimal) -> str:
    """Dollars in full, with at least cents: `156.00`, `0.00066`."""
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}"


def to_nanos(usd: Decimal) -> int:
    return round(usd * NANOS_PER_USD)


def to_usd(nanos: int) -> Decimal:
    return Decimal(nanos).scaleb(-9)


def dollars(amount: Decimal | str) -> str:
    """For a reader: to the cent, unless that would show something as nothing. A string is the API's."""
    exact = Decimal(amount)
    size = abs(exact)
    digits = format_usd(size) if 0 < size < _CENT else f"{size:,.2f}"
    return f"-${digits}" if exact < 0 else f"${digits}"


def nanos_as_dollars(nanos: int) -> str:
    return dollars(to_usd(nanos))


def spell_duration(micros: int) -> str:
    """A length of time as a person says it: "40 seconds", "12 minutes", "3 hours"."""
    units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"))
    unit, name = next(
        (pair for pair in units if micros >= 2 * pair[0] or micros == pair[0]), (SECOND, "second")
    )
    count = max(1, round(micros / unit))
    return f"{count} {name}{'' if count == 1 else 's'}"


def spell_window(seconds: int) -> str:
    """As in "in the last 5 hours" and "in the last hour"."""
    return spell_duration(seconds * SECOND).removeprefix("1 ")


_VERBS = {"was": ("was", "were"), "is": ("is", "are"), "has": ("has", "have")}


def many(count: int, noun: str, verb: str | None = None) -> str:
    """A count that agrees with its noun and verb: 1 lease was, 1,200 leases were."""
    parts = [f"{count:,}", noun and noun + "s" * (count != 1), verb and _VERBS[verb][count != 1]]
    return " ".join(part for part in parts if part)
