"""One alert for each change of a budget's state. What was last said is stored with the budget."""

from collections.abc import Iterable

from sqlalchemy import bindparam, delete, select, update

from towline.core.base.clock import HOUR, SECOND, to_datetime
from towline.core.base.models import MAX_LIST_ITEMS
from towline.core.base.sentence import Sentence
from towline.core.base.units import format_usd, nanos_as_dollars, spell_window, to_usd
from towline.core.conversation.outbox.notices import announce
from towline.core.ledger.books.breakdown import Filters, breakdown
from towline.core.ledger.books.sums import FOREVER, models_covered
from towline.core.ledger.rows import BudgetRow
from towline.core.ledger.scopes import FLEET, MODEL, digest, split
from towline.core.ledger.tables import announced, budgets
from towline.core.ledger.throttle.balance import (
    IS_BUDGET,
    SEVERITY,
    Balance,
    budgets_of,
    burn_per_hour,
    counted,
    last_to_resume,
    spent_in,
    which_budget,
    window_of,
)
from towline.core.ledger.throttle.fail_open import guarded
from towline.core.ledger.throttle.overrides import over_scope
from towline.core.ledger.throttle.windows import Window, window_start
from towline.core.ledger.wording import budget_scope_words, moment_words, scope_words
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

REARM_PERCENT = 90
"""A line that was announced is announced again only after spend has been below this share of it."""
TOP_SPENDERS = 3
RECENT_SECONDS = 900

_ALERTED = Query(select(budgets).where(budgets.c.alerted != "none"), BudgetRow)
_SAID_WAITING = Sql(update(budgets).where(*IS_BUDGET).values(waiting_said_at=bindparam("now")))
_SAVE = Sql(
    update(budgets)
    .where(*IS_BUDGET)
    .values(state=bindparam("state"), alerted=bindparam("alerted"), resumed_key=bindparam("resumed_key"))
)
_FORGET_TOLD = Sql(
    delete(announced).where(announced.c.key >= bindparam("first"), announced.c.key < bindparam("end"))
)


def wrap_up_key(budget: BudgetRow) -> str:
    """What the keys begin with that say who has been told to wrap up for this budget."""
    return f"wrap_up:{digest(which_budget(budget))}:"


def forget_wrap_ups(tx: Tx, budget: BudgetRow) -> None:
    key = wrap_up_key(budget)
    tx.run(_FORGET_TOLD, first=key, end=f"{key[:-1]};")


def review_scopes(tx: Tx, scopes: list[str], *, only_alerted: bool = False) -> None:
    """Review the budgets over some spend. A failure here never loses the spend."""
    if scopes:
        guarded(tx, lambda: _review_each(tx, budgets_of(tx, scopes, only_alerted=only_alerted)))


@periodic(every_seconds=1)
def notice_spend_leaving_the_window(tx: Tx) -> None:
    guarded(tx, lambda: _review_each(tx, tx.all(_ALERTED)))


def _review_each(tx: Tx, found: Iterable[BudgetRow]) -> None:
    for budget in found:
        review(tx, Balance(tx, budget))


