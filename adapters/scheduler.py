"""Repeats the areas' chores. They only announce and tidy, so a late or doubled tick changes no answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from itertools import groupby

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from towline.core import registry
from towline.core.store.store import Store


@contextmanager
def running(store: Store) -> Iterator[None]:
    async def tick(due: list[registry.Chore]) -> None:
        for chore in due:
            store.write_soon(chore.function)

    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
    chores = sorted(registry.chores(), key=lambda chore: chore.every_seconds)
    for seconds, due in groupby(chores, lambda chore: chore.every_seconds):
        scheduler.add_job(tick, "interval", args=[list(due)], seconds=seconds)
    scheduler.start()
    try:
        yield
    finally:
        scheduler.shutdown(wait=False)
