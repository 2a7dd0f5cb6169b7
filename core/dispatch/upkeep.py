"""What the store needs done now and then, and how its clock stands."""

from datetime import datetime

from towline.core.base.caller import TEAM
from towline.core.base.clock import SECOND, to_datetime
from towline.core.base.models import Nothing, Output
from towline.core.registry import periodic, read
from towline.core.store import timekeeping
from towline.core.store.transaction import AHEAD, DOUBTED, Tx


class ClockStatus(Output):
    now: datetime
    """On PostgreSQL this is the database's time, which all replicas share."""
    unwitnessed_seconds: float
    """Time that the clock skipped, or in which no server ran. Retention does not count it yet."""
    went_back_seconds: float
    """How far the clock was set back, for as long as records may bear dates that are still to come."""
    steps_back: int
    """How often it has been set back by more than two minutes."""


@read("clock.status", TEAM)
def clock_status(tx: Tx, args: Nothing) -> ClockStatus:
    """The server's time, and the jumps of its clock that still have an effect."""
    return ClockStatus(
        now=to_datetime(tx.now),
        unwitnessed_seconds=tx.counter(DOUBTED) / SECOND,
        went_back_seconds=tx.counter(AHEAD) / SECOND,
        steps_back=tx.counter(timekeeping.STEPS_BACK),
    )


@periodic(every_seconds=10)
def witness_the_time(tx: Tx) -> None:
    timekeeping.witness(tx)


@periodic(every_seconds=60)
def give_back_disk(tx: Tx) -> None:
    tx.give_back_disk()
