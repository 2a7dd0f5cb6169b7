"""Runs the periodic tasks. They only announce and tidy, so a late or doubled tick changes no answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from itertools import groupby

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from towline.core.app import registry
from towline.core.registry import PeriodicTask
from towline.core.store.store import Store


@contextmanager
def running(store: Store) -> Iterator[None]:
    async def tick(due: list[PeriodicTask]) -> None:
        for task in due:
            store.write_soon(task)

    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
    tasks = sorted(registry.periodic_tasks, key=lambda task: task.every_seconds)
    for seconds, due in groupby(tasks, lambda task: task.every_seconds):
        scheduler.add_job(tick, "interval", args=[list(due)], seconds=seconds)
    scheduler.start()
    try:
        yield
    finally:
        scheduler.shutdown(wait=False)
