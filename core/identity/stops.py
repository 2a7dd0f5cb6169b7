"""A stop is in force from when it is asked for until the agent begins its next turn."""

from sqlalchemy import bindparam, or_, select, update

from towline.core.base.clock import DAY
from towline.core.identity.lookup import find_agent
from towline.core.identity.rows import AgentRow
from towline.core.identity.tables import agents, tokens
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

UNANNOUNCED = 0
"""The `stop_id` of a turn that Towline stopped by itself."""

_c = agents.c
_recent = _c.last_seen_at >= bindparam("since")
_BEGIN = Sql(
    update(agents)
    .where(_c.identity == bindparam("who"))
    .values(stop_reason=bindparam("why"), stop_id=bindparam("request"))
)
_LIFT = Sql(update(agents).where(_c.identity == bindparam("who")).values(stop_reason=None))
_NAMED = Query(
    select(agents)
    .where(or_(_c.identity == bindparam("agent"), (_c.name == bindparam("agent")) & _recent))
    .order_by(_c.identity),
    AgentRow,
)
_RECENT = Query(select(agents).where(_recent).order_by(_c.identity), AgentRow)
_OF_REQUEST = Query(select(agents).where(_c.stop_id == bindparam("request")).order_by(_c.identity), AgentRow)
_REVOKED = Query(
    select(agents)
    .join(tokens, tokens.c.id == _c.token_id)
    .where(tokens.c.revoked_at.is_not(None), _c.state != "idle"),
    AgentRow,
)


def stop_topic(identity: str) -> str:
    return f"stop:{identity}"


def is_stopping(agent: AgentRow) -> bool:
    return agent.stop_reason is not None and agent.state != "idle"


def begin_stop(tx: Tx, identity: str, reason: str, request_id: int | None = None) -> bool:
    """End the agent's turn at its next step. Returns whether there was a turn, not yet stopping, to end.

    An idle agent is marked too, since its subagents may be at work in the background.
    """
    agent = find_agent(tx, identity)
    if agent is None or agent.stop_reason is not None:
        return False
    running = agent.state != "idle"
    tx.run(_BEGIN, who=identity, why=reason, request=(request_id or UNANNOUNCED) if running else None)
    tx.wake(stop_topic(identity))
    return running


def lift_stop(tx: Tx, identity: str) -> None:
    tx.send(_LIFT, who=identity)


def sessions_of(tx: Tx, agent: str | None) -> list[AgentRow]:
    """One identity, or those of a name or of the whole fleet that have called in the past day."""
    if agent is None:
        return tx.all(_RECENT, since=tx.now - DAY)
    return tx.all(_NAMED, agent=agent, since=tx.now - DAY)


def stopped_by(tx: Tx, request_id: int) -> list[AgentRow]:
    return tx.all(_OF_REQUEST, request=request_id)


def running_with_revoked_token(tx: Tx) -> list[AgentRow]:
    return tx.all(_REVOKED)
