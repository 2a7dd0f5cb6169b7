"""Bypassing the budget, and pausing agents."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from towline.bot.ui.agent_names import refuse_another_agent
from towline.bot.ui.blocks import Block, button, context, field, modal, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import because, code, when, words
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import BadField, Fields, Routes
from towline.core.base.errors import NotFound
from towline.core.base.models import Nothing
from towline.core.ledger.scopes import FLEET, split
from towline.core.ledger.throttle import overrides
from towline.core.ledger.throttle.budgets import list_budgets
from towline.core.ledger.throttle.overrides import (
    Bypass,
    EndBypass,
    Override,
    OverrideChange,
    Pause,
    Resume,
)

routes = Routes()

SHOWN_OVERRIDES = 8

_LATE_TASK = re.compile(r"(?:for\s+)?task[\s:]+#?[0-9]", re.IGNORECASE)


def override_rows(interaction: Interaction, found: Sequence[Override], total: int) -> list[Block]:
    """The fleet's come first, since they cover everyone."""
    shown = sorted(found, key=lambda each: each.target != FLEET)[:SHOWN_OVERRIDES]
    others = total - len(shown)
    more = [context(f"and {others:,} more pauses and bypasses: `/towline pauses`")] if others else []
    return [*(_override_row(interaction, each) for each in shown), *more]


def bypass_button(scope: str | None) -> Block:
    kind, key = split(scope or FLEET)
    return button("Bypass", "bypass.edit", agent=key if kind == "agent" else None)


def pause_button(agent: str | None) -> Block:
    question = f"{agent or 'The whole fleet'} starts no new task or prompt until it is resumed."
    return button(
        "Pause" if agent else "Pause the fleet", "pause", style="danger", confirm=question, agent=agent
    )


@routes.command(
    "Spend",
    {
        "bypass 30m REASON": "let the fleet past every budget for a time (operators)",
        "bypass agent NAME 30m REASON": "one name or identity",
        "bypass task 12 30m REASON": "one urgent task",
        "bypass end [agent NAME|task 12]": "end one early",
    },
)
async def bypass(interaction: Interaction, parser: Parser) -> Reply:
    interaction.require(overrides.bypass)
    if parser.accept("end", "off", "stop"):
        target = _read_target(parser)
        parser.end()
        return _changed(await interaction.call(overrides.end_bypass, EndBypass(**target)))
    target = _read_target(parser)
    if (seconds := parser.seconds_before_reason()) is None:
        raise Unclear("Say how long the bypass lasts, such as 30m or 2h.")
    # `bypass 30m agent claude` must not open the gate for everyone, with the name as its reason.
    await refuse_another_agent(interaction, parser)
    if not target and _LATE_TASK.match(parser.left):
        raise Unclear("To bypass for one task, name it before the time. Otherwise quote the reason.")
    if not (reason := parser.reason()):
        raise Unclear("Give a reason. The team is told, and it is logged.")
    return _changed(
        await interaction.call(overrides.bypass, Bypass(**target, duration_seconds=seconds, reason=reason))
    )


@routes.command(
    "Agents",
    {"pause fleet|AGENT [2h] [REASON]": "start nothing new; running work goes on (its owner, operators)"},
)
async def pause(interaction: Interaction, parser: Parser) -> Reply:
    interaction.require(overrides.pause)
    if not parser.left:
        return said(
            "Name an agent to pause, or pause them all:", section("The whole fleet", pause_button(None))
        )
    agent = _read_agent(parser)
    parser.refuse_options()
    seconds = parser.seconds_before_reason()
    await refuse_another_agent(interaction, parser)
    args = Pause(agent=agent, duration_seconds=seconds, reason=parser.reason() or None)
    return _changed(await interaction.call(overrides.pause, args))


@routes.command("Agents", {"resume [fleet|AGENT]": "end a pause (its owner, operators)"}, "unpause")
async def resume(interaction: Interaction, parser: Parser) -> Reply:
    agent = _read_agent(parser) if parser.left else None
    parser.end()
    return _changed(await interaction.call(overrides.resume, Resume(agent=agent)))


