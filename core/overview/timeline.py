"""Each agent's states over a period."""

from datetime import datetime
from itertools import groupby

from pydantic import Field
from sqlalchemy import bindparam, select

from towline.core.base.caller import PEOPLE
from towline.core.base.clock import MINUTE, SECOND, to_datetime
from towline.core.base.models import Id, Input, Name, Output
from towline.core.identity.lookup import quiet_before, status_of
from towline.core.identity.rows import State, Status
from towline.core.overview import measures
from towline.core.overview.grid import MAX_PERIOD_SECONDS, Grid, within_history
from towline.core.overview.intervals import STATES, PresentAgent, present_since, seconds_by_state
from towline.core.overview.rollups import Reading
from towline.core.registry import read
from towline.core.store.sql import Query
from towline.core.store.tables import events
from towline.core.store.transaction import Tx

MAX_AGENTS = 50
FINE_CELLS = 240
MAX_EVENTS_READ = 3_000
"""A period with fewer events than this is drawn from the events themselves, in fine cells."""
COARSE_CELLS = 72
MAX_SLOTS = 300

_ORDER = ("blocked", "working", "idle", "quiet", "revoked")
_PAST_THE_LIMIT = Query(
    select(events.c.id)
    .where(events.c.id >= bindparam("since"))
    .order_by(events.c.id)
    .limit(1)
    .offset(MAX_EVENTS_READ),
    int,
)


class GetTimeline(Input):
    period_seconds: int = Field(default=3_600, ge=60, le=MAX_PERIOD_SECONDS)
    search: Name | None = None
    """Only identities that contain this."""
    limit: int = Field(default=MAX_AGENTS, ge=1, le=MAX_AGENTS)
    offset: Id = 0


class StateSpan(Output):
    state: State
    """The state that it was in for most of each cell."""
    since: datetime
    until: datetime


class AgentTimeline(Output):
    identity: str
    state: State
    status: Status
    """What to show, as in `agents.list`."""
    quiet: bool
    spans: list[StateSpan]
    seconds: dict[State, float]
    """The exact time in each state, brief stays included."""


class Timeline(Output):
    since: datetime
    until: datetime
    cell_seconds: float
    agents: list[AgentTimeline]
    """Blocked, then working, then idle, and those gone quiet last."""
    total: int


@read("timeline.get", PEOPLE, slow=True)
def get_timeline(tx: Tx, args: GetTimeline) -> Timeline:
    """Show what state each agent was in over a period that ends now."""
    grid, quiet = _grid(tx, args.period_seconds * SECOND), quiet_before(tx)
    reading, search = Reading(tx, grid), (args.search or "").lower()
    rows = [row for row in present_since(tx, grid.since) if search in row.identity.lower()]
    rows.sort(key=lambda row: (_ORDER.index(_status(tx, row)), row.identity))
    return Timeline(
        since=to_datetime(grid.since),
        until=to_datetime(grid.until),
        cell_seconds=grid.step / SECOND,
        agents=[
            _of_agent(tx, reading, row, row.last_seen_at < quiet) for row in rows[args.offset :][: args.limit]
        ],
        total=len(rows),
    )


def _grid(tx: Tx, period: int) -> Grid:
    period = within_history(tx, period, MINUTE)
    if tx.first(_PAST_THE_LIMIT, since=tx.now - period):
        return Grid.by_slots(tx.now, period, COARSE_CELLS, MAX_SLOTS)
    step = -(-period // FINE_CELLS // measures.MILLISECOND) * measures.MILLISECOND
    return Grid((tx.now - period) // step * step, tx.now, step, None)


def _status(tx: Tx, row: PresentAgent) -> Status:
    return "revoked" if row.revoked_at else status_of(tx, row.state, row.last_seen_at)


def _of_agent(tx: Tx, reading: Reading, row: PresentAgent, quiet: bool) -> AgentTimeline:
    seconds = seconds_by_state(tx, reading, measures.edges_of(row.identity), [row])
    mostly = [
        STATES[cell.index(max(cell))] if any(cell) else None for cell in zip(*seconds.values(), strict=True)
    ]
    grid, spans, start = reading.grid, [], reading.grid.since
    for state, run in groupby(mostly):
        end = min(grid.until, start + len(list(run)) * grid.step)
        if state:
            spans.append(StateSpan(state=state, since=to_datetime(start), until=to_datetime(end)))
        start = end
    totals = {state: round(sum(cells), 3) for state, cells in seconds.items()}
    return AgentTimeline(
        identity=row.identity,
        state=row.state,
        status=_status(tx, row),
        quiet=quiet,
        spans=spans,
        seconds=totals,
    )
