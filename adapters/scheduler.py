"""Runs the periodic tasks. They only announce and tidy, so a late or doubled tick changes no answer."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from towline.core.app import registry
from towline.core.store.store import Store

GAP_SECONDS = 0.025
"""Between tasks that fall due together. Across a network, their round trips would add up to a stall."""


@contextmanager
def running(store: Store) -> Iterator[None]:
    async def repeat(seconds: float) -> None:
        while True:
            # The loop's timers are monotonic, so no jump of the clock delays or hurries them.
            await asyncio.sleep(seconds)
            for task in registry.periodic_tasks:
                if task.every_seconds == seconds:
                    store.write_soon(task)
                    await asyncio.sleep(GAP_SECONDS)

    intervals = {task.every_seconds for task in registry.periodic_tasks}
    timers = [asyncio.create_task(repeat(seconds)) for seconds in intervals]
    try:
        yield
    finally:
        for timer in timers:
            timer.cancel()
