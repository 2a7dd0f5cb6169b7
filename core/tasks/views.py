"""Tasks as readers see them."""

from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, exists, func, null, or_, select

from towline.core.base.clock import to_datetime
from towline.core.base.units import to_usd
from towline.core.ledger.promises import cost_of, costs_of
from towline.core.store.schema import Str
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx
from towline.core.tasks.config import TasksConfig
from towline.core.tasks.dependencies import Edge, edges
from towline.core.tasks.lifecycle import ENDED, as_of_now
from towline.core.tasks.models import ListTasks, Task, Tasks, TaskSummary
from towline.core.tasks.rights import may_see
from towline.core.tasks.rows import TaskRow
from towline.core.tasks.tables import task_dependencies, tasks
from towline.core.tasks.waiting import DEAD_ENDS, Wait, Waits

MAX_EXAMINED = 100


class _ChannelCount(NamedTuple):
    channel: str | None
    tasks: int
    mine: int


class _Title(NamedTuple):
    id: int
    title: str
    channel: str | None


_c = tasks.c
_TITLES = Query(select(_c.id, _c.title, _c.channel).where(one_of(_c.id, "ids")), _Title)
_state_now = case(
    (func.coalesce(_c.claim_expires_at, 2**62) > bindparam("now"), _c.state),
    ((_c.state == "halted") | (_c.expiries < bindparam("max_returns")), "ready"),
    else_="failed",
)
_agent = bindparam("agent", type_=Str)
_is_mine = _c.creator == bindparam("caller")
_chosen = (
    one_of(_c.state, "stored_states"),
    one_of(_state_now, "states"),
    or_(
        _agent == "",
        *(
            or_(column == _agent, (column >= bindparam("name_from")) & (column < bindparam("name_to")))
            for column in (_c.assignee, _c.taken_by)
        ),
    ),
)
_COUNTS = Query(
    select(_c.channel, func.count().label("tasks"), func.count(case((_is_mine, 1))).label("mine"))
    .where(*_chosen)
    .group_by(_c.channel),
    _ChannelCount,
)
_without_details = [null().label("details") if column is _c.details else column for column in _c]
_page = (
    select(*_without_details)
    .where(*_chosen, _c.channel.is_(None) | one_of(_c.channel, "channels") | _is_mine)
    .limit(bindparam("limit"))
    .offset(bindparam("offset"))
)
_OLDEST_FIRST = Query(_page.order_by(_c.id), TaskRow)
_NEWEST_FIRST = Query(_page.order_by(_c.id.desc()), TaskRow)
_LAST_ENDED_FIRST = Query(
    _page.order_by(func.coalesce(_c.ended_at, _c.claim_expires_at).desc(), _c.id.desc()), TaskRow
)

_earlier = tasks.alias("earlier")
_behind_a_dead_end = exists().where(
    task_dependencies.c.task_id == _c.id,
    _earlier.c.id == task_dependencies.c.after_id,
    one_of(_earlier.c.state, "dead_ends"),
)
_MAYBE_STUCK = Query(
    select(*_without_details)
    .where(_c.state == "waiting", _behind_a_dead_end | _c.awaits_idle)
    .order_by(_c.awaits_idle, _c.id)
    .limit(MAX_EXAMINED),
    TaskRow,
)
# The tasks of a lane differ only in size, and the budget refuses the largest first.
_rank = func.row_number().over(partition_by=(_c.state, _c.lane), order_by=(_c.estimate_nanos.desc(), _c.id))
_ranked = select(_c.id, _rank.label("place")).where(_c.state.in_(["ready", "halted"])).subquery()
_largest = select(_ranked.c.id).order_by(_ranked.c.place, _ranked.c.id).limit(MAX_EXAMINED)
_MAYBE_HELD = Query(select(*_without_details).where(_c.id.in_(_largest)).order_by(_c.id), TaskRow)


