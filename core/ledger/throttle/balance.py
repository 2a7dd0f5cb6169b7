"""Where a budget stands now, and when there will be room in it."""

from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, false, not_, or_, select

from towline.core.base.clock import HOUR, SECOND
from towline.core.ledger.books import sums
from towline.core.ledger.books.journal import wide_total, widen
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.rows import BudgetRow, State
from towline.core.ledger.scopes import FLEET, MODEL, split
from towline.core.ledger.tables import budgets, entries, promises
from towline.core.ledger.throttle.windows import Window
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx

SEVERITY: dict[str, int] = {"none": 0, "warn": 1, "cap": 2}


class _WideTotal(NamedTuple):
    high: int
    low: int


class _Hold(NamedTuple):
    held_until: int
    held: int


_b = budgets.c
IS_BUDGET = (
    _b.scope == bindparam("which"),
    _b.window_seconds == bindparam("seconds"),
    _b.period == bindparam("kind"),
)
"""Picks one budget, given the parameters of `which_budget`."""
_BUDGETS = Query(
    select(budgets).where(one_of(_b.scope, "scopes")).order_by(_b.scope, _b.window_seconds, _b.period),
    BudgetRow,
)
_SCOPES = Query(select(_b.scope).distinct(), str)
_OF_MODEL = f"{MODEL}:"
_FOR_MODELS = Query(select(budgets).where(_b.scope > _OF_MODEL, _b.scope < f"{MODEL};"), BudgetRow)


def which_budget(budget: BudgetRow) -> dict[str, object]:
    return {"which": budget.scope, "seconds": budget.window_seconds, "kind": budget.period}


def window_of(budget: BudgetRow) -> Window:
    return Window(budget.window_seconds, None if budget.period == "rolling" else budget.period)


def own_budgets(tx: Tx, scope: str) -> list[BudgetRow]:
    """Those set for exactly this scope, the shortest first."""
    return tx.all(_BUDGETS, scopes=[scope])


def budgets_of(tx: Tx, scopes: list[str], *, only_alerted: bool = False) -> list[BudgetRow]:
    """Those that cover any of the scopes."""
    models = [scope.removeprefix(_OF_MODEL) for scope in scopes if scope.startswith(_OF_MODEL)]
    others = sorted(scope for scope in scopes if not scope.startswith(_OF_MODEL))
    found = tx.all_once(_BUDGETS, budgets, scopes=others)
    for_models = budgets_for_models(tx) if models else []
    if only_alerted:
        found = [budget for budget in found if budget.alerted != "none"]
        for_models = [budget for budget in for_models if budget.alerted != "none"]
    if not for_models:
        return list(found)
    names = sums.model_names(tx, models)
    return found + [budget for budget in for_models if names.covered_by(budget.scope.removeprefix(_OF_MODEL))]


def budgets_for_models(tx: Tx) -> list[BudgetRow]:
    return tx.all_once(_FOR_MODELS, budgets)


def budgeted_scopes(tx: Tx) -> list[str]:
    return tx.all(_SCOPES)


def tightest_budget(tx: Tx, scope: str) -> BudgetRow | None:
    """The scope's budget that is most used up."""
    return max(own_budgets(tx, scope), key=lambda budget: Balance(tx, budget).tightness, default=None)


def counted(tx: Tx, totals: sums.Measures | sums.Slot | sums.Group) -> int:
    """The part of some spend that budgets count."""
    return totals.amount - (0 if tx.config[LedgerConfig].spend.count_flat_rate else totals.notional)


def spent_in(tx: Tx, scope: str, window: Window, at: int | None = None) -> int:
    """What the window holds now, or will still hold at a later time."""
    series = sums.series_of(scope)
    return sum(counted(tx, sums.totals(tx, series, *each)) for each in window.stretches(tx, at or tx.now))


def _reached_at(tx: Tx, scope: str, since: int, amount: int) -> int:
    """When the spend from `since` on reached the amount. Each of many alerts may ask this of one budget."""
    known, question = tx.memo(entries), (scope, since, amount)
    if question not in known:
        known[question] = sums.reached_at(tx, sums.series_of(scope), since, amount, partial(counted, tx))
    moment: int | None = known[question]
    assert moment is not None, "the window holds less than its total"
    return moment


