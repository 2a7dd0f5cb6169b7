"""Setting budgets and seeing how they stand."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator
from sqlalchemy import delete, func, select

from towline.core.base.caller import OPERATORS, TEAM
from towline.core.base.clock import to_datetime
from towline.core.base.errors import Invalid, NotFound, TooLarge
from towline.core.base.models import Input, Nothing, Output, Usd, UsdAmount
from towline.core.base.sentence import Sentence
from towline.core.base.units import format_usd, nanos_as_dollars, to_nanos, to_usd
from towline.core.conversation.outbox.notices import announce
from towline.core.identity.lookup import unknown_agent
from towline.core.ledger.books.names import names_of
from towline.core.ledger.books.sums import models_covered
from towline.core.ledger.calendar import CalendarPeriod
from towline.core.ledger.rows import BudgetRow, OverrideKind, OverrideRow, State
from towline.core.ledger.scopes import FLEET, MODEL, Scope, split
from towline.core.ledger.tables import budgets
from towline.core.ledger.throttle import alerts
from towline.core.ledger.throttle.balance import (
    IS_BUDGET,
    Balance,
    budgets_for_models,
    budgets_of,
    burn_per_hour,
    held_in,
    last_to_resume,
    own_budgets,
    spent_in,
    tightest_budget,
    which_budget,
    window_of,
)
from towline.core.ledger.throttle.overrides import Override, list_overrides, over_scope
from towline.core.ledger.throttle.windows import MAX_WINDOW_SECONDS, PERIOD_SECONDS, Window
from towline.core.ledger.wording import budget_scope_words
from towline.core.registry import read, write
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

MAX_BUDGETS = 1_000
MAX_BUDGETS_OF_A_SCOPE = 10
"""Each is added up by itself after every booking in the scope."""
MAX_BUDGETS_FOR_MODELS = 20
"""Any number of these may cover one response, and each is added up over all the models that it covers."""
MAX_MODELS_NAMED = 10

_SET = upsert(
    budgets, lambda new: {name: new[name] for name in ("limit_nanos", "waiting_said_at", "forecast_said_at")}
)
_ALL = Query(
    select(budgets).order_by(
        budgets.c.scope != FLEET, budgets.c.scope, budgets.c.window_seconds, budgets.c.period
    ),
    BudgetRow,
)
_COUNT = Query(select(func.count()).select_from(budgets), int)
_REMOVE = Sql(delete(budgets).where(*IS_BUDGET))


class WhichBudget(Input):
    scope: Scope | None = None
    """`fleet` (the default), `agent:NAME`, `owner:SLACK_USER_ID`, `project:NAME`, or `model:TEXT` for one
    model, such as `gpt-5`, or a family, such as `opus`."""
    window_seconds: int | None = Field(default=None, ge=1, le=MAX_WINDOW_SECONDS)
    """How far back spend counts. A scope can have a budget for each window and period."""
    period: CalendarPeriod | None = None
    """Instead of a rolling window: the day, week or month of the calendar, in the config's time zone."""

    @model_validator(mode="after")
    def _one_window(self) -> Self:
        if self.window_seconds and self.period:
            raise ValueError("give window_seconds or period, not both")
        return self

    @property
    def window(self) -> Window | None:
        if self.period:
            return Window(PERIOD_SECONDS[self.period], self.period)
        return Window(self.window_seconds) if self.window_seconds else None


class SetBudget(WhichBudget):
    """Without a window or period, the scope's only budget is changed, or its first gets 18000 seconds."""

    limit_usd: UsdAmount


class BudgetStatus(Output):
    scope: str
    owner_name: str | None
    """For an owner's budget, that person's name, or their id if Slack has not said it."""
    state: State
    spent_usd: Usd
    held_usd: Usd
    """What running tasks are still expected to spend."""
    limit_usd: Usd | None
    """Null where no budget is set."""
    window_seconds: int
    """Of a calendar period, only its usual length."""
    period: CalendarPeriod | None
    """Null for a rolling window."""
    resumes_at: datetime | None
    """At the cap, when this budget has room if nothing more is spent."""
    work_resumes_at: datetime | None
    """When the scope's work can start again, by every budget and pause that covers it. Null if it can
    now, as in a bypass, or if it cannot until a person acts."""
    burn_usd_per_hour: Usd
    """What the last hour cost."""
    overridden_by: OverrideKind | None
    """A pause stops all of the scope's work whatever this budget says, and a bypass lets it all go on."""
    note: str | None = None


