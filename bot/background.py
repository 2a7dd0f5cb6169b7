"""Background work that outlives failures."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from towline.bot.client import FAILURES
from towline.bot.context import Bot
from towline.core.base.errors import Unavailable

log = structlog.get_logger()

MAX_BACKOFF_FACTOR = 32
STEADY_SECONDS = 60
"""Work that ran this long before it failed starts again from the shortest pause."""


class Backoff:
    def __init__(self, bot: Bot) -> None:
        self._first = self._next = bot.config.retry_seconds

    def next(self) -> float:
        pause, self._next = self._next, min(self._next * 2, self._first * MAX_BACKOFF_FACTOR)
        return pause

    def reset(self) -> None:
        self._next = self._first


async def persist(bot: Bot, work: Callable[[], Awaitable[None]]) -> None:
    """Run `work` until it returns, starting it again whenever it fails."""
    backoff, loop = Backoff(bot), asyncio.get_running_loop()
    while True:
        began = loop.time()
        try:
            return await work()
        except FAILURES as error:
            bot.report(error)
        except Unavailable:
            pass
        except Exception:
            log.exception("The Slack bot's background work failed, and will start again")
        if loop.time() - began > STEADY_SECONDS:
            backoff.reset()
        await asyncio.sleep(backoff.next())


async def cancel(tasks: "list[asyncio.Task[None]]") -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
