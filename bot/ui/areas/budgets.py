"""Seeing and setting budgets."""

from decimal import Decimal
from typing import Any

from towline.bot.ui.areas.overrides import bypass_button, override_rows
from towline.bot.ui.blocks import Block, actions, button, context, field, modal, paragraphs, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import code, span, when
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Fields, Routes
from towline.core.base.models import Nothing
from towline.core.base.units import dollars, format_usd
from towline.core.ledger.calendar import CalendarPeriod
from towline.core.ledger.scopes import FLEET, split
from towline.core.ledger.spend.plans import ListPlans, list_plans
from towline.core.ledger.throttle import budgets
from towline.core.ledger.throttle.budgets import BudgetStatus, SetBudget, WhichBudget
from towline.core.ledger.throttle.windows import Window

routes = Routes()

BAR_CELLS = 20
SHOWN_PLAN_WINDOWS = 8

_STATES = {
    "none": ":large_green_circle: Within the budget",
    "warn": ":large_yellow_circle: Near the limit (warn)",
    "cap": ":red_circle: At the cap: no new task starts without a bypass",
}
_OVERRIDES = {"pause": "Work is also paused.", "bypass": "Work goes on, under a bypass."}
_KINDS = ("fleet", "agent", "owner", "project", "model")
_WINDOWS = {"hour": 3_600, "day": 86_400, "week": 604_800}
_PERIODS = {"daily": "day", "weekly": "week", "monthly": "month", "month": "month"}


def budget_text(budget: BudgetStatus) -> str:
    window = Window(budget.window_seconds, budget.period).so_far
    held = f" · {dollars(budget.held_usd)} held by running tasks" if budget.held_usd else ""
    burn = f"burning {dollars(budget.burn_usd_per_hour)} an hour{held}"
    spent = f"{_whose(budget.scope)} has spent *{dollars(budget.spent_usd)}*"
    if budget.limit_usd is None:
        return f"{spent} {window}\nNo budget is set · {burn}"
    lines = [
        f"{spent} of *{dollars(budget.limit_usd)}* {window}",
        _bar(budget.spent_usd, budget.limit_usd),
        f"{_STATES[budget.state]} · {burn}",
    ]
    if budget.state == "cap":
        at = f"{when(budget.resumes_at)}, or " if budget.resumes_at else ""
        # Another budget may stay used up for longer than this one.
        is_the_obstacle = not budget.overridden_by and budget.work_resumes_at == budget.resumes_at
        lead = "Work resumes" if is_the_obstacle else "There is room again"
        lines.append(f"{lead} {at}when the limit is raised.")
        if budget.overridden_by:
            lines.append(_OVERRIDES[budget.overridden_by])
    return "\n".join(lines)


def limit_button(scope: str | None, label: str = "Raise the limit", /, **window: Any) -> Block:
    """Without `window_seconds` or `period`, it is for whichever of the scope's budgets is then fullest."""
    return button(label, "budget.edit", style="primary", scope=scope, **window)


def budget_row(interaction: Interaction, budget: BudgetStatus) -> Block:
    label = "Set a budget" if budget.limit_usd is None else "Raise the limit"
    return section(
        budget_text(budget),
        limit_button(budget.scope, label, **_window_of(budget))
        if interaction.may(budgets.set_budget)
        else None,
    )


@routes.command(
    "Spend",
    {
        "budget [set 200]": "how the budgets stand, or set the fleet's limit in dollars (operators)",
        "budget set 50 per 24h": "for another window than five hours; a scope can have several budgets",
        "budget set 3000 monthly": "for the calendar month; also `daily` and `weekly`",
        "budget set 50 for agent NAME": "also `for project NAME`, `for model opus` and `for owner @person`",
        "budget remove [per 24h] [for agent NAME]": "remove a budget (operators)",
        "budget for project NAME": "how one scope's budgets stand",
    },
    "budgets",
)
async def budget(interaction: Interaction, parser: Parser) -> Reply:
    if parser.accept("set"):
        interaction.require(budgets.set_budget)
        return await _set(interaction, _read_budget(parser))
    if parser.accept("remove", "delete", "unset"):
        removal = await interaction.call(budgets.remove_budget, WhichBudget(**_read_which(parser)))
        return said(removal.message, failed=removal.status != "ok")
    page = Page.of("budget", parser)
    parser.accept("status", "list", "show")
    scope = _read_scope(parser)
    parser.end()
    found = await interaction.call(budgets.list_budgets, Nothing())
    if scope:
        fullest = await interaction.call(budgets.status, WhichBudget(scope=scope))
        its_own = [each for each in found.budgets if each.scope == fullest.scope] or [fullest]
        rows = [budget_row(interaction, each) for each in its_own[page.offset :][:PAGE_ROWS]]
        return Reply(rows + page.footer(len(its_own)))
    blocks = [budget_row(interaction, each) for each in found.budgets[page.offset :][:PAGE_ROWS]]
    if interaction.may(budgets.set_budget) and any(each.state == "cap" for each in found.budgets):
        blocks.append(actions(bypass_button(FLEET)))
    return Reply(
        [
            *blocks,
            *override_rows(interaction, found.overrides, len(found.overrides)),
            *await _plan_rows(interaction),
            *page.footer(len(found.budgets)),
        ]
    )


