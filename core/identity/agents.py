"""Registering agents, and seeing what they are doing."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import bindparam, case, func, or_, select

from towline.core.base.caller import TEAM
from towline.core.base.clock import to_datetime
from towline.core.base.models import MAX_LIST_ITEMS, Id, Input, Line, Name, Ok, Output, Usd
from towline.core.base.units import to_usd
from towline.core.identity import states
from towline.core.identity.callbacks import IdentityCallbacks, TurnFacts
from towline.core.identity.lookup import NOT_REVOKED, addressees_by_identity, quiet_before, status_of
from towline.core.identity.registration import Register, Registered, identify
from towline.core.identity.rows import AgentRow, State, Status
from towline.core.identity.stops import is_stopping
from towline.core.identity.tables import agents
from towline.core.registry import read, write
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

Stop = Literal["stopping", "stopped"]

_c = agents.c
_status = case(
    ((_c.state != "blocked") & (_c.last_seen_at < bindparam("quiet_before")), "quiet"), else_=_c.state
)
_chosen = (
    or_(bindparam("agent") == "", _c.name == bindparam("agent"), _c.identity == bindparam("agent")),
    or_(bindparam("state") == "", _c.state == bindparam("state")),
    _c.last_seen_at >= bindparam("seen_from"),
    _c.last_seen_at < bindparam("seen_before"),
    or_(bindparam("status") == "", _status == bindparam("status")),
    NOT_REVOKED | (_c.identity == bindparam("agent")),
)
_COUNT = Query(select(func.count()).select_from(agents).where(*_chosen), int)
_LIST = Query(
    select(agents)
    .where(*_chosen)
    .order_by(
        _c.last_seen_at < bindparam("quiet_before"),
        case((_c.state == "blocked", 0), (_c.state == "working", 1), else_=2),
        _c.last_seen_at.desc(),
        _c.identity,
    )
    .limit(bindparam("limit"))
    .offset(bindparam("offset")),
    AgentRow,
)


class SetState(Input):
    state: State
    reason: Line | None = None
    """What it is blocked on, or working on."""


class ListAgents(Input):
    agent: Name | None = None
    """Only this identity, or the identities with this name. Only an identity finds a revoked agent."""
    state: State | None = None
    status: Status | None = None
    quiet: bool | None = None
    """Only agents that have gone quiet, or only those that have not."""
    limit: int = Field(default=200, ge=1, le=MAX_LIST_ITEMS)
    offset: Id = 0


class AgentInfo(Output):
    identity: str
    name: str
    state: State
    """What it last reported."""
    status: Status
    """What to show: `quiet` if it has gone quiet and is not blocked, and else its state, or `revoked`."""
    reason: str | None
    since: datetime
    """When it entered this state."""
    last_seen_at: datetime
    """Its last call of any kind."""
    quiet: bool
    """It has made no call for a while, so its state may be out of date."""
    owner: str | None
    project: str | None
    """Its repository."""
    branch: str | None
    task_id: int | None
    step: str | None
    """The last step of its latest turn."""
    step_at: datetime | None
    steps: int
    turn_usd: Usd | None
    """What its running turn has cost."""
    stop: Stop | None


class Agents(Output):
    agents: list[AgentInfo]
    total: int
    """How many match, shown or not."""


@write("agents.register", TEAM)
def register(tx: Tx, args: Register) -> Registered:
    """Get this session's identity, to send as the `Towline-Agent` header. Asking again gives the same one."""
    return Registered(identity=identify(tx, args))


@write("agents.set_state", TEAM, needs_identity=True)
def set_state(tx: Tx, args: SetState) -> Ok:
    """Say that you are working, blocked or idle. Send it when it changes; no heartbeat is needed."""
    states.set_state(tx, args.state, args.reason)
    return Ok()


@read("agents.list", TEAM, slow=True, tool="listAgents")
def list_agents(tx: Tx, args: ListAgents) -> Agents:
    """List agents and their states: blocked, then working, then idle, and those gone quiet last."""
    quiet = quiet_before(tx)
    agent = args.agent or ""
    chosen = {
        "agent": agent if "@" in agent else agent.lower(),
        "state": args.state or "",
        "status": args.status or "",
        "quiet_before": quiet,
        "seen_from": quiet if args.quiet is False else 0,
        "seen_before": quiet if args.quiet else 2**62,
    }
    rows = tx.all(_LIST, limit=args.limit, offset=args.offset, **chosen)
    found = describe_agents(tx, rows)
    if found and found[0].identity == agent and not addressees_by_identity(tx, [agent]):
        found[0].status = "revoked"
    return Agents(agents=found, total=tx.one(_COUNT, **chosen))


def describe_agents(tx: Tx, rows: list[AgentRow]) -> list[AgentInfo]:
    turns = tx.services[IdentityCallbacks].turn_facts(tx, [row for row in rows if row.state != "idle"])
    return [_describe(tx, row, turns.get(row.identity)) for row in rows]


def _describe(tx: Tx, row: AgentRow, turn: TurnFacts | None) -> AgentInfo:
    stop: Stop | None = None
    if row.stop_reason is not None and row.stop_id is not None:
        stop = "stopping" if is_stopping(row) else "stopped"
    return AgentInfo(
        identity=row.identity,
        name=row.name,
        state=row.state,
        status=status_of(tx, row.state, row.last_seen_at),
        reason=row.reason,
        since=to_datetime(row.state_since),
        last_seen_at=to_datetime(row.last_seen_at),
        quiet=row.last_seen_at < quiet_before(tx),
        owner=row.owner,
        project=row.project,
        branch=row.branch,
        task_id=turn.task_id if turn else None,
        step=row.step,
        step_at=to_datetime(row.step_at) if row.step_at else None,
        steps=row.steps or 0,
        turn_usd=to_usd(turn.spent_nanos) if turn else None,
        stop=stop,
    )
