"""How things stand now, most urgent first. Every list is bounded and comes with its total."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from pydantic import Field
from sqlalchemy import bindparam, func, select

from towline.core.approvals.answering import list_approvals
from towline.core.approvals.models import Approval
from towline.core.base.caller import TEAM
from towline.core.base.clock import DAY, to_datetime
from towline.core.base.errors import Invalid
from towline.core.base.models import Input, Nothing, Output, Usd
from towline.core.base.units import many, to_usd
from towline.core.conflicts.models import ListConflicts
from towline.core.conflicts.operations import list_conflicts
from towline.core.identity.agents import AgentInfo, describe_agents
from towline.core.identity.lookup import NOT_REVOKED, quiet_before
from towline.core.identity.rows import AgentRow, State
from towline.core.identity.tables import agents
from towline.core.leases.conflicts import is_live, is_waiter
from towline.core.leases.models import LeaseInfo, Leases, LeaseWaiter, ListLeases
from towline.core.leases.operations import list_leases
from towline.core.leases.rows import LeaseRow
from towline.core.leases.tables import leases
from towline.core.leases.wording import lease_info, waiter_info
from towline.core.ledger.books import sums
from towline.core.ledger.throttle.balance import SEVERITY
from towline.core.ledger.throttle.budgets import BudgetStatus, list_budgets
from towline.core.ledger.throttle.overrides import Override
from towline.core.ledger.throttle.windows import Window
from towline.core.overview.concerns import Concern, about_budgets, about_tasks, headline
from towline.core.registry import read
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx
from towline.core.tasks.models import ListTasks, TaskSummary
from towline.core.tasks.operations import list_tasks
from towline.core.tasks.rows import TaskState
from towline.core.tasks.views import held_up

MAX_LISTED = 50
MAX_IN_LINE = 5
MAX_FAILED = 5

OPEN_STATES: tuple[TaskState, ...] = ("needs_input", "stopped", "halted", "taken", "ready", "waiting")


class _AgentCount(NamedTuple):
    state: State
    quiet: bool
    number: int


_is_quiet = (agents.c.last_seen_at < bindparam("quiet_before")).label("quiet")
_AGENT_COUNTS = Query(
    select(agents.c.state, _is_quiet, func.count().label("number"))
    .where(NOT_REVOKED)
    .group_by(agents.c.state, _is_quiet),
    _AgentCount,
)
_a = agents.c
_some_agents = select(agents).where(NOT_REVOKED).limit(bindparam("most"))
_BLOCKED = Query(
    _some_agents.where(_a.state == "blocked").order_by(
        _a.last_seen_at < bindparam("yesterday"), _a.state_since, _a.identity
    ),
    AgentRow,
)
_OTHERS = Query(
    _some_agents.where(_a.state != "blocked", _a.last_seen_at >= bindparam("quiet_before")).order_by(
        _a.state == "idle", _a.identity
    ),
    AgentRow,
)
_QUEUES = Query(
    select(leases.c.resource)
    .where(is_waiter, is_live)
    .group_by(leases.c.resource)
    .order_by(func.count().desc(), func.min(leases.c.since), leases.c.resource),
    str,
)
_NAMING = Query(
    select(leases)
    .where(leases.c.resource == bindparam("resource"), leases.c.expires_at > bindparam("now"))
    .order_by(leases.c.turn, leases.c.id),
    LeaseRow,
)


class GetOverview(Input):
    limit: int = Field(default=10, ge=1, le=MAX_LISTED)
    """The most entries in each list."""


class OverviewAgent(AgentInfo):
    spent_usd: Usd
    """Within the fleet budget's window."""
    paused: bool
    """By a pause of its identity or its name."""


class Contention(Output):
    resource: str
    holders: list[LeaseInfo]
    total_holders: int
    waiters: list[LeaseWaiter]
    """First in line first."""
    total_waiters: int


class AgentCounts(Output):
    blocked: int = 0
    """Also those that have gone quiet, as an agent that waits for a person does."""
    working: int = 0
    idle: int = 0
    quiet: int = 0
    """Not blocked, and not heard from for a while."""


class Overview(Output):
    at: datetime
    headline: str
    """What needs a person, in a sentence or two."""
    needs_attention: bool
    concerns: list[Concern]
    """The parts of the headline, most urgent first."""
    is_empty: bool
    """No agent has connected, and there is no lease, task or spend to show."""
    approvals: list[Approval]
    """Those that you may answer, oldest first."""
    total_approvals: int
    budget: BudgetStatus
    """The fleet's."""
    other_budgets: list[BudgetStatus]
    """Those at the cap first."""
    total_other_budgets: int
    overrides: list[Override]
    """Pauses and bypasses, the fleet's first."""
    total_overrides: int
    agent_counts: AgentCounts
    blocked: list[OverviewAgent]
    """Longest blocked first. Those not heard from for a day come last."""
    contended: list[Contention]
    """Longest queue first."""
    total_contended: int
    tasks: list[TaskSummary]
    """The latest failures of the past day, then the open tasks, those that need a person first."""
    task_counts: dict[TaskState, int]
    """Of the open tasks."""
    others: list[OverviewAgent]
    """Working, then idle."""
    total_leases: int