@routes.click("budget.edit")
async def open_limit(
    interaction: Interaction,
    scope: str | None,
    window_seconds: int | None = None,
    period: CalendarPeriod | None = None,
) -> None:
    interaction.require(budgets.set_budget)
    now = await interaction.call(
        budgets.status, WhichBudget(scope=scope, window_seconds=window_seconds, period=period)
    )
    hint = "Left empty, it stays as it is. Another window, such as 1d or monthly, adds a budget."
    limit = None if now.limit_usd is None else format_usd(now.limit_usd)
    await interaction.open(
        modal(
            "Set the limit",
            section(budget_text(now)),
            field("limit", "Limit, in dollars", limit, "It takes effect at once, and the team is told."),
            field("window", "Window", hint=hint, optional=True),
            form="budget.set",
            submit="Set",
            scope=scope,
            **_window_of(now),
        )
    )


@routes.form("budget.set")
async def submit_limit(
    interaction: Interaction,
    fields: Fields,
    scope: str | None,
    window_seconds: int | None = None,
    period: CalendarPeriod | None = None,
) -> Reply:
    limit, window = fields.need("limit", _read_limit), fields.read("window", _read_window)
    window = window or {"window_seconds": window_seconds, "period": period}
    return await _set(interaction, SetBudget(scope=scope, limit_usd=limit, **window))


async def _plan_rows(interaction: Interaction) -> list[Block]:
    """How much of their subscriptions' own windows agents have used, the fullest first."""
    windows = (await interaction.call(list_plans, ListPlans())).windows
    lines = [
        f"{code(each.agent or 'An agent')} has used {each.used_percent:.0f}% "
        f"of its plan's window of {span(each.window_seconds)}"
        + (f", which is reset {when(each.resets_at)}." if each.resets_at else ".")
        for each in sorted(windows, key=lambda each: -each.used_percent)[:SHOWN_PLAN_WINDOWS]
    ]
    if len(windows) > len(lines):
        lines.append(f"The other {len(windows) - len(lines):,} are less full.")
    return [section("\n".join(lines))] if lines else []


async def _set(interaction: Interaction, args: SetBudget) -> Reply:
    now = await interaction.call(budgets.set_budget, args)
    note = paragraphs(now.note) if now.note else []
    return Reply([section(budget_text(now)), *note, context("The limit is set, and applies from now.")])


def _window_of(budget: BudgetStatus) -> dict[str, Any]:
    """What names this budget among its scope's."""
    if budget.limit_usd is None:
        return {}
    return {"period": budget.period} if budget.period else {"window_seconds": budget.window_seconds}


def _read_budget(parser: Parser) -> SetBudget:
    scope = _read_scope(parser)
    parser.accept("to")
    return SetBudget(limit_usd=_read_limit(parser), **_read_which(parser, scope))


def _read_which(parser: Parser, scope: str | None = None) -> dict[str, Any]:
    """A scope and a window, in either order. Both may be left out."""
    scope = scope or _read_scope(parser)
    window = _read_window(parser) if parser.left else {}
    scope = scope or _read_scope(parser)
    parser.end()
    return {"scope": scope, **window}


def _read_limit(parser: Parser) -> Decimal:
    return parser.dollars("the limit")


def _read_window(parser: Parser) -> dict[str, Any]:
    parser.accept("per", "every", "each", "over", "window", "a", "an", "in")
    if parser.accept("calendar"):
        if not (period := parser.accept("day", "week", "month")):
            raise Unclear("Say calendar day, calendar week or calendar month.")
        return {"period": period}
    if word := parser.accept(*_PERIODS):
        return {"period": _PERIODS[word]}
    if unit := parser.accept(*_WINDOWS):
        return {"window_seconds": _WINDOWS[unit]}
    if (seconds := parser.seconds()) is None:
        parser.end()
        raise Unclear("Say how long the window is, such as 5h, 1d or monthly.")
    return {"window_seconds": seconds}


def _read_scope(parser: Parser) -> str | None:
    """`for agent NAME`, `project:NAME`, `for @person` and the like, if one comes next."""
    before = parser.left
    parser.accept("for", "scope")
    parser.accept("the")
    kind, colon, key = parser.left.partition(":")
    if colon and kind.lower() in _KINDS:
        parser.left = f"{kind} {key}"
    match "owner" if parser.left.startswith("<@") else parser.accept(*_KINDS):
        case "fleet":
            return FLEET
        case "agent":
            return f"agent:{parser.agent().lower()}"
        case "owner":
            return f"owner:{parser.person()}"
        case "project" | "model" as named:
            return f"{named}:{parser.word('which ' + named)}"
    parser.left = before
    return None


def _whose(scope: str) -> str:
    kind, key = split(scope)
    if kind == "owner" and key.isalnum():
        return f"The fleet of <@{key}>"
    return "The fleet" if scope == FLEET else f"{kind.capitalize()} {code(key)}"


def _bar(spent: Decimal, limit: Decimal) -> str:
    share = spent / limit if limit else Decimal(1)
    filled = max(0, min(BAR_CELLS, int(share * BAR_CELLS)))
    return f"`{'█' * filled}{'░' * (BAR_CELLS - filled)}` {int(share * 100):,}%"