class BudgetList(Output):
    budgets: list[BudgetStatus]
    """The fleet comes first, even with no budget set. A scope's fullest budget is its first."""
    overrides: list[Override]
    """The pauses and bypasses in force."""


class BudgetRemoval(Output):
    status: Literal["ok", "unchanged"]
    message: str


@write("budgets.set", OPERATORS)
def set_budget(tx: Tx, args: SetBudget) -> BudgetStatus:
    """Limit spend over a rolling window or a calendar period. It applies at once, to waiting takers too."""
    scope, limit = args.scope or FLEET, to_nanos(args.limit_usd)
    old = _meant(tx, args)
    if not old:
        _refuse_one_too_many(tx, scope)
    window = window_of(old) if old else args.window or Window()
    budget = old or BudgetRow(
        scope, limit, window.seconds, "none", "none", None, 0, window.period or "rolling", 0
    )
    if not old or old.limit_nanos != limit:
        budget = budget._replace(limit_nanos=limit, waiting_said_at=0, forecast_said_at=0)
        tx.run(_SET, **budget._asdict())
        amount = format_usd(to_usd(limit))
        tx.emit(
            "budget.set",
            scope,
            scope=scope,
            limit_usd=amount,
            window_seconds=window.seconds,
            period=window.period,
        )
        tx.wake("budget")
        text = Sentence(
            f"{tx.caller.label} set the budget for ",
            budget_scope_words(tx, scope),
            f" to {nanos_as_dollars(limit)} per {window.name}.",
        )
        alerts.review(tx, Balance(tx, budget), text)
    answer = _status(tx, scope, budget)
    answer.note = " ".join(_notes(tx, budget)) or None
    return answer


def _refuse_one_too_many(tx: Tx, scope: str) -> None:
    if tx.one(_COUNT) >= MAX_BUDGETS:
        raise TooLarge(f"The limit is {MAX_BUDGETS} budgets. Remove one first.")
    if len(own_budgets(tx, scope)) >= MAX_BUDGETS_OF_A_SCOPE:
        raise TooLarge(f"The limit is {MAX_BUDGETS_OF_A_SCOPE} budgets for one scope. Remove one first.")
    if split(scope)[0] == MODEL and len(budgets_for_models(tx)) >= MAX_BUDGETS_FOR_MODELS:
        raise TooLarge(f"The limit is {MAX_BUDGETS_FOR_MODELS} budgets for models. Remove one first.")


def _meant(tx: Tx, args: WhichBudget) -> BudgetRow | None:
    """The budget with the window given, or else the scope's only one."""
    scope = args.scope or FLEET
    found = own_budgets(tx, scope)
    if args.window:
        return next((budget for budget in found if window_of(budget) == args.window), None)
    if len(found) > 1:
        message = Sentence(
            "There are several budgets for ", budget_scope_words(tx, scope), f": {_listed(found)}."
        )
        raise Invalid(Sentence(message, " Say which, by its window or period."), code="ambiguous_budget")
    return found[0] if found else None


def _listed(found: list[BudgetRow]) -> str:
    return ", ".join(
        f"{nanos_as_dollars(budget.limit_nanos)} per {window_of(budget).name}" for budget in found
    )


def _notes(tx: Tx, budget: BudgetRow) -> Iterator[str]:
    """What someone who has just set a budget may not expect."""
    kind, key = split(budget.scope)
    if kind == "agent" and (unknown := unknown_agent(tx, key)):
        yield f"{unknown.message} The budget applies once a token has that name."
    if kind == MODEL:
        models = models_covered(tx, key, 0)
        more = f" and {len(models) - MAX_MODELS_NAMED} more" if len(models) > MAX_MODELS_NAMED else ""
        yield f"Of the models used so far, it covers {', '.join(models[:MAX_MODELS_NAMED]) or 'none'}{more}."
    if others := [other for other in own_budgets(tx, budget.scope) if window_of(other) != window_of(budget)]:
        yield f"Also in force: {_listed(others)}."


