"""Indexes what has changed, a little at a time, so that no post waits for the index."""

from contextlib import suppress
from functools import partial

from towline.core.base.errors import Unavailable
from towline.core.memory import documents
from towline.core.registry import Job, periodic
from towline.core.search import index
from towline.core.store.transaction import Tx

AT_ONCE = 100
CHARS_AT_ONCE = 100_000
CATCH_UP_STEPS = 3
EVERYWHERE = ""
"""The place of what everyone may read."""


@periodic(every_seconds=2)
def index_changes(tx: Tx) -> None:
    waiting, room = index.waiting(tx, AT_ONCE), CHARS_AT_ONCE
    tx.unfinished = len(waiting) == AT_ONCE
    for source in index.Kind:
        ids = [item_id for kind, item_id in waiting if kind is source]
        found = {each.id: each for each in documents.load(tx, source, ids)} if ids else {}
        # FTS5 writes out what it has whenever an id is lower than the one before.
        for item_id in sorted(ids):
            if room <= 0:
                tx.unfinished = True
                return
            if (document := found.get(item_id)) is None:
                index.remove(tx, source, item_id)
            else:
                index.fill(tx, source, item_id, document.channel or EVERYWHERE, document.text)
                room -= len(document.text)


async def catch_up(job: Job) -> bool:
    """Index what was written just now. False if more than that waits, or if nothing can be written."""

    def step(tx: Tx) -> bool:
        index_changes(tx)
        return not tx.unfinished

    if not await job.read(partial(index.waiting, most=1)):
        return True
    with suppress(Unavailable):
        for _ in range(CATCH_UP_STEPS):
            if await job.write(step):
                return True
    return False