def review(tx: Tx, balance: Balance, change: Sentence | None = None) -> None:
    """Log and announce a change of state. An operator's `change` is always news, and heads the notice."""
    budget, state, by_operator = balance.budget, balance.state, change is not None
    if not by_operator and state == budget.state == budget.alerted == "none":
        return
    nearly = state if by_operator else balance.state_at(balance.spent * 100 // REARM_PERCENT)
    alerted = min(budget.alerted, nearly, key=SEVERITY.__getitem__)
    key = None if by_operator else budget.resumed_key
    kind = "budget.set" if by_operator else None
    if state != budget.state:
        tx.emit("budget.state", budget.scope, state=state, previous=budget.state, **_amounts(balance))
        if budget.state == "cap":
            tx.wake("budget")
            forget_wrap_ups(tx, budget)
            # While spend hovers at the limit, every further change edits this one notice.
            key = key or f"budget:{budget.scope}:{tx.serial()}"
            kind = "budget.resumed"
        elif state == "cap" or SEVERITY[state] > SEVERITY[alerted]:
            kind = f"budget.{state}"
    if kind:
        announce_budget(tx, balance, kind, [*filter(None, [change]), *_news(tx, balance, kind)], key)
    alerted = max(alerted, state, key=SEVERITY.__getitem__)
    now = {"state": state, "alerted": alerted, "resumed_key": key if alerted == "cap" else None}
    if any(getattr(budget, name) != value for name, value in now.items()):
        tx.run(_SAVE, **which_budget(budget), **now)


def report_waiting(tx: Tx, budget: BudgetRow, estimate: int) -> None:
    """Say once in a window that a task has no room: good estimates stop work short of the cap."""
    if budget.waiting_said_at >= window_start(tx.now, max(budget.window_seconds, HOUR // SECOND)):
        return
    tx.run(_SAID_WAITING, **which_budget(budget), now=tx.now)
    balance = Balance(tx, budget)
    lines: list[str | Sentence] = [
        Sentence(
            f"A task is waiting for room for its estimate of {nanos_as_dollars(estimate)}: ",
            spent_words(balance),
            ".",
        ),
        "It starts by itself when running tasks end, spend leaves the window or the limit is raised.",
    ]
    announce_budget(tx, balance, "budget.waiting", [*lines, *who_and_how_fast(tx, budget)], None)


def spent_words(balance: Balance) -> Sentence:
    budget = balance.budget
    spent, limit = nanos_as_dollars(balance.spent), nanos_as_dollars(budget.limit_nanos)
    held = f", and running tasks hold {nanos_as_dollars(balance.held)}" if balance.held else ""
    return Sentence(
        budget_scope_words(balance.tx, budget.scope),
        f" has spent {spent} of {limit} {balance.window.so_far}{held}",
    )


def resume_words(tx: Tx, resumes_at: int | None, lead: str = "Work resumes") -> Sentence:
    if resumes_at is None:
        return Sentence(f"{lead} when the limit is raised.")
    return Sentence(f"{lead} ", moment_words(tx, resumes_at, "at"), ", or when the limit is raised.")


def still_in_the_way(tx: Tx, scope: str) -> list[str]:
    """What keeps all of a scope's work stopped, though one of its budgets no longer does."""
    lines = []
    for budget in budgets_of(tx, [FLEET, scope]):
        if Balance(tx, budget).state == "cap":
            whose = (
                f"per {window_of(budget).name}"
                if budget.scope == scope
                else f"for {budget_scope_words(tx, budget.scope)}"
            )
            lines.append(f"The budget {whose} is still used up.")
    return [*dict.fromkeys(lines), *_overrides_over(tx, scope, "pause")]


def _overrides_over(tx: Tx, scope: str, kind: str) -> list[str]:
    found = over_scope(tx, scope)
    return [f"The {kind} for {scope_words(row.target)} still applies." for row in found if row.kind == kind]


def top_spenders(tx: Tx, budget: BudgetRow) -> list[tuple[str, int]]:
    """By agent name, within one name by identity, and within a budget for models by model."""
    by = "identity" if budget.scope.startswith("agent:") else "agent"
    since = window_of(budget).start(tx, tx.now)
    if split(budget.scope)[0] == MODEL:
        rows = breakdown(tx, MODEL, since, FOREVER, Filters(), MAX_LIST_ITEMS)
        covered = set(models_covered(tx, split(budget.scope)[1], since))
        rows = [row for row in rows if row.key in covered][:TOP_SPENDERS]
    else:
        rows = breakdown(tx, by, since, FOREVER, Filters.of_scope(budget.scope), TOP_SPENDERS)
    return [(row.key, counted(tx, row)) for row in rows if counted(tx, row)]


def _amounts(balance: Balance) -> dict[str, str]:
    amounts = {
        "spent_usd": balance.spent,
        "held_usd": balance.held,
        "limit_usd": balance.budget.limit_nanos,
    }
    return {name: format_usd(to_usd(nanos)) for name, nanos in amounts.items()}


def _news(tx: Tx, balance: Balance, kind: str) -> list[str | Sentence]:
    budget, spent = balance.budget, spent_words(balance)
    if kind == "budget.resumed":
        obstacles = still_in_the_way(tx, budget.scope)
        return [Sentence("There is room again: " if obstacles else "Work resumes: ", spent, "."), *obstacles]
    if kind == "budget.warn":
        return [Sentence("Budget warning: ", spent, "."), *who_and_how_fast(tx, budget)]
    if balance.state != "cap":
        return []
    pauses, bypasses = (_overrides_over(tx, budget.scope, each) for each in ("pause", "bypass"))
    resumes_at = _room_in_all_at(tx, balance)
    lead = "There is room again" if pauses or bypasses else "Work resumes"
    resumes = Sentence.join(" ", [resume_words(tx, resumes_at, lead), *bypasses, *pauses])
    if kind == "budget.set":
        return [Sentence("It is still used up: ", spent, ". ", resumes)]
    running = "is told to wrap up"
    if balance.stop_nanos is not None:
        running += f", and is halted at {nanos_as_dollars(balance.stop_nanos)}"
    if balance.is_past_stop:
        running = "is halted at its next step"
    stopped = Sentence(f"No new task starts. Running work {running}. ", resumes)
    return [
        Sentence("Budget reached: ", spent, "."),
        resumes if bypasses else stopped,
        *who_and_how_fast(tx, budget),
    ]


def _room_in_all_at(tx: Tx, balance: Balance) -> int | None:
    """The scope's other budgets and the fleet's may be used up for longer."""
    covering = (Balance(tx, budget) for budget in budgets_of(tx, [FLEET, balance.budget.scope]))
    return last_to_resume([balance, *covering])


def who_and_how_fast(tx: Tx, budget: BudgetRow) -> list[str]:
    spenders = ", ".join(f"{name} {nanos_as_dollars(nanos)}" for name, nanos in top_spenders(tx, budget))
    hour, recent = burn_per_hour(tx, budget.scope), spent_in(tx, budget.scope, Window(RECENT_SECONDS))
    burn = (
        f"Burn rate: {nanos_as_dollars(hour)} in the last hour, "
        f"{nanos_as_dollars(recent)} of it in the last {spell_window(RECENT_SECONDS)}."
    )
    return [f"Top spenders: {spenders}.", burn] if spenders else [burn]


def announce_budget(
    tx: Tx, balance: Balance, kind: str, lines: list[str | Sentence], key: str | None
) -> None:
    budget = balance.budget
    data = {
        "scope": budget.scope,
        "state": balance.state,
        "window_seconds": budget.window_seconds,
        "period": balance.window.period,
        "resumes_at": balance.resumes_at and to_datetime(balance.resumes_at).isoformat(),
        **_amounts(balance),
    }
    announce(tx, kind, Sentence.join("\n", lines), data=data, urgent=True, replace_key=key)