@write("budgets.remove", OPERATORS)
def remove_budget(tx: Tx, args: WhichBudget) -> BudgetRemoval:
    """Remove a budget. Its spend stays in the books."""
    scope = args.scope or FLEET
    if not (old := _meant(tx, args)):
        return BudgetRemoval(status="unchanged", message=_no_such_budget(tx, args))
    per = f" per {window_of(old).name}" if len(own_budgets(tx, scope)) > 1 else ""
    tx.run(_REMOVE, **which_budget(old))
    alerts.forget_wrap_ups(tx, old)
    tx.emit("budget.removed", scope, window_seconds=old.window_seconds, period=window_of(old).period)
    tx.wake("budget")
    message = Sentence(f"{tx.caller.label} removed the budget{per} for ", budget_scope_words(tx, scope), ".")
    if old.state == "cap":
        message = Sentence.join(" ", [message, *(alerts.still_in_the_way(tx, scope) or ["Work resumes."])])
    announce(tx, "budget.removed", message, data={"scope": scope}, urgent=True)
    return BudgetRemoval(status="ok", message=str(message))


def _no_such_budget(tx: Tx, args: WhichBudget) -> str:
    scope = args.scope or FLEET
    whose = budget_scope_words(tx, scope)
    if args.window and (others := own_budgets(tx, scope)):
        return f"There is no budget per {args.window.name} for {whose}. It has {_listed(others)}."
    return f"There is no budget for {whose}."


@read("budgets.status", TEAM)
def status(tx: Tx, args: WhichBudget) -> BudgetStatus:
    """How a budget stands, by default the scope's fullest. With none set, spend over the last five hours."""
    scope = args.scope or FLEET
    if args.window is None:
        return _status(tx, scope, tightest_budget(tx, scope))
    if not (budget := _meant(tx, args)):
        raise NotFound(_no_such_budget(tx, args))
    return _status(tx, scope, budget)


@read("budgets.list", TEAM, slow=True)
def list_budgets(tx: Tx, args: Nothing) -> BudgetList:
    """How every budget stands, and the pauses and bypasses in force."""
    by_scope: dict[str, list[BudgetRow]] = {FLEET: []}
    for budget in tx.all(_ALL):
        by_scope.setdefault(budget.scope, []).append(budget)
    statuses = [] if by_scope[FLEET] else [_status(tx, FLEET, None)]
    for scope, found in by_scope.items():
        if len(found) > 1:
            found.sort(key=lambda budget: Balance(tx, budget).tightness, reverse=True)
        statuses += [_status(tx, scope, budget) for budget in found]
    return BudgetList(budgets=statuses, overrides=list_overrides(tx))


def _work_resumes_at(tx: Tx, balance: Balance | None, scope: str, in_force: list[OverrideRow]) -> int | None:
    pauses = [row.until for row in in_force if row.kind == "pause"]
    if not all(pauses) or not (pauses or (balance and balance.state == "cap")):
        return None
    unpaused_at = max(filter(None, pauses), default=tx.now)
    bypassed = any(row.kind == "bypass" and (row.until or 0) > unpaused_at for row in in_force)
    covering = [Balance(tx, budget) for budget in budgets_of(tx, [FLEET, scope])]
    if bypassed or all(each.state != "cap" for each in covering):
        return unpaused_at if pauses else None
    room_at = last_to_resume(covering)
    return room_at and max(room_at, unpaused_at)


def _status(tx: Tx, scope: str, budget: BudgetRow | None) -> BudgetStatus:
    balance = Balance(tx, budget) if budget else None
    window = window_of(budget) if budget else Window()
    resumes_at = balance.resumes_at if balance else None
    kind, key = split(scope)
    in_force = over_scope(tx, scope)
    overriding = {row.kind for row in in_force}
    work_resumes_at = _work_resumes_at(tx, balance, scope, in_force)
    return BudgetStatus(
        scope=scope,
        owner_name=names_of(tx, kind, [key])[key] if kind == "owner" else None,
        state=balance.state if balance else "none",
        spent_usd=to_usd(balance.spent if balance else spent_in(tx, scope, window)),
        held_usd=to_usd(balance.held if balance else held_in(tx, scope)),
        limit_usd=to_usd(budget.limit_nanos) if budget else None,
        window_seconds=window.seconds,
        period=window.period,
        resumes_at=to_datetime(resumes_at) if resumes_at else None,
        work_resumes_at=to_datetime(work_resumes_at) if work_resumes_at else None,
        overridden_by="pause" if "pause" in overriding else "bypass" if overriding else None,
        burn_usd_per_hour=to_usd(burn_per_hour(tx, scope)),
    )
