"""Keeps the list of operators, to whom the approvals of agents with no owner go."""

import asyncio
from functools import partial

from slack_sdk.errors import SlackApiError

from towline.bot.backfill import PAGE, pages
from towline.bot.client import code_of
from towline.bot.context import Bot
from towline.core.approvals.notices import OPERATORS_KEY
from towline.core.conversation import slack_cache

REFRESH_SECONDS = 900
PAGE_SECONDS = 3
"""Slack allows 20 pages a minute."""
MAX_OPERATORS = 10
"""Each gets a message for each approval. Any others find it in App Home."""


async def keep_operators_known(bot: Bot) -> None:
    while True:
        operators: list[str] = []
        for user in dict.fromkeys([*sorted(bot.settings.operator_ids), *await _admins(bot)]):
            if len(operators) < MAX_OPERATORS and (await bot.caller_for(user, fresh=False)).is_operator:
                operators.append(user)
        await bot.store.write(partial(slack_cache.put, key=OPERATORS_KEY, value=operators))
        await asyncio.sleep(REFRESH_SECONDS)


async def _admins(bot: Bot) -> list[str]:
    admins: list[str] = []
    try:
        async for page in pages(bot.client.users_list, "members"):
            admins += [user["id"] for user in page if user.get("is_admin") or user.get("is_owner")]
            if len(page) == PAGE:
                await asyncio.sleep(PAGE_SECONDS)
    except SlackApiError as error:
        if code_of(error) != "unknown_method":
            raise
    return admins
