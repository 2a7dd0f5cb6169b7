"""One alert for each change of a budget's state. What was last said is stored with the budget."""

from collections.abc import Iterable

from sqlalchemy import bindparam, select, update

from towline.core.clock import to_datetime
from towline.core.ledger.books.breakdown import Filters, breakdown
from towline.core.ledger.books.sums import FOREVER
from towline.core.ledger.scopes import scope_words
from towline.core.ledger.tables import budgets
from towline.core.ledger.throttle.fail_open import guarded
from towline.core.ledger.throttle.standing import (
    SEVERITY,
    Standing,
    budgets_of,
    burn_per_hour,
    counted,
    window_start,
)
from towline.core.ledger.words import dollars, moment_words, window_words
from towline.core.models import format_usd, to_usd
from towline.core.outbox.notices import announce
from towline.core.registry import chore
from towline.core.store.sql import Sql
from towline.core.store.transaction import Row, Tx

REARM_PERCENT = 90
"""A line that was announced is announced again only after spend has been below this share of it."""
TOP_SPENDERS = 3

_ALERTED = Sql(select(budgets).where(budgets.c.alerted != "none"))
_SAVE = Sql(
    update(budgets)
    .where(budgets.c.scope == bindparam("which"))
    .values(state=bindparam("state"), alerted=bindparam("alerted"), resumed_key=bindparam("resumed_key"))
)


def review_scopes(tx: Tx, scopes: list[str], *, only_alerted: bool = False) -> None:
    """Review the budgets over some spend. A failure here never loses the spend."""
    wanted = ("warn", "cap") if only_alerted else SEVERITY
    guarded(tx, lambda: _review_each(tx, (row for row in budgets_of(tx, scopes) if row.alerted in wanted)))


@chore(every_seconds=1)
def notice_spend_leaving_the_window(tx: Tx) -> None:
    guarded(tx, lambda: _review_each(tx, tx.all(_ALERTED)))


def _review_each(tx: Tx, found: Iterable[Row]) -> None:
    for budget in found:
        review(tx, Standing(tx, budget))


def review(tx: Tx, standing: Standing, *, by_operator: bool = False) -> None:
    """Log and announce a change of state. An operator's change is always news."""
    budget, state = standing.budget, standing.state
    nearly = state if by_operator else standing.state_at(standing.spent * 100 // REARM_PERCENT)
    alerted = min(budget.alerted, nearly, key=SEVERITY.__getitem__)
    key = None if by_operator else budget.resumed_key
    if state != budget.state:
        tx.emit("budget.state", budget.scope, state=state, previous=budget.state, **_amounts(standing))
        if budget.state == "cap":
            tx.wake("budget")
            # While spend hovers at the limit, every further change edits this one notice.
            key = key or f"budget:{budget.scope}:{tx.serial()}"
            _announce(tx, standing, "budget.resumed", key)
        elif state == "cap" or SEVERITY[state] > SEVERITY[alerted]:
            _announce(tx, standing, f"budget.{state}", key)
    alerted = max(alerted, state, key=SEVERITY.__getitem__)
    now = {"state": state, "alerted": alerted, "resumed_key": key if alerted == "cap" else None}
    if any(getattr(budget, name) != value for name, value in now.items()):
        tx.run(_SAVE, which=budget.scope, **now)


def spent_words(standing: Standing) -> str:
    budget = standing.budget
    held = f", and running tasks hold {dollars(standing.held)}" if standing.held else ""
    return (
        f"{scope_words(budget.scope)} has spent {dollars(standing.spent)} of {dollars(budget.limit_nanos)} "
        f"in the last {window_words(budget.window_seconds)}{held}"
    )


def resume_words(tx: Tx, resumes_at: int | None) -> str:
    if resumes_at is None:
        return "Work resumes when the limit is raised."
    return f"Work resumes at {moment_words(tx, resumes_at)}, or when the limit is raised."


def top_spenders(tx: Tx, budget: Row) -> list[tuple[str, int]]:
    """By agent name, or within one name by identity."""
    by = "identity" if budget.scope.startswith("agent:") else "agent"
    since = window_start(tx.now, budget.window_seconds)
    rows = breakdown(tx, by, since, FOREVER, Filters.of_scope(budget.scope), TOP_SPENDERS)
    return [(row.key, counted(tx, row)) for row in rows if counted(tx, row)]


def _amounts(standing: Standing) -> dict[str, str]:
    amounts = {
        "spent_usd": standing.spent,
        "held_usd": standing.held,
        "limit_usd": standing.budget.limit_nanos,
    }
    return {name: format_usd(to_usd(nanos)) for name, nanos in amounts.items()}


def _announce(tx: Tx, standing: Standing, kind: str, key: str | None) -> None:
    budget = standing.budget
    resumes_at = standing.fits_at(0) if standing.state == "cap" else None
    heading = {
        "budget.warn": "Budget warning",
        "budget.cap": "Budget reached",
        "budget.resumed": "Work resumes",
    }
    lines = [f"{heading[kind]}: {spent_words(standing)}."]
    if kind == "budget.cap":
        lines.append(f"No new task starts, and running work goes on. {resume_words(tx, resumes_at)}")
    if kind != "budget.resumed":
        if spenders := top_spenders(tx, budget):
            lines.append(
                f"Top spenders: {', '.join(f'{name} {dollars(nanos)}' for name, nanos in spenders)}."
            )
        lines.append(f"Burn rate: {dollars(burn_per_hour(tx, budget.scope))} an hour.")
    data = {
        "scope": budget.scope,
        "state": standing.state,
        "window_seconds": budget.window_seconds,
        "resumes_at": resumes_at and to_datetime(resumes_at).isoformat(),
        **_amounts(standing),
    }
    announce(tx, kind, "\n".join(lines), data=data, urgent=True, replace_key=key)
