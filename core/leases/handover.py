"""A session that replaces another in the same terminal goes on holding its leases."""

from sqlalchemy import bindparam, update

from towline.core.leases.conflicts import is_lease
from towline.core.leases.tables import leases
from towline.core.store.sql import Sql
from towline.core.store.transaction import Tx

_HAND_OVER = Sql(
    update(leases)
    .where(leases.c.holder == bindparam("earlier"), is_lease)
    .values(holder=bindparam("successor"), label=bindparam("successor"))
)


def hand_over(tx: Tx, earlier: str) -> None:
    """The caller answers for `earlier` being an identity of its own token."""
    tx.run(_HAND_OVER, earlier=earlier, successor=tx.caller.id)
