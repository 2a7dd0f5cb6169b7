"""What monitoring reads from the database. Every replica gives the same figures."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from towline.core.base.clock import SECOND
from towline.core.base.models import Nothing
from towline.core.conversation.inbox.tables import inbox
from towline.core.conversation.outbox.queue import Backlog, backlog
from towline.core.leases.conflicts import is_lease, is_waiter
from towline.core.leases.tables import leases
from towline.core.ledger.books import sums
from towline.core.ledger.books.sums import Measures
from towline.core.ledger.scopes import FLEET
from towline.core.ledger.throttle.budgets import BudgetList, list_budgets
from towline.core.overview import measures
from towline.core.overview.present import OPEN_STATES, AgentCounts, count_agents
from towline.core.overview.rollups import Reading, Total
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx
from towline.core.tasks.tables import tasks


class _Live(NamedTuple):
    number: int
    oldest: int | None


_live = select(func.count().label("number"), func.min(leases.c.since).label("oldest")).where(
    leases.c.position == 0, leases.c.expires_at > bindparam("now")
)
_LEASES = Query(_live.where(is_lease), _Live)
_WAITERS = Query(_live.where(is_waiter), _Live)
_UNREAD = Query(select(func.count()).select_from(inbox).where(inbox.c.read_seq.is_(None)), int)
_TASKS = Query(select(func.count()).select_from(tasks).where(tasks.c.state == bindparam("state")), int)


@dataclass(frozen=True)
class Gauges:
    agents: AgentCounts
    transitions: dict[str, Total]
    events: dict[str, Total]
    wait_lengths: dict[str, Total]
    leases: int
    waiters: int
    longest_wait_seconds: float
    tasks: dict[str, int]
    unread: int
    spend: Measures
    budgets: BudgetList
    outbox: Backlog


def read_gauges(tx: Tx) -> Gauges:
    reading, waiters = Reading.of_all_time(tx), tx.one(_WAITERS, now=tx.now)
    return Gauges(
        agents=count_agents(tx),
        transitions=reading.totals(measures.TRANSITIONS),
        events=reading.totals(measures.EVENTS),
        wait_lengths=reading.totals(measures.WAIT_LENGTHS),
        leases=tx.one(_LEASES, now=tx.now).number,
        waiters=waiters.number,
        longest_wait_seconds=(tx.now - (waiters.oldest or tx.now)) / SECOND,
        tasks={state: tx.one(_TASKS, state=state) for state in OPEN_STATES},
        unread=tx.one(_UNREAD),
        spend=sums.totals(tx, FLEET, 0),
        budgets=list_budgets(tx, Nothing()),
        outbox=backlog(tx),
    )
