"""Towline's time follows the clock, which may be wrong and may be corrected.

A small step back is waited out, so time never runs back by a little. A large one is followed, and every
deadline moves with it. A large step forward looks just like a server that was stopped, so it is followed too,
but retention leaves the skipped time out until the clock has kept to it for a week or two.
"""

from functools import cache

import structlog
from sqlalchemy import bindparam, update

from towline.core.base.clock import DAY, MINUTE
from towline.core.base.units import spell_duration
from towline.core.store import deadlines
from towline.core.store.config import LimitsConfig
from towline.core.store.database import Counters
from towline.core.store.schema import metadata
from towline.core.store.sql import Sql
from towline.core.store.transaction import AHEAD, DOUBTED, HIGHEST_TRUSTED, LEFT_AT, Tx

log = structlog.get_logger()

JUMP = 2 * MINUTE
"""A running server stores the time far more often than this."""
TRIAL = 7 * DAY

LAST_WRITE = "now"
STEPS_BACK = "clock_steps_back"
LAST_STEP_BACK = "clock_last_step_back"
_ON_TRIAL = "clock_on_trial"
"""The part of the doubted time that is believed when the trial ends."""
TRIAL_ENDS = "clock_trial_ends"


def read_clock(clock: int, counters: Counters, latest: int, *, writable: bool) -> tuple[int, int]:
    """The time, and how far the clock has jumped since the last write, which is usually 0.

    `latest` is the last time that this server gave out. Only a write can move the deadlines, so for a read
    there is no jump, and the time stands still until a write has followed the clock back.
    """
    last_write = counters.get(LAST_WRITE, clock)
    step = clock - last_write
    jump = step if writable and not -JUMP <= step <= JUMP else 0
    if jump < 0:
        return clock, jump
    now = last_write if step < 0 else clock
    return (latest if now < latest <= now + JUMP else now), jump


def follow(tx: Tx, jump: int) -> None:
    """Take a jump into account. `tx.now` is the time after it."""
    tx.set_counter(TRIAL_ENDS, tx.counter(TRIAL_ENDS) + jump)
    if jump < 0:
        _step_back(tx, -jump)
        return
    tx.set_counter(DOUBTED, tx.counter(DOUBTED) + jump)
    tx.set_counter(AHEAD, max(0, tx.counter(AHEAD) - jump))
    if (step := tx.counter(LAST_STEP_BACK)) and abs(jump - step) <= JUMP:
        # The step back was the mistake, and this undoes it.
        _move_deadlines(tx, step, later_than=0)
        tx.set_counter(LAST_STEP_BACK, 0)


def _step_back(tx: Tx, step: int) -> None:
    before, doubted = tx.now + step, tx.counter(DOUBTED)
    _move_deadlines(tx, -step, later_than=tx.now)
    tx.set_counter(STEPS_BACK, tx.counter(STEPS_BACK) + 1)
    tx.set_counter(LAST_STEP_BACK, step)
    tx.set_counter(AHEAD, tx.counter(AHEAD) + step)
    tx.set_counter(LEFT_AT, max(tx.counter(LEFT_AT), before))
    tx.set_counter(HIGHEST_TRUSTED, max(tx.counter(HIGHEST_TRUSTED), before - doubted))
    tx.set_counter(DOUBTED, max(0, doubted - step))
    tx.set_counter(_ON_TRIAL, min(tx.counter(_ON_TRIAL), tx.counter(DOUBTED)))
    if step > doubted + JUMP:
        # The clock may now be behind. Once it is corrected, what is stored meanwhile will look old.
        longest = max(tx.config[LimitsConfig].retention.model_dump().values())
        tx.set_counter(TRIAL_ENDS, tx.now + longest * DAY)


def _move_deadlines(tx: Tx, by: int, *, later_than: int) -> None:
    """Each then has as long to run as it had, and what had ended stays ended."""
    for statement in _moves():
        tx.send(statement, by=by, later_than=later_than)
    for name in deadlines.COUNTERS:
        if tx.counter(name) > later_than:
            tx.set_counter(name, tx.counter(name) + by)


@cache
def _moves() -> list[Sql]:
    moves = []
    for name in (*deadlines.COLUMNS, *deadlines.ORDERS):
        table, column_name = name.split(".")
        column = metadata.tables[table].c[column_name]
        which = column.is_not(None) if name in deadlines.ORDERS else column > bindparam("later_than")
        moves.append(Sql(update(column.table).where(which).values({column_name: column + bindparam("by")})))
    return moves


def witness(tx: Tx) -> None:
    """Store the time, and believe what the clock has kept to for a whole trial."""
    tx.set_counter(LAST_WRITE, tx.now)
    if tx.now >= tx.counter(TRIAL_ENDS):
        still_doubted = tx.counter(DOUBTED) - tx.counter(_ON_TRIAL)
        tx.set_counter(DOUBTED, still_doubted)
        tx.set_counter(_ON_TRIAL, still_doubted)
        tx.set_counter(TRIAL_ENDS, tx.now + TRIAL)
    if tx.counter(LEFT_AT) and tx.now > tx.counter(LEFT_AT) + tx.counter(AHEAD):
        for name in (AHEAD, LEFT_AT, LAST_STEP_BACK):
            tx.set_counter(name, 0)


def report(jump: int) -> None:
    if jump < 0:
        log.warning(
            "The clock went back. Leases, claims and other deadlines keep the time that they had left",
            by=spell_duration(-jump),
        )
    else:
        log.warning(
            "The clock jumped forward, or no server was running. Retention does not count that time yet",
            by=spell_duration(jump),
        )
