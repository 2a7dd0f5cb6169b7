"""Finds the subcommand in what was typed, and gives help."""

import re
from dataclasses import replace
from typing import get_args

from towline.bot.text import escape
from towline.bot.ui.areas import (
    access,
    agents,
    approvals,
    asking,
    budgets,
    conflicts,
    leases,
    memory,
    overrides,
    queries,
    schedules,
    shortcut,
    sources,
    spend,
    status,
    stops,
    tasks,
    withheld,
)
from towline.bot.ui.blocks import context, section, sections
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import clip, code
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Command, Group, Routes
from towline.core.base.errors import did_you_mean, nearest

routes = Routes(
    access.routes,
    agents.routes,
    approvals.routes,
    asking.routes,
    budgets.routes,
    conflicts.routes,
    leases.routes,
    memory.routes,
    overrides.routes,
    queries.routes,
    schedules.routes,
    shortcut.routes,
    sources.routes,
    spend.routes,
    status.routes,
    stops.routes,
    tasks.routes,
    withheld.routes,
)
"""Everything that the bot answers."""

_EVERYDAY = ("status", "agents", "stop", "tell", "budget", "spend", "query", "sources", "connect")
_TASK_VERBS = ("cancel", "retry", "assign", "unassign")
_PASTED = re.compile(r"(`{1,3})([^`]+)\1")


def is_command(text: str) -> bool:
    """Whether the text after `@Towline` is meant for Towline, and not for the agents in the thread."""
    return (_typed(text).peek() or "help") in routes.commands


async def run(interaction: Interaction, text: str) -> Reply | None:
    parser = _typed(text)
    if not parser.left:
        return _general_help()
    name, whole = parser.peek(), parser.left
    word = parser.word("a subcommand")
    if (found := routes.commands.get(name)) is None:
        if interaction.mention_ts:
            return await asking.offer(
                interaction, whole, _guesses(name) if not parser.left or len(name) > 3 else ""
            )
        return _unknown(name or word)
    if re.fullmatch(r"[-–—]*help|\?|-h", parser.left.lower()):
        return Reply(sections(_usage(found)))
    try:
        return await found.run(interaction, parser)
    except Unclear as error:
        return said(error.message, context("\n".join(_usage(found))), failed=True)


@routes.command("You", {"help [SUBCOMMAND]": "this list, or every way to write one subcommand"}, "?")
async def help_(interaction: Interaction, parser: Parser) -> Reply:
    if not (name := parser.peek()):
        return _general_help()
    if name not in routes.commands:
        return _unknown(name)
    parser.word("a subcommand")
    wanted = parser.left.lower().split()
    usages = [line for line in _usage(routes.commands[name]) if all(word in line.lower() for word in wanted)]
    if not usages:
        raise Unclear(f"The help for `{name}` has nothing on “{clip(parser.left, 60)}”.")
    return Reply(sections(usages))


@routes.click("command")
async def run_from_button(interaction: Interaction, text: str) -> Reply | None:
    reply = await run(interaction, text)
    return reply and replace(reply, replaces=not reply.failed)


def _typed(text: str) -> Parser:
    """A line copied from the help keeps its code marks and its `/towline`."""
    line = Parser(text).left.lstrip(":, ")
    pasted = _PASTED.fullmatch(line)
    parser = Parser(pasted[2] if pasted else line)
    parser.accept("/towline")
    return parser


def _usage(found: Command) -> list[str]:
    return [f"`/towline {escape(usage)}`  {does}" for usage, does in found.usages.items()]


def _general_help() -> Reply:
    commands = [found for name, found in routes.commands.items() if name == found.name]
    commands.sort(key=lambda found: found.name not in _EVERYDAY)
    groups = [
        section("\n".join([f"*{group}*", *(_usage(found)[0] for found in commands if found.group == group)]))
        for group in get_args(Group)
    ]
    more = "`/towline help budget` shows more of one. In a thread, write `@Towline` in place of `/towline`."
    return Reply([*groups, context(more)])


def _guesses(name: str) -> str:
    if name in _TASK_VERBS:
        return did_you_mean([f"`/towline task {name}`"])
    matches = nearest(name, routes.commands)
    guesses = list(dict.fromkeys(f"`/towline {routes.commands[match].name}`" for match in matches))[:2]
    return did_you_mean(guesses)


def _unknown(name: str) -> Reply:
    text = f"There is no subcommand {code(name, 40)}.{_guesses(name)} `/towline help` lists them all."
    return Reply([section(text)], failed=True)
