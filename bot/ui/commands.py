"""Finds the subcommand in what was typed, and gives help."""

import importlib
import pkgutil
import re
from dataclasses import replace
from typing import get_args

from towline.bot.text import escape
from towline.bot.ui import areas
from towline.bot.ui.blocks import context, section, sections
from towline.bot.ui.mrkdwn import code
from towline.bot.ui.routes import COMMANDS, Command, Group, click, command
from towline.bot.ui.typed import Typed, Unclear
from towline.bot.ui.visit import Reply, Visit, said
from towline.core.errors import did_you_mean, nearest

for _area in pkgutil.iter_modules(areas.__path__):
    importlib.import_module(f"{areas.__name__}.{_area.name}")

_EVERYDAY = ("status", "agents", "tell", "budget", "spend", "query", "sources", "connect")
_PASTED = re.compile(r"(`{1,3})([^`]+)\1")


def is_command(text: str) -> bool:
    """Whether the text after `@Towline` is meant for Towline, and not for the agents in the thread."""
    return (_typed(text).peek() or "help") in COMMANDS


async def run(visit: Visit, text: str) -> Reply | None:
    typed = _typed(text)
    if not typed.left:
        return _general_help()
    name = typed.peek()
    word = typed.word("a subcommand")
    if (found := COMMANDS.get(name)) is None:
        return _unknown(name or word)
    if re.fullmatch(r"[-–—]*help|\?|-h", typed.left.lower()):
        return Reply(sections(_usage(found)))
    try:
        return await found.run(visit, typed)
    except Unclear as error:
        return said(error.message, context("\n".join(_usage(found))), failed=True)


@command("You", {"help [SUBCOMMAND]": "this list, or every way to write one subcommand"}, "?")
async def help_(visit: Visit, typed: Typed) -> Reply:
    if not (name := typed.peek()):
        return _general_help()
    return Reply(sections(_usage(COMMANDS[name]))) if name in COMMANDS else _unknown(name)


@click("command")
async def run_from_button(visit: Visit, text: str) -> Reply | None:
    reply = await run(visit, text)
    return reply and replace(reply, replaces=not reply.failed)


def _typed(text: str) -> Typed:
    """A line copied from the help keeps its code marks and its `/towline`."""
    line = Typed(text).left.lstrip(":, ")
    pasted = _PASTED.fullmatch(line)
    typed = Typed(pasted[2] if pasted else line)
    typed.accept("/towline")
    return typed


def _usage(found: Command) -> list[str]:
    return [f"`/towline {escape(usage)}`  {does}" for usage, does in found.usages.items()]


def _general_help() -> Reply:
    commands = [found for name, found in COMMANDS.items() if name == found.name]
    commands.sort(key=lambda found: found.name not in _EVERYDAY)
    groups = [
        section("\n".join([f"*{group}*", *(_usage(found)[0] for found in commands if found.group == group)]))
        for group in get_args(Group)
    ]
    more = "`/towline help budget` shows more of one. In a thread, write `@Towline` in place of `/towline`."
    return Reply([*groups, context(more)])


def _unknown(name: str) -> Reply:
    matches = nearest(name, COMMANDS)
    guesses = list(dict.fromkeys(f"`/towline {COMMANDS[match].name}`" for match in matches))[:2]
    text = f"There is no subcommand {code(name, 40)}.{did_you_mean(guesses)} `/towline help` lists them all."
    return Reply([section(text)], failed=True)
