"""A person's tokens and schedules end when they stop being a full member of the workspace."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from towline.bot.context import Bot, name_of
from towline.core.base.errors import Unavailable
from towline.core.identity.tokens import revoke_owned_by, token_owners
from towline.core.ledger.books.names import remember_name
from towline.core.query.service.schedules import remove_schedules_of, schedule_creators
from towline.core.store.transaction import Tx

log = structlog.get_logger()

TOPIC = "departures"


async def notice(bot: Bot, user: dict[str, Any]) -> None:
    """Act on Slack's `user` object. A user that Slack merely does not show us has not left."""
    if any(user.get(flag) for flag in ("deleted", "is_restricted", "is_ultra_restricted")):
        bot.forget_profile(user["id"])
        if revoked := await bot.store.write(partial(_end_access, user=user["id"])):
            log.info("A person has left, so their tokens were revoked", user=user["id"], tokens=revoked)


async def keep_checking(bot: Bot) -> None:
    """The event may be lost in an outage, and an app made from an older manifest never gets it."""
    with bot.store.hub.subscribe(TOPIC) as subscription:
        while True:
            users = await bot.store.read(lambda tx: {*token_owners(tx), *schedule_creators(tx)}, slow=True)
            for user in sorted(users):
                with suppress(Unavailable):
                    profile = await bot.profile(user, fresh=True)
                    await notice(bot, profile)
                    if name := name_of(profile):
                        await bot.store.write(partial(remember_name, slack_user=user, name=name))
                # Commands need the same method, of which Slack allows 100 calls a minute.
                await asyncio.sleep(bot.config.post_interval_seconds * 2)
            await subscription.wait(bot.config.sync_seconds)


def _end_access(tx: Tx, user: str) -> int:
    remove_schedules_of(tx, user)
    return revoke_owned_by(tx, user)
