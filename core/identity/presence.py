"""When each agent last called. Agents send no heartbeats; any call counts."""

from functools import partial

from sqlalchemy import bindparam, update

from towline.core.base.caller import Caller
from towline.core.base.clock import SECOND
from towline.core.identity.callbacks import IdentityCallbacks
from towline.core.identity.tables import agents
from towline.core.store.sql import Sql, one_of
from towline.core.store.store import Store
from towline.core.store.transaction import Tx

_SEEN = Sql(update(agents).where(one_of(agents.c.identity, "seen")).values(last_seen_at=bindparam("now")))


class Presence:
    """Records an agent's first call in each second, so that a busy agent costs one write a second."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._second = 0
        self._noted: set[str] = set()
        self._unwritten: set[str] = set()
        """Those noted whom no write has taken yet. They stay here while the database is down."""

    def note(self, caller: Caller) -> None:
        if caller.identity is None:
            return
        if (second := self._store.estimate_now() // SECOND) != self._second:
            self._second, self._noted = second, set()
        if caller.identity not in self._noted:
            self._noted.add(caller.identity)
            self._unwritten.add(caller.identity)
            self._store.write_soon(partial(self._mark_seen, []), caller)

    def _mark_seen(self, seen: list[str], tx: Tx) -> None:
        """A batch's first such write does the work of the others. It keeps `seen` in case it runs again."""
        while self._unwritten:
            seen.append(self._unwritten.pop())
        if seen:
            tx.send(_SEEN, seen=seen, now=tx.now)
            tx.services[IdentityCallbacks].agents_were_seen(tx, seen)
