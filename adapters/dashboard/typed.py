"""Amounts and lengths of time from a dialog's field, read as Slack and the CLI read them."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from towline.core.base.clock import SECOND
from towline.core.base.errors import Invalid
from towline.core.base.models import MAX_USD
from towline.core.base.units import Misread, dollars, format_usd, read_dollars, read_duration, spell_duration
from towline.core.ledger.throttle.overrides import MAX_BYPASS_SECONDS, MAX_PAUSE_SECONDS

MAX_QUOTED_CHARS = 60

_LONGEST = {"bypass": MAX_BYPASS_SECONDS, "pause": MAX_PAUSE_SECONDS}


class Typed(BaseModel):
    kind: Literal["dollars", "bypass", "pause"]
    text: str


def read_typed(typed: Typed) -> str | int:
    """Dollars as a decimal string, or the seconds of a bypass or a pause. Every character must be used."""
    text = " ".join(typed.text.split())
    try:
        return format_usd(_amount(text)) if typed.kind == "dollars" else _seconds(text, _LONGEST[typed.kind])
    except Misread as error:
        raise Invalid(str(error)) from None


def _amount(text: str) -> Decimal:
    found = read_dollars(text)
    if found is None or found[1] not in ("", "."):
        raise Invalid(f"{_quoted(text)} is not an amount of dollars. Write it as 200, $1,000, 49.50 or 2k.")
    if found[0] > MAX_USD:
        raise Invalid(f"The amount must be at most {dollars(Decimal(MAX_USD))}.")
    return found[0]


def _seconds(text: str, longest: int) -> int:
    found = read_duration(text)
    if found is None or found[1]:
        raise Invalid(f"{_quoted(text)} is not a length of time. Write it as 30m, 2h or 1d.")
    if not 1 <= found[0] <= longest:
        raise Invalid(f"The time must be from 1 second to {spell_duration(longest * SECOND)}.")
    return round(found[0])


def _quoted(text: str) -> str:
    return f"“{text[:MAX_QUOTED_CHARS]}{'…' if len(text) > MAX_QUOTED_CHARS else ''}”"