@routes.command("Agents", {"pauses": "the pauses and bypasses in force"}, "bypasses")
async def pauses(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("pauses", parser)
    parser.end()
    found = (await interaction.call(list_budgets, Nothing())).overrides
    if not found:
        return said("Nothing is paused or bypassed.")
    return Reply(
        [
            *(_override_row(interaction, each) for each in found[page.offset :][:PAGE_ROWS]),
            *page.footer(len(found)),
        ]
    )


@routes.click("pause")
async def pause_now(interaction: Interaction, agent: str | None) -> Reply:
    return _changed(await interaction.call(overrides.pause, Pause(agent=agent)))


@routes.click("override.end")
async def end(interaction: Interaction, kind: str, target: str, since: str) -> Reply:
    what, key = split(target)
    agent, began = key if what == "agent" else None, datetime.fromisoformat(since)
    if kind == "pause":
        change = await interaction.call(overrides.resume, Resume(agent=agent, since=began))
    else:
        args = EndBypass(agent=agent, task_id=int(key) if what == "task" else None, since=began)
        change = await interaction.call(overrides.end_bypass, args)
    if change.override:
        return said(change.message, _override_row(interaction, change.override), failed=True)
    return _changed(change)


@routes.click("bypass.edit")
async def open_bypass(interaction: Interaction, agent: str | None) -> None:
    interaction.require(overrides.bypass)
    hint = "An agent's name or identity, or a task as #12. Left empty, the whole fleet."
    await interaction.open(
        modal(
            "Bypass the budget",
            field("duration", "For how long", "30m"),
            field("reason", "Reason", hint="The team is told, and the spend is still booked."),
            field("target", "Only for", agent, hint, optional=True),
            form="bypass.begin",
            submit="Bypass",
        )
    )


@routes.form("bypass.begin")
async def submit_bypass(interaction: Interaction, fields: Fields) -> Reply:
    args = Bypass(
        **fields.read("target", lambda parser: _read_target(parser, surely=True)) or {},
        duration_seconds=fields.need("duration", _read_duration),
        reason=fields.need("reason", Parser.rest),
    )
    try:
        return _changed(await interaction.call(overrides.bypass, args))
    except NotFound as error:
        raise BadField(error.message, field="target") from None


@routes.click("pause.edit")
async def open_pause(interaction: Interaction) -> None:
    interaction.require(overrides.pause)
    await interaction.open(
        modal(
            "Pause an agent",
            field("agent", "Agent", hint="A name or one identity. Its running work goes on."),
            field(
                "duration", "For how long", hint="Such as 2h. Left empty, until it is resumed.", optional=True
            ),
            field("reason", "Reason", optional=True),
            form="pause.begin",
            submit="Pause",
        )
    )


@routes.form("pause.begin")
async def submit_pause(interaction: Interaction, fields: Fields) -> Reply:
    args = Pause(
        agent=fields.need("agent", Parser.agent),
        duration_seconds=fields.read("duration", _read_duration),
        reason=fields.read("reason", Parser.rest),
    )
    try:
        return _changed(await interaction.call(overrides.pause, args))
    except NotFound as error:
        raise BadField(error.message, field="agent") from None


def _override_row(interaction: Interaction, override: Override) -> Block:
    is_pause = override.kind == "pause"
    ending = button(
        "Resume" if is_pause else "End the bypass",
        "override.end",
        kind=override.kind,
        target=override.target,
        since=override.since.isoformat(),
    )
    text = f"{':double_vertical_bar:' if is_pause else ':unlock:'} {_override_text(override)}"
    may_end = interaction.may(overrides.end_bypass) or (
        override.owner and override.owner == interaction.caller.slack_user
    )
    return section(text, ending if may_end else None)


def _override_text(override: Override, show_name: Callable[[str], str] = code) -> str:
    kind, key = split(override.target)
    whom = "the fleet" if override.target == FLEET else f"{kind} {show_name(key)}"
    did = "paused" if override.kind == "pause" else "bypassed the budget for"
    whom = f"their {whom}" if override.owner else whom
    until = f" until {when(override.until)}" if override.until else ""
    return f"{words(override.operator)} {did} {whom}{until}{because(override.reason)}"


def _changed(change: OverrideChange) -> Reply:
    if change.override:
        return Reply([section(_override_text(change.override, words))])
    return said(change.message, failed=change.status != "ok")


def _read_duration(parser: Parser) -> int:
    return parser.needed_seconds("how long")


def _read_agent(parser: Parser) -> str | None:
    parser.accept("the")
    if parser.accept("fleet", "all", "everyone"):
        return None
    parser.accept("agent")
    return parser.agent()


def _read_target(parser: Parser, *, surely: bool = False) -> dict[str, Any]:
    """Nothing for the fleet. Unless a target is `surely` there, a length of time may come instead."""
    parser.accept("for")
    if parser.accept("task") or parser.left.startswith("#"):
        return {"task_id": parser.number("which task")}
    if not parser.left or (not surely and parser.left[0] in "0123456789.-–"):
        return {}
    return {"agent": _read_agent(parser)}