def burn_per_hour(tx: Tx, scope: str) -> int:
    """What the last hour cost. A rate from a shorter time would make a trend of one late report."""
    return spent_in(tx, scope, Window(HOUR // SECOND))


def _live_holds(dimension: str, *columns: Any) -> Select[Any]:
    holds = select(*columns).where(
        promises.c.state == "held",
        promises.c.held_until > bindparam("now"),
        not_(one_of(promises.c.task, "but")),
        or_(not_(promises.c.notional), bindparam("flat_rate") == 1),
    )
    if dimension == FLEET:
        return holds
    if dimension == MODEL:
        # Nobody knows beforehand which model a task will use.
        return holds.where(false())
    return holds.where(
        promises.c["held_project" if dimension == "project" else dimension] == bindparam("key")
    )


@cache
def _held(dimension: str) -> Query[_WideTotal]:
    return Query(_live_holds(dimension, *wide_total(promises.c.held)), _WideTotal)


@cache
def _holds_by_expiry(dimension: str) -> Query[_Hold]:
    holds = _live_holds(dimension, promises.c.held_until, promises.c.held)
    return Query(holds.order_by(promises.c.held_until), _Hold)


def _about_holds(tx: Tx, scope: str, but: tuple[str, ...]) -> dict[str, Any]:
    flat_rate = int(tx.config[LedgerConfig].spend.count_flat_rate)
    return {"now": tx.now, "key": split(scope)[1], "but": list(but), "flat_rate": flat_rate}


def held_in(tx: Tx, scope: str, but: tuple[str, ...] = ()) -> int:
    return widen(*tx.one(_held(split(scope)[0]), **_about_holds(tx, scope, but)))


@dataclass
class Balance:
    """A budget at `tx.now`. The holds of `own_tasks` are left out: they are room kept for whoever asks."""

    tx: Tx
    budget: BudgetRow
    own_tasks: tuple[str, ...] = ()

    @property
    def window(self) -> Window:
        return window_of(self.budget)

    @cached_property
    def spent(self) -> int:
        return spent_in(self.tx, self.budget.scope, self.window)

    @cached_property
    def held(self) -> int:
        return held_in(self.tx, self.budget.scope, self.own_tasks)

    @property
    def room(self) -> int:
        return self.budget.limit_nanos - self.spent - self.held

    @property
    def state(self) -> State:
        """By spend alone. Holds come and go with every task, and would make it flicker."""
        return self.state_at(self.spent)

    @cached_property
    def resumes_at(self) -> int | None:
        return self.fits_at(0) if self.state == "cap" else None

    @property
    def tightness(self) -> tuple[int, Fraction]:
        """Larger for a budget that stops work for longer, or else is fuller."""
        stops_until = (self.resumes_at or sums.FOREVER) if self.state == "cap" else 0
        return stops_until, Fraction(self.spent, self.budget.limit_nanos or 1)

    @property
    def stop_nanos(self) -> int | None:
        """The spend at which running work is halted, unless the config says never."""
        percent = self.tx.config[LedgerConfig].spend.stop_percent
        return -(-self.budget.limit_nanos * percent // 100) if percent else None

    @property
    def is_past_stop(self) -> bool:
        return self.stop_nanos is not None and self.spent >= self.stop_nanos

    def state_at(self, spent: int) -> State:
        limit, warn_percent = self.budget.limit_nanos, self.tx.config[LedgerConfig].spend.warn_percent
        return "cap" if spent >= limit else "warn" if spent * 100 >= limit * warn_percent else "none"

    def fits(self, estimate: int) -> bool:
        return self.state != "cap" and estimate <= self.room

    def fits_at(self, estimate: int) -> int | None:
        """The first moment at which `fits` is true, if nothing more is spent and no claim is extended."""
        tx, scope, window, limit = (
            self.tx,
            self.budget.scope,
            self.window,
            self.budget.limit_nanos,
        )
        if estimate > limit or limit == 0:
            return None
        holds = tx.all(_holds_by_expiry(split(scope)[0]), **_about_holds(tx, scope, self.own_tasks))
        # Stage n begins when the first n holds have expired, and lets this much spend be in the window.
        begins = [tx.now, *(hold.held_until for hold in holds)]
        still_held = list(accumulate((-hold.held for hold in holds), initial=self.held))
        allowed = [limit - max(held + estimate, 1) for held in still_held]
        stage = bisect_left(
            range(len(holds)), True, key=lambda n: spent_in(tx, scope, window, begins[n + 1]) <= allowed[n]
        )
        if (excess := self.spent - allowed[stage]) <= 0:
            return begins[stage]
        last = _reached_at(tx, scope, window.start(tx, tx.now), excess)
        return max(begins[stage], window.leaves_at(tx, min(last, tx.now) if tx.clock_was_ahead else last))


def last_to_resume(balances: list[Balance]) -> int | None:
    """When all of these that are at their cap have room. None if one of them never will by itself."""
    moments = [balance.resumes_at for balance in balances if balance.state == "cap"]
    return max(filter(None, moments), default=None) if all(moments) else None
