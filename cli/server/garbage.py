"""When Python looks for cyclic garbage. No request is served while it does."""

import asyncio
import gc
from itertools import count

STEPS_PER_SECOND = 5
FULL_EVERY_SECONDS = 3_600


async def collect_in_small_steps() -> None:
    """For a process of its own that has finished starting."""
    # What exists by now lives as long as the process.
    gc.freeze()
    # A batch makes thousands of short-lived objects, which the default would scan again and again.
    gc.set_threshold(50_000)
    for step in count(1):
        await asyncio.sleep(1 / STEPS_PER_SECOND)
        # Waiting calls come and go without adding to that count, and would pile up for one long scan.
        gc.collect(1 if step % (FULL_EVERY_SECONDS * STEPS_PER_SECOND) else 2)
