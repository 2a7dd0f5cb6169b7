"""Whether the server's clock agrees with this machine's, and what its jumps have left behind."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from towline.cli.doctor.finding import Finding
from towline.core.base.clock import DAY, MINUTE, SECOND, system_clock, to_micros
from towline.core.base.units import spell_duration
from towline.sdk.errors import ApiError

MAX_DIFFERENCE = 2 * MINUTE


def check(call: Callable[..., dict[str, Any]]) -> Iterator[Finding]:
    try:
        clock = call("clock.status")
    except ApiError as error:
        if error.code != "unknown_operation":
            raise
        return
    now = datetime.fromisoformat(clock["now"])
    shown = f"The server's time is {now:%Y-%m-%d %H:%M} UTC"
    if abs(difference := to_micros(now) - system_clock()) > MAX_DIFFERENCE:
        how = f"{spell_duration(abs(difference))} {'ahead of' if difference > 0 else 'behind'}"
        advice = "Correct the clock that is wrong. On PostgreSQL, the server uses the database's."
        yield Finding("clock", "fault", f"{shown}, which is {how} this machine's. {advice}")
    else:
        yield Finding("clock", "ok", f"{shown}.")
    if back := round(clock["went_back_seconds"] * SECOND):
        effect = "What was recorded before then keeps the date that the clock showed."
        yield Finding("clock", "note", f"It was set back by {spell_duration(back)}. {effect}")
    if (skipped := round(clock["unwitnessed_seconds"] * SECOND)) > DAY:
        cause = f"It skipped {spell_duration(skipped)}, or no server ran for that long."
        advice = "Retention does not count that time yet. If the date is wrong, correct it."
        yield Finding("clock", "note", f"{cause} {advice}")
