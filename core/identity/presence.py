"""When each agent last called. Agents send no heartbeats; any call counts."""

from sqlalchemy import bindparam, update

from towline.core.base.caller import Caller
from towline.core.base.clock import SECOND
from towline.core.identity.callbacks import IdentityCallbacks
from towline.core.identity.tables import agents
from towline.core.store.sql import Sql
from towline.core.store.store import Store
from towline.core.store.transaction import Tx

_SEEN = Sql(update(agents).where(agents.c.identity == bindparam("who")).values(last_seen_at=bindparam("now")))


class Presence:
    """Records an agent's first call in each second, so that a busy agent costs one write a second."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._second = 0
        self._noted: set[str] = set()

    def note(self, caller: Caller) -> None:
        if caller.identity is None:
            return
        if (second := self._store.estimate_now() // SECOND) != self._second:
            self._second, self._noted = second, set()
        if caller.identity not in self._noted:
            self._noted.add(caller.identity)
            self._store.write_soon(_mark_seen, caller)


def _mark_seen(tx: Tx) -> None:
    tx.send(_SEEN, who=tx.caller.identity, now=tx.now)
    tx.services[IdentityCallbacks].agent_was_seen(tx)
