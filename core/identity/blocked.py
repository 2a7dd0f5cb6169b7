"""The agents that have been blocked for long, for whoever announces them."""

from sqlalchemy import bindparam, func, select, update

from towline.core.base.clock import SECOND
from towline.core.identity.config import IdentityConfig
from towline.core.identity.lookup import NOT_REVOKED
from towline.core.identity.rows import AgentRow
from towline.core.identity.tables import agents
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

MAX_ANNOUNCED_AT_ONCE = 100

_c = agents.c
_DUE = Query(
    select(agents)
    .where(_c.unannounced_since <= bindparam("before"), NOT_REVOKED)
    .order_by(_c.unannounced_since)
    .limit(MAX_ANNOUNCED_AT_ONCE),
    AgentRow,
)
_MARK_ANNOUNCED = Sql(update(agents).where(_c.identity == bindparam("who")).values(unannounced_since=None))
_announced = (
    _c.state == "blocked",
    _c.owner.is_(None),
    NOT_REVOKED,
    _c.unannounced_since.is_(None),
    _c.state_since >= bindparam("since"),
)
_LATEST = Query(
    select(agents).where(*_announced).order_by(_c.state_since.desc(), _c.identity).limit(bindparam("most")),
    AgentRow,
)
_COUNT = Query(select(func.count()).select_from(agents).where(*_announced), int)


def take_unannounced(tx: Tx) -> list[AgentRow]:
    """The agents that are due to be announced, longest blocked first. Each is returned once."""
    due = tx.all(_DUE, before=tx.now - tx.config[IdentityConfig].agents.blocked_seconds * SECOND)
    for agent in due:
        tx.run(_MARK_ANNOUNCED, who=agent.identity)
    return due


def announced_without_owner(tx: Tx, since: int, most: int) -> tuple[list[AgentRow], int]:
    """The latest of those that became blocked since then and still are, and how many there are in all."""
    return tx.all(_LATEST, since=since, most=most), tx.one(_COUNT, since=since)
