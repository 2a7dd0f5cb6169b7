"""Time inside the server: whole microseconds since the Unix epoch."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], int]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def system_clock() -> int:
    return time.time_ns() // 1000


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def spell_duration(micros: int) -> str:
    """A length of time as a person says it: "40 seconds", "12 minutes", "3 hours"."""
    units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"))
    unit, name = next(
        (pair for pair in units if micros >= 2 * pair[0] or micros == pair[0]), (SECOND, "second")
    )
    count = max(1, round(micros / unit))
    return f"{count} {name}{'' if count == 1 else 's'}"
