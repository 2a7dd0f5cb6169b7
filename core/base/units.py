"""Amounts and times as people read them."""

import re
from decimal import Decimal

from towline.core.base.clock import DAY, SECOND, spell_duration, to_datetime
from towline.core.base.models import format_usd, to_usd
from towline.core.ledger.config import LedgerConfig
from towline.core.store.transaction import Tx

MOMENT = re.compile(r"(?:at )?\d\d:\d\d:\d\d \S+(?: on \d{4}-\d\d-\d\d)?(?= \(in )")
"""Finds the time in `moment_words`, for a front end that can give it in the reader's own zone."""


def dollars(nanos: int) -> str:
    """To the cent, unless that would make something look like nothing."""
    amount = to_usd(nanos)
    return f"${format_usd(amount)}" if 0 < amount < Decimal("0.01") else f"${amount:,.2f}"


def window_words(seconds: int) -> str:
    """As in "in the last 5 hours" and "in the last hour"."""
    return spell_duration(seconds * SECOND).removeprefix("1 ")


def moment_words(tx: Tx, at: int) -> str:
    local = to_datetime(at).astimezone(tx.config[LedgerConfig].spend.time_zone)
    day = f" on {local:%Y-%m-%d}" if at - tx.now >= DAY else ""
    return f"{local:%H:%M:%S %Z}{day} (in {spell_duration(at - tx.now)})"


_VERBS = {"was": ("was", "were"), "is": ("is", "are"), "has": ("has", "have")}


def many(count: int, noun: str, verb: str | None = None) -> str:
    """A count that agrees with its noun and verb: 1 lease was, 1,200 leases were."""
    parts = [f"{count:,}", noun and noun + "s" * (count != 1), verb and _VERBS[verb][count != 1]]
    return " ".join(part for part in parts if part)
