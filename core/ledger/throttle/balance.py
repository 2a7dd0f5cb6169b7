"""Where a budget stands now, and when there will be room in it."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, not_, or_, select

from towline.core.base.clock import HOUR, SECOND
from towline.core.ledger.books import sums
from towline.core.ledger.books.journal import wide_total, widen
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.rows import BudgetRow, State
from towline.core.ledger.scopes import FLEET, split
from towline.core.ledger.tables import budgets, promises
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx

SEVERITY: dict[str, int] = {"none": 0, "warn": 1, "cap": 2}

DEFAULT_WINDOW_SECONDS = 18_000
MAX_WINDOW_SECONDS = 31 * 86_400


class _WideTotal(NamedTuple):
    high: int
    low: int


class _Hold(NamedTuple):
    held_until: int
    held: int


_BUDGETS = Query(select(budgets).where(one_of(budgets.c.scope, "scopes")), BudgetRow)


def budgets_of(tx: Tx, scopes: list[str]) -> list[BudgetRow]:
    return tx.all(_BUDGETS, scopes=scopes)


def find_budget(tx: Tx, scope: str) -> BudgetRow | None:
    return tx.first(_BUDGETS, scopes=[scope])


def counted(tx: Tx, totals: sums.Measures | sums.Slot | sums.Group) -> int:
    """The part of some spend that budgets count."""
    return totals.amount - (0 if tx.config[LedgerConfig].spend.count_flat_rate else totals.notional)


def window_start(at: int, window_seconds: int) -> int:
    """An entry leaves the window at the moment it is as old as the window is long."""
    return at - window_seconds * SECOND + 1


def spent_in(tx: Tx, scope: str, window_seconds: int, at: int | None = None) -> int:
    """What the window holds now, or will still hold at a later time."""
    return counted(tx, sums.totals(tx, scope, window_start(at or tx.now, window_seconds)))


def burn_per_hour(tx: Tx, scope: str) -> int:
    """What the last hour cost. A rate from a shorter time would make a trend of one late report."""
    return spent_in(tx, scope, HOUR // SECOND)


def _live_holds(dimension: str, *columns: Any) -> Select[Any]:
    holds = select(*columns).where(
        promises.c.state == "held",
        promises.c.held_until > bindparam("now"),
        not_(one_of(promises.c.task, "but")),
        or_(not_(promises.c.notional), bindparam("flat_rate") == 1),
    )
    if dimension == FLEET:
        return holds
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

    @cached_property
    def spent(self) -> int:
        return spent_in(self.tx, self.budget.scope, self.budget.window_seconds)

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
            self.budget.window_seconds,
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
        last = sums.reached_at(tx, scope, window_start(tx.now, window), excess, lambda row: counted(tx, row))
        assert last is not None, "the window holds less than its total"
        return max(begins[stage], last + window * SECOND)
