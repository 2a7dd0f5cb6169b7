"""Whose turn comes first. An agent has no say in it."""

from sqlalchemy import bindparam, delete, select

from towline.core.base.clock import SECOND
from towline.core.identity.registration import name_of
from towline.core.leases.config import LeasesConfig
from towline.core.leases.rows import PriorityRow
from towline.core.leases.tables import lease_priorities
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

_named = lease_priorities.c.name == bindparam("name")
_ONE = Query(select(lease_priorities.c.priority).where(_named), int)
_ALL = Query(select(lease_priorities), PriorityRow)
_SET = upsert(lease_priorities, lambda new: {"priority": new.priority})
_UNSET = Sql(delete(lease_priorities).where(_named))


def priority_of(tx: Tx, holder: str) -> int:
    name = name_of(holder)
    chosen = tx.first(_ONE, name=name)
    return tx.config[LeasesConfig].leases.priority.get(name, 0) if chosen is None else chosen


def turn_of_newcomer(tx: Tx) -> int:
    """Priority is a head start in time, so all waiters age alike and their order never changes."""
    return tx.now - priority_of(tx, tx.caller.id) * tx.config[LeasesConfig].leases.ageing_seconds * SECOND


def choose(tx: Tx, name: str, priority: int | None) -> None:
    if priority is None:
        tx.run(_UNSET, name=name)
    else:
        tx.run(_SET, name=name, priority=priority)
    tx.emit("lease.priority", name, priority=priority)


def in_force(tx: Tx) -> dict[str, int]:
    return tx.config[LeasesConfig].leases.priority | dict(tx.all(_ALL))
