"""Setting budgets and seeing how they stand."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import bindparam, delete, func, select

from towline.core.base.caller import OPERATORS, TEAM
from towline.core.base.clock import to_datetime
from towline.core.base.errors import TooLarge
from towline.core.base.models import Input, Nothing, Output, Usd, UsdAmount
from towline.core.base.sentence import Sentence
from towline.core.base.units import format_usd, nanos_as_dollars, spell_window, to_nanos, to_usd
from towline.core.conversation.outbox.notices import announce
from towline.core.identity.lookup import unknown_agent
from towline.core.ledger.rows import BudgetRow, State
from towline.core.ledger.scopes import FLEET, Scope, split
from towline.core.ledger.tables import budgets
from towline.core.ledger.throttle import alerts
from towline.core.ledger.throttle.balance import (
    DEFAULT_WINDOW_SECONDS,
    MAX_WINDOW_SECONDS,
    Balance,
    budgets_of,
    burn_per_hour,
    find_budget,
    held_in,
    spent_in,
)
from towline.core.ledger.throttle.overrides import Override, list_overrides
from towline.core.ledger.wording import scope_words
from towline.core.registry import read, write
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

MAX_BUDGETS = 1_000

_SET = upsert(
    budgets, lambda new: {name: new[name] for name in ("limit_nanos", "window_seconds", "waiting_said_at")}
)
_ALL = Query(select(budgets).order_by(budgets.c.scope != FLEET, budgets.c.scope), BudgetRow)
_COUNT = Query(select(func.count()).select_from(budgets), int)
_REMOVE = Sql(delete(budgets).where(budgets.c.scope == bindparam("scope")))


class WhichBudget(Input):
    scope: Scope | None = None
    """`fleet` (the default), `agent:NAME`, `owner:SLACK_USER_ID` or `project:NAME`."""


class SetBudget(WhichBudget):
    limit_usd: UsdAmount
    window_seconds: int | None = Field(default=None, ge=1, le=MAX_WINDOW_SECONDS)
    """How far back spend counts. A new budget gets 18000, and an existing one keeps its own."""


class BudgetStatus(Output):
    scope: str
    state: State
    spent_usd: Usd
    held_usd: Usd
    """What running tasks are still expected to spend."""
    limit_usd: Usd | None
    """Null where no budget is set."""
    window_seconds: int
    resumes_at: datetime | None
    """At the cap, when the gate opens if nothing more is spent."""
    burn_usd_per_hour: Usd
    """What the last hour cost."""
    note: str | None = None


class BudgetList(Output):
    budgets: list[BudgetStatus]
    """The fleet comes first, even with no budget set."""
    overrides: list[Override]
    """The pauses and bypasses in force."""


class BudgetRemoval(Output):
    status: Literal["ok", "unchanged"]
    message: str


@write("budgets.set", OPERATORS)
def set_budget(tx: Tx, args: SetBudget) -> BudgetStatus:
    """Limit spend over a rolling window. It takes effect at once, for waiting takers too."""
    scope, limit = args.scope or FLEET, to_nanos(args.limit_usd)
    old = find_budget(tx, scope)
    if not old and tx.one(_COUNT) >= MAX_BUDGETS:
        raise TooLarge(f"The limit is {MAX_BUDGETS} budgets. Remove one first.")
    window = args.window_seconds or (old.window_seconds if old else DEFAULT_WINDOW_SECONDS)
    if not old or (old.limit_nanos, old.window_seconds) != (limit, window):
        tx.run(
            _SET,
            scope=scope,
            limit_nanos=limit,
            window_seconds=window,
            state="none",
            alerted="none",
            resumed_key=None,
            waiting_said_at=0,
        )
        data = {"scope": scope, "limit_usd": format_usd(to_usd(limit)), "window_seconds": window}
        tx.emit("budget.set", scope, **data)
        tx.wake("budget")
        text = Sentence(
            f"{tx.caller.label} set the budget for ",
            scope_words(scope),
            f" to {nanos_as_dollars(limit)} per {spell_window(window)}.",
        )
        [budget] = budgets_of(tx, [scope])
        alerts.review(tx, Balance(tx, budget), text)
    answer = _status(tx, scope, find_budget(tx, scope))
    kind, key = split(scope)
    if kind == "agent" and (unknown := unknown_agent(tx, key)):
        answer.note = f"{unknown.message} The budget applies once a token has that name."
    return answer


@write("budgets.remove", OPERATORS)
def remove_budget(tx: Tx, args: WhichBudget) -> BudgetRemoval:
    """Remove a budget. Its spend stays in the books."""
    scope = args.scope or FLEET
    if not (old := find_budget(tx, scope)):
        return BudgetRemoval(status="unchanged", message=f"There is no budget for {scope_words(scope)}.")
    tx.run(_REMOVE, scope=scope)
    tx.emit("budget.removed", scope)
    tx.wake("budget")
    message = Sentence(f"{tx.caller.label} removed the budget for ", scope_words(scope), ".")
    if old.state == "cap":
        message = Sentence.join(" ", [message, "Work resumes.", *alerts.still_in_the_way(tx, scope)])
    announce(tx, "budget.removed", message, data={"scope": scope}, urgent=True)
    return BudgetRemoval(status="ok", message=str(message))


@read("budgets.status", TEAM)
def status(tx: Tx, args: WhichBudget) -> BudgetStatus:
    """How a budget stands. With none set, spend over the last five hours."""
    scope = args.scope or FLEET
    return _status(tx, scope, find_budget(tx, scope))


@read("budgets.list", TEAM, slow=True)
def list_budgets(tx: Tx, args: Nothing) -> BudgetList:
    """How every budget stands, and the pauses and bypasses in force."""
    found = {FLEET: None} | {budget.scope: budget for budget in tx.all(_ALL)}
    return BudgetList(
        budgets=[_status(tx, scope, budget) for scope, budget in found.items()], overrides=list_overrides(tx)
    )


def _status(tx: Tx, scope: str, budget: BudgetRow | None) -> BudgetStatus:
    balance = Balance(tx, budget) if budget else None
    window = budget.window_seconds if budget else DEFAULT_WINDOW_SECONDS
    resumes_at = balance.resumes_at if balance else None
    return BudgetStatus(
        scope=scope,
        state=balance.state if balance else "none",
        spent_usd=to_usd(balance.spent if balance else spent_in(tx, scope, window)),
        held_usd=to_usd(balance.held if balance else held_in(tx, scope)),
        limit_usd=to_usd(budget.limit_nanos) if budget else None,
        window_seconds=window,
        resumes_at=to_datetime(resumes_at) if resumes_at else None,
        burn_usd_per_hour=to_usd(burn_per_hour(tx, scope)),
    )
