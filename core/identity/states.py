"""What each agent is doing. Only changes are recorded."""

from sqlalchemy import bindparam, func, select, update

from towline.core.base.errors import Invalid
from towline.core.identity.callbacks import IdentityCallbacks
from towline.core.identity.lookup import NOT_REVOKED, find_agent, quiet_before
from towline.core.identity.rows import State
from towline.core.identity.stops import is_stopping
from towline.core.identity.tables import agents
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

_c = agents.c
_this = _c.identity == bindparam("who")
_instance = select(_c.identity).where(_c.name == bindparam("name")).limit(1)
_ONE_IDLE = Query(_instance.where(_c.state == "idle", _c.has_reported, ~_c.in_background), str)
_ONE_BUSY = Query(
    _instance.where((_c.state != "idle") | _c.in_background, _c.last_seen_at >= bindparam("since")), str
)
_ONE_ACTIVE = Query(
    select(_c.identity)
    .where((_c.identity == bindparam("agent")) | (_c.name == bindparam("agent")))
    .where(_c.last_seen_at >= bindparam("since"), NOT_REVOKED)
    .limit(1),
    str,
)
_REWORD = Sql(update(agents).where(_this).values(reason=bindparam("reason"), has_reported=True))
_CHANGE = Sql(
    update(agents)
    .where(_this)
    .values(
        state=bindparam("state"),
        reason=bindparam("reason"),
        state_since=bindparam("now"),
        unannounced_since=bindparam("blocked_at"),
        has_reported=True,
    )
)
_BEGIN_TURN = Sql(
    update(agents)
    .where(_this)
    .values(turn_started_at=bindparam("now"), steps=0, step=None, step_at=None, stop_reason=None)
)
_STEP = Sql(
    update(agents)
    .where(_this)
    .values(step=bindparam("words"), step_at=bindparam("now"), steps=func.coalesce(_c.steps, 0) + 1)
)
_BACKGROUND = Sql(update(agents).where(_this).values(in_background=bindparam("is_busy")))
_BRANCH = Sql(update(agents).where(_this).values(branch=bindparam("name")))


def is_idle(tx: Tx, agent: str) -> bool:
    """Whether an identity has reported idle. For a name: whether one has, and no live one is busy."""
    if "@" in agent:
        row = find_agent(tx, agent)
        return bool(row and row.state == "idle" and row.has_reported and not row.in_background)
    return not tx.first(_ONE_BUSY, name=agent, since=quiet_before(tx)) and bool(
        tx.first(_ONE_IDLE, name=agent)
    )


def gone_quiet(tx: Tx, agent: str) -> bool:
    """Whether an identity, or every identity with a name, has gone quiet."""
    return tx.first(_ONE_ACTIVE, agent=agent, since=quiet_before(tx)) is None


def set_state(
    tx: Tx, state: State, reason: str | None = None, *, of: str | None = None, in_background: bool = False
) -> None:
    """Record the caller's state, or that `of` another. A new reason alone is an event that lasted 0."""
    who, reason = of or tx.caller.identity, reason or None
    was = find_agent(tx, who) if who else None
    if who is None or was is None:
        raise Invalid("Only an agent has a state. Call agents.register first.", code="identity_required")
    if state != was.state:
        blocked_at = tx.now if state == "blocked" else None
        tx.send(_CHANGE, who=who, state=state, reason=reason, now=tx.now, blocked_at=blocked_at)
    elif reason != was.reason or not was.has_reported:
        tx.send(_REWORD, who=who, reason=reason)
    if in_background != was.in_background:
        tx.send(_BACKGROUND, who=who, is_busy=in_background)
    if (state, reason) != (was.state, was.reason):
        lasted = tx.now - was.state_since if state != was.state else 0
        tx.emit("agent.state", who, state=state, previous=was.state, reason=reason, lasted=lasted)
    if state == "idle":
        if is_stopping(was):
            tx.services[IdentityCallbacks].agent_stopped(tx, was)
        if not in_background:
            tx.services[IdentityCallbacks].agent_went_idle(tx, who)
    elif was.state == "idle":
        begin_turn(tx, who)


def begin_turn(tx: Tx, identity: str) -> None:
    """Count steps and cost from now. A stop that was in force is over."""
    tx.send(_BEGIN_TURN, who=identity, now=tx.now)


def note_step(tx: Tx, words: str) -> None:
    tx.send(_STEP, who=tx.caller.identity, words=words, now=tx.now)


def note_branch(tx: Tx, name: str) -> None:
    tx.send(_BRANCH, who=tx.caller.identity, name=name)
