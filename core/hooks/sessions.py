"""What the server remembers of a hooked session: its blocked stops, and who waits to wake it."""

from typing import NamedTuple

from sqlalchemy import bindparam, delete, select

from towline.core.base.clock import DAY
from towline.core.hooks.tables import hook_sessions
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

KEPT_FOR = 7 * DAY


class Memory(NamedTuple):
    stop_blocks: int = 0
    waker: int = 0
    woken_for: int = 0


_c = hook_sessions.c
_LOAD = Query(select(_c.stop_blocks, _c.waker, _c.woken_for).where(_c.identity == bindparam("who")), Memory)
_SAVE = upsert(
    hook_sessions,
    lambda new: {name: new[name] for name in ("stop_blocks", "waker", "woken_for", "touched_at")},
)
_FORGET = Sql(delete(hook_sessions).where(_c.touched_at < bindparam("before")))


def recall(tx: Tx, identity: str | None = None) -> Memory:
    """Of this identity, or else of the caller."""
    return tx.first(_LOAD, who=identity or tx.caller.id) or Memory()


def remember(tx: Tx, identity: str | None = None, /, **changes: int) -> None:
    before = recall(tx, identity)
    if (after := before._replace(**changes)) != before:
        tx.run(_SAVE, identity=identity or tx.caller.id, touched_at=tx.now, **after._asdict())


@periodic(every_seconds=3_600)
def forget_old_sessions(tx: Tx) -> None:
    tx.run(_FORGET, before=tx.trusted_now - KEPT_FOR)
