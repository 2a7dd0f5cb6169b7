"""Time in each state: the intervals that the log has seen end, and the one that each agent is in now."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.identity.lookup import quiet_before
from towline.core.identity.rows import State
from towline.core.identity.tables import agents, tokens
from towline.core.overview import measures
from towline.core.overview.rollups import Reading
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

STATES: tuple[State, ...] = ("working", "blocked", "idle")


class PresentAgent(NamedTuple):
    identity: str
    name: str
    state: State
    state_since: int
    last_seen_at: int
    revoked_at: int | None


_c = agents.c
_PRESENT = Query(
    select(_c.identity, _c.name, _c.state, _c.state_since, _c.last_seen_at, tokens.c.revoked_at)
    .outerjoin(tokens, tokens.c.id == _c.token_id)
    .where(
        (_c.last_seen_at >= bindparam("since")) | ((_c.state == "blocked") & tokens.c.revoked_at.is_(None))
    ),
    PresentAgent,
)


def present_since(tx: Tx, since: int) -> list[PresentAgent]:
    """The agents that had not gone quiet by then, or are still blocked."""
    return tx.all(_PRESENT, since=since - (tx.now - quiet_before(tx)))


def seconds_by_state(
    tx: Tx, reading: Reading, measure: str, rows: Iterable[PresentAgent]
) -> dict[State, list[float]]:
    """An open interval counts until its agent went quiet, or a crashed one would work for ever.

    A blocked agent is expected to be silent, so its interval goes on.
    """
    grid, edges, patience = reading.grid, reading.cells(measure), tx.now - quiet_before(tx)
    for row in rows:
        ended = row.revoked_at or tx.now
        if row.state != "blocked":
            ended = min(ended, max(row.last_seen_at, row.state_since) + patience)
        measures.add_interval(edges, grid.since, grid.step, row.state, row.state_since, ended)
    return {state: measures.seconds_in_cells(edges, grid, state) for state in STATES}
