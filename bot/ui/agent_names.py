"""Tells an agent's name from the first word of a reason, which only the list of agents can do."""

import re

from towline.bot.ui.interaction import Interaction
from towline.bot.ui.parser import Parser, Unclear
from towline.core.base.models import MAX_NAME_CHARS
from towline.core.identity.lookup import unknown_agent

_LEADING_NAME = re.compile(
    r"(?P<lead>(?:(?:for|and|agent)[\s:]+){1,2})?@?(?P<name>[\w.@:-]+)(?P<more>\s*$|,|\s+and\s)?",
    re.IGNORECASE,
)


async def is_agent(interaction: Interaction, word: str) -> bool:
    name, at, rest = word[:MAX_NAME_CHARS].rstrip(".:").partition("@")
    unknown = await interaction.bot.store.read(lambda tx: unknown_agent(tx, f"{name.lower()}{at}{rest}"))
    return unknown is None


async def refuse_another_agent(interaction: Interaction, parser: Parser) -> None:
    """`pause claude codex` must not pause one of them, with the other's name as its reason."""
    found = _LEADING_NAME.match(parser.left)
    if found and (found["lead"] or found["more"] is not None) and await is_agent(interaction, found["name"]):
        raise Unclear(
            f"{found['name']} is an agent, so nothing was done. Name one agent at a time, before anything "
            "else. Or put the text in quotes."
        )