@read("overview.get", TEAM, slow=True)
def get_overview(tx: Tx, args: GetOverview) -> Overview:
    """Show who is stuck, on what, and what it costs: budgets, blocked agents, queues, tasks and the rest."""
    most, budgets = args.limit, list_budgets(tx, Nothing())
    budget, *other_budgets = budgets.budgets
    other_budgets.sort(key=lambda other: -SEVERITY[other.state])
    overrides = sorted(budgets.overrides, key=lambda override: override.target != "fleet")
    paused = {override.target for override in overrides if override.kind == "pause"}

    window_start = Window(budget.window_seconds, budget.period).start(tx, tx.now)

    def with_cost(agent: AgentInfo) -> OverviewAgent:
        spent = sums.totals(tx, f"identity:{agent.identity}", window_start)
        is_paused = bool(paused & {f"agent:{agent.identity}", f"agent:{agent.name}"})
        return OverviewAgent(**dict(agent), spent_usd=to_usd(spent.amount), paused=is_paused)

    yesterday = tx.now - DAY
    blocked = describe_agents(tx, tx.all(_BLOCKED, yesterday=yesterday, most=most))
    others = describe_agents(tx, tx.all(_OTHERS, quiet_before=quiet_before(tx), most=most))
    tx.expect(*(partial(with_cost, agent) for agent in (*blocked, *others)))
    queues = tx.all(_QUEUES, now=tx.now)
    failures = list_tasks(tx, ListTasks(states=["failed"], newest_first=True, limit=MAX_FAILED)).tasks
    failed = [task for task in failures if task.changed_at >= to_datetime(yesterday)]
    by_state = {state: list_tasks(tx, ListTasks(states=[state], limit=most)) for state in OPEN_STATES}
    held = held_up(tx)
    open_tasks = {task.task_id: task for listed in by_state.values() for task in listed.tasks}
    open_tasks |= {task.task_id: task for task in held}
    tasks = [*failed, *sorted(open_tasks.values(), key=lambda task: not task.needs_person)]
    counts, total_leases = count_agents(tx), list_leases(tx, ListLeases(limit=1)).total
    approvals = list_approvals(tx, Nothing())
    concerns = []
    if approvals.total:
        text = f"{many(approvals.total, 'approval', 'is')} waiting for you"
        concerns.append(Concern(kind="approvals", text=text))
    concerns += about_budgets(budget, other_budgets)
    if counts.blocked:
        concerns.append(Concern(kind="agents", text=f"{many(counts.blocked, 'agent', 'is')} blocked"))
    if queues:
        concerns.append(Concern(kind="leases", text=f"{many(len(queues), 'resource', 'has')} a queue"))
    if conflicts := list_conflicts(tx, ListConflicts(limit=1)).total:
        text = f"{many(conflicts, 'conflict', 'is')} unresolved between branches"
        concerns.append(Concern(kind="conflicts", text=text))
    concerns += about_tasks(budget, held, by_state["stopped"].total, len(failed))
    is_empty = counts == AgentCounts() and not (tasks or total_leases or budget.spent_usd)
    return Overview(
        at=to_datetime(tx.now),
        headline=headline(concerns) if concerns else _all_is_well(counts),
        needs_attention=bool(concerns),
        concerns=concerns,
        is_empty=is_empty,
        approvals=approvals.approvals[:most],
        total_approvals=approvals.total,
        budget=budget,
        other_budgets=other_budgets[:most],
        total_other_budgets=len(other_budgets),
        overrides=overrides[:most],
        total_overrides=len(overrides),
        agent_counts=counts,
        blocked=[with_cost(agent) for agent in blocked],
        contended=[_contention(tx, resource) for resource in queues[:most]],
        total_contended=len(queues),
        tasks=tasks[:most],
        task_counts={state: listed.total for state, listed in by_state.items()},
        others=[with_cost(agent) for agent in others],
        total_leases=total_leases,
    )


def count_agents(tx: Tx) -> AgentCounts:
    counts = dict(AgentCounts())
    for state, quiet, number in tx.all(_AGENT_COUNTS, quiet_before=quiet_before(tx)):
        counts["quiet" if quiet and state != "blocked" else state] += number
    return AgentCounts(**counts)


def _contention(tx: Tx, resource: str) -> Contention:
    try:
        found = list_leases(tx, ListLeases(resource=resource, limit=MAX_IN_LINE))
    except Invalid:
        # A file's own name, such as `a**b`, need not be a glob that can be looked up.
        rows = tx.all(_NAMING, resource=resource, now=tx.now)
        held, queued = [row for row in rows if not row.ticket], [row for row in rows if row.ticket]
        found = Leases(
            leases=[lease_info(row) for row in held[:MAX_IN_LINE]],
            total=len(held),
            waiters=[waiter_info(row) for row in queued[:MAX_IN_LINE]],
            total_waiters=len(queued),
        )
    return Contention(
        resource=resource,
        holders=found.leases,
        total_holders=found.total,
        waiters=found.waiters,
        total_waiters=found.total_waiters,
    )


def _all_is_well(counts: AgentCounts) -> str:
    if counts == AgentCounts():
        return "No agent has connected yet."
    return f"Nothing needs you. {many(counts.working, 'agent', 'is')} working and {counts.idle:,} idle."
