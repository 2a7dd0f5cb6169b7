"""Refuses names that no agent has, so that a typo never leaves a budget or a pause without effect."""

from sqlalchemy import bindparam, select

from towline.core.base.errors import NotFound, did_you_mean, nearest
from towline.core.identity.authenticate import ADMIN
from towline.core.identity.tables import agents, tokens
from towline.core.store.sql import Sql
from towline.core.store.transaction import Tx

_NAMES = Sql(select(tokens.c.name).distinct())
_IDENTITY = Sql(select(agents.c.name).where(agents.c.identity == bindparam("identity")))


def unknown_agent(tx: Tx, agent: str) -> NotFound | None:
    """The error for a name or identity that nobody has."""
    names = [ADMIN.name, *(row.name for row in tx.all(_NAMES))]
    if agent in names or tx.value(_IDENTITY, identity=agent):
        return None
    matches = nearest(agent, names)
    return NotFound(f"There is no agent {agent!r}.{did_you_mean(matches)}", nearest_matches=matches)
