"""Seeing and setting budgets."""

from decimal import Decimal

from towline.bot.ui.areas.overrides import bypass_button, override_rows
from towline.bot.ui.blocks import Block, actions, button, context, field, modal, paragraphs, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import code, when
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Fields, Routes
from towline.core.base.models import Nothing
from towline.core.base.units import dollars, format_usd, spell_window
from towline.core.ledger.scopes import FLEET, split
from towline.core.ledger.throttle import budgets
from towline.core.ledger.throttle.budgets import BudgetStatus, SetBudget, WhichBudget

routes = Routes()

BAR_CELLS = 20

_STATES = {
    "none": ":large_green_circle: Within the budget",
    "warn": ":large_yellow_circle: Near the limit (warn)",
    "cap": ":red_circle: At the cap: no new task starts without a bypass",
}
_KINDS = ("fleet", "agent", "owner", "project")
_WINDOWS = {"hour": 3_600, "day": 86_400, "week": 604_800}


def budget_text(budget: BudgetStatus) -> str:
    window = f"in the last {spell_window(budget.window_seconds)}"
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
        lines.append(f"Work resumes {at}when the limit is raised.")
    return "\n".join(lines)


def limit_button(scope: str | None, label: str = "Raise the limit") -> Block:
    return button(label, "budget.edit", style="primary", scope=scope)


def budget_row(interaction: Interaction, budget: BudgetStatus) -> Block:
    label = "Set a budget" if budget.limit_usd is None else "Raise the limit"
    return section(
        budget_text(budget),
        limit_button(budget.scope, label) if interaction.may(budgets.set_budget) else None,
    )


@routes.command(
    "Spend",
    {
        "budget [set 200]": "how the budgets stand, or set the fleet's limit in dollars (operators)",
        "budget set 50 per 24h": "with another window than five hours",
        "budget set 50 for agent NAME": "also `for project NAME` and `for owner @person`",
        "budget remove [for agent NAME]": "remove a budget (operators)",
        "budget for project NAME": "how one budget stands",
    },
    "budgets",
)
async def budget(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("budget", parser)
    if parser.accept("set"):
        interaction.require(budgets.set_budget)
        return await _set(interaction, _read_budget(parser))
    if parser.accept("remove", "delete", "unset"):
        scope = _read_scope(parser)
        parser.end()
        removal = await interaction.call(budgets.remove_budget, WhichBudget(scope=scope))
        return said(removal.message, failed=removal.status != "ok")
    parser.accept("status", "list", "show")
    scope = _read_scope(parser)
    parser.end()
    if scope:
        return Reply(
            [budget_row(interaction, await interaction.call(budgets.status, WhichBudget(scope=scope)))]
        )
    found = await interaction.call(budgets.list_budgets, Nothing())
    blocks = [budget_row(interaction, each) for each in found.budgets[page.offset :][:PAGE_ROWS]]
    if interaction.may(budgets.set_budget) and any(each.state == "cap" for each in found.budgets):
        blocks.append(actions(bypass_button(FLEET)))
    return Reply(
        [
            *blocks,
            *override_rows(interaction, found.overrides, len(found.overrides)),
            *page.footer(len(found.budgets)),
        ]
    )


@routes.click("budget.edit")
async def open_limit(interaction: Interaction, scope: str | None) -> None:
    interaction.require(budgets.set_budget)
    now = await interaction.call(budgets.status, WhichBudget(scope=scope))
    limit = None if now.limit_usd is None else format_usd(now.limit_usd)
    await interaction.open(
        modal(
            "Set the limit",
            section(budget_text(now)),
            field("limit", "Limit, in dollars", limit, "It takes effect at once, and the team is told."),
            field("window", "Window", hint="Such as 5h or 1d. Left empty, it stays as it is.", optional=True),
            form="budget.set",
            submit="Set",
            scope=scope,
        )
    )


@routes.form("budget.set")
async def submit_limit(interaction: Interaction, fields: Fields, scope: str | None) -> Reply:
    limit, window = fields.need("limit", _read_limit), fields.read("window", _read_window)
    return await _set(interaction, SetBudget(scope=scope, limit_usd=limit, window_seconds=window))


async def _set(interaction: Interaction, args: SetBudget) -> Reply:
    now = await interaction.call(budgets.set_budget, args)
    note = paragraphs(now.note) if now.note else []
    return Reply([section(budget_text(now)), *note, context("The limit is set, and applies from now.")])


def _read_budget(parser: Parser) -> SetBudget:
    scope = _read_scope(parser)
    parser.accept("to")
    limit = _read_limit(parser)
    scope = scope or _read_scope(parser)
    window = None
    if parser.left:
        parser.accept("per", "every", "over", "window", "a", "an", "in")
        window = _read_window(parser)
    scope = scope or _read_scope(parser)
    parser.end()
    return SetBudget(scope=scope, limit_usd=limit, window_seconds=window)


def _read_limit(parser: Parser) -> Decimal:
    return parser.dollars("the limit")


def _read_window(parser: Parser) -> int:
    if unit := parser.accept(*_WINDOWS):
        return _WINDOWS[unit]
    if (seconds := parser.seconds()) is None:
        parser.end()
        raise Unclear("Say how long the window is, such as 5h or 1d.")
    return seconds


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
        case "project":
            return f"project:{parser.word('which project')}"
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
