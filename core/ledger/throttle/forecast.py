"""A warning ahead of time: when the cap will be reached if spending goes on as it is."""

from sqlalchemy import bindparam, select, update

from towline.core.base.clock import HOUR, MINUTE, SECOND
from towline.core.base.sentence import Sentence
from towline.core.base.units import nanos_as_dollars
from towline.core.ledger.books import sums
from towline.core.ledger.rows import BudgetRow
from towline.core.ledger.tables import budgets
from towline.core.ledger.throttle.alerts import announce_budget, spent_words, who_and_how_fast
from towline.core.ledger.throttle.balance import IS_BUDGET, Balance, counted, spent_in, which_budget
from towline.core.ledger.throttle.fail_open import guarded
from towline.core.ledger.wording import moment_words
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

LOOK_BACK_PARTS = 20
LOOK_AHEAD_PARTS = 5
"""The rate is that of the last twentieth of the window, and is followed for a fifth of it."""
MAX_STEPS = 20

_BELOW_THE_CAP = Query(select(budgets).where(budgets.c.alerted != "cap"), BudgetRow)
_SAID = Sql(update(budgets).where(*IS_BUDGET).values(forecast_said_at=bindparam("now")))


@periodic(every_seconds=15)
def warn_ahead(tx: Tx) -> None:
    guarded(tx, lambda: _warn_each(tx))


def _warn_each(tx: Tx) -> None:
    for budget in tx.all(_BELOW_THE_CAP):
        balance = Balance(tx, budget)
        if budget.forecast_said_at >= min(balance.window.start(tx, tx.now), tx.now - HOUR):
            continue
        if (per_hour := _rate_per_hour(balance)) and (at := _reached_at(balance, per_hour)):
            tx.run(_SAID, **which_budget(budget), now=tx.now)
            when = moment_words(tx, max(at - at % MINUTE, tx.now + SECOND), "at")
            rate = f"At this rate, {nanos_as_dollars(per_hour)} an hour, the cap is reached "
            news = Sentence(rate, when, ": ", spent_words(balance), ".")
            announce_budget(tx, balance, "budget.forecast", [news, *who_and_how_fast(tx, budget)], None)


def _rate_per_hour(balance: Balance) -> int:
    """Zero unless both halves of the look back have spend: one report, such as an import, is no trend."""
    tx, series = balance.tx, sums.series_of(balance.budget.scope)
    half = balance.window.seconds * SECOND // LOOK_BACK_PARTS // 2
    later = counted(tx, sums.totals(tx, series, tx.now - half + 1))
    if later <= 0:
        return 0
    earlier = counted(tx, sums.totals(tx, series, tx.now - 2 * half + 1, tx.now - half + 1))
    return (earlier + later) * HOUR // (2 * half) if earlier > 0 else 0


def _reached_at(balance: Balance, per_hour: int) -> int | None:
    """Old spend leaves the window meanwhile, which puts the moment off. So step ahead until it holds."""
    tx, budget, window = balance.tx, balance.budget, balance.window
    if balance.state == "cap":
        return None
    horizon = min(tx.now + window.seconds * SECOND // LOOK_AHEAD_PARTS, window.leaves_at(tx, tx.now) - 1)
    at = tx.now
    for _ in range(MAX_STEPS):
        room = budget.limit_nanos - spent_in(tx, budget.scope, window, at)
        later = tx.now + room * HOUR // per_hour
        if later > horizon:
            return None
        if later <= at:
            return at
        at = later
    return None