def listing(tx: Tx, args: ListTasks) -> Tasks:
    agent = args.agent or ""
    agent = agent if ":" in agent else agent.lower()
    chosen = {
        "stored_states": [*args.states, "taken", "halted"],
        "states": args.states,
        "now": tx.now,
        "max_returns": tx.config[TasksConfig].tasks.max_returns,
        "caller": tx.caller.id,
        "agent": agent,
        "name_from": f"{agent}@",
        "name_to": f"{agent}A",
    }
    total, channels = 0, []
    for row in tx.all(_COUNTS, **chosen):
        if may_see(tx, row.channel):
            total += row.tasks
            channels += [row.channel] if row.channel else []
        else:
            total += row.mine
    if not total:
        return Tasks(tasks=[], total=0)
    order = _OLDEST_FIRST
    if args.newest_first:
        order = _LAST_ENDED_FIRST if set(args.states) <= set(ENDED) else _NEWEST_FIRST
    page = tx.all(order, channels=channels, limit=args.limit, offset=args.offset, **chosen)
    return Tasks(tasks=_summaries(tx, page), total=total)


def held_up(tx: Tx) -> list[TaskSummary]:
    """The queued and halted tasks that need a person. In a long queue, some of each kind."""
    found = [*tx.all(_MAYBE_STUCK, dead_ends=list(DEAD_ENDS)), *tx.all(_MAYBE_HELD)]
    seen = [task for task in found if task.creator == tx.caller.id or may_see(tx, task.channel)]
    return [task for task in _summaries(tx, seen) if task.needs_person]


def _summaries(tx: Tx, page: list[TaskRow]) -> list[TaskSummary]:
    earlier = defaultdict(list)
    for edge in edges(tx, [task.id for task in page]):
        earlier[edge.task_id].append(edge)
    costs, waits, summaries = costs_of(tx, [task.booked_to for task in page]), Waits(tx), []
    for stored in page:
        task, cost = as_of_now(tx, stored), costs.get(stored.booked_to, 0)
        wait = waits.of(task, earlier[task.id], cost)
        summaries.append(TaskSummary(**_fields(task, earlier[task.id], cost, wait)))
    return summaries


def view(tx: Tx, task: TaskRow, *, ask_the_gate: bool = True) -> Task:
    task = as_of_now(tx, task)
    earlier, cost = edges(tx, [task.id]), cost_of(tx, task.booked_to)
    wait = Waits(tx).of(task, earlier, cost) if ask_the_gate or task.state != "ready" else Wait()
    result = task.outcome if task.state == "done" else None
    return Task(details=task.details, result=result, **_fields(task, earlier, cost, wait))


def titles(tx: Tx, task_ids: list[int]) -> dict[int, str]:
    return {row.id: row.title for row in tx.all(_TITLES, ids=task_ids) if may_see(tx, row.channel)}


def describe_state(task: TaskRow) -> str:
    state = {
        "taken": f"is taken by {task.taken_by_label}",
        "failed": "has failed",
        "needs_input": "needs an answer",
    }.get(task.state, f"is {task.state}")
    return f"Task {task.id} {state}"


def _fields(task: TaskRow, earlier: list[Edge], cost: int, wait: Wait) -> dict[str, Any]:
    queued = task.state in ("waiting", "ready")
    return {
        name: getattr(task, name)
        for name in ("title", "state", "assignee", "project", "after_idle", "creator", "creator_label")
    } | {
        "task_id": task.id,
        "why": wait.why,
        "waits_for": wait.waits_for,
        "needs_person": wait.needs_person,
        "resumes_at": wait.resumes_at and to_datetime(wait.resumes_at),
        "taken_by": None if queued else task.taken_by,
        "taken_by_label": None if queued else task.taken_by_label,
        "claim_expires_at": task.claim_expires_at and to_datetime(task.claim_expires_at),
        "estimate_usd": to_usd(task.estimate_nanos),
        "cost_usd": to_usd(cost),
        "max_usd": task.max_nanos and to_usd(task.max_nanos),
        "priority": task.priority,
        "follows": task.follows,
        "thread": task.thread_id,
        "after": [edge.after_id for edge in earlier],
        "created_at": to_datetime(task.created_at),
        "changed_at": to_datetime(task.changed_at),
    }
