"""Tasks as readers see them."""

from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, func, null, or_, select

from towline.core.base.clock import to_datetime
from towline.core.base.units import to_usd
from towline.core.identity.states import gone_quiet
from towline.core.ledger.promises import cost_of, costs_of
from towline.core.store.schema import Str
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx
from towline.core.tasks.config import TasksConfig
from towline.core.tasks.dependencies import Edge, edges
from towline.core.tasks.lifecycle import as_of_now
from towline.core.tasks.models import ListTasks, Task, Tasks, TaskSummary
from towline.core.tasks.rights import may_see
from towline.core.tasks.rows import TaskRow
from towline.core.tasks.tables import tasks

MAX_WHY_CHARS = 500


class _ChannelCount(NamedTuple):
    channel: str | None
    tasks: int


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
    select(_c.channel, func.count().label("tasks")).where(*_chosen).group_by(_c.channel), _ChannelCount
)
_without_details = [null().label("details") if column is _c.details else column for column in _c]
_PAGE = {
    newest_first: Query(
        select(*_without_details)
        .where(*_chosen, _c.channel.is_(None) | one_of(_c.channel, "channels"))
        .order_by(_c.id.desc() if newest_first else _c.id)
        .limit(bindparam("limit"))
        .offset(bindparam("offset")),
        TaskRow,
    )
    for newest_first in (False, True)
}


def listing(tx: Tx, args: ListTasks) -> Tasks:
    agent = args.agent or ""
    agent = agent if ":" in agent else agent.lower()
    chosen = {
        "stored_states": [*args.states, "taken", "halted"],
        "states": args.states,
        "now": tx.now,
        "max_returns": tx.config[TasksConfig].tasks.max_returns,
        "agent": agent,
        "name_from": f"{agent}@",
        "name_to": f"{agent}A",
    }
    counts = [row for row in tx.all(_COUNTS, **chosen) if may_see(tx, row.channel)]
    channels = [row.channel for row in counts if row.channel]
    page = tx.all(_PAGE[args.newest_first], channels=channels, limit=args.limit, offset=args.offset, **chosen)
    earlier = defaultdict(list)
    for edge in edges(tx, [task.id for task in page]):
        earlier[edge.task_id].append(edge)
    costs = costs_of(tx, [task.booked_to for task in page])
    return Tasks(
        tasks=[
            TaskSummary(**_fields(tx, as_of_now(tx, task), earlier[task.id], costs.get(task.booked_to, 0)))
            for task in page
        ],
        total=sum(row.tasks for row in counts),
    )


def view(tx: Tx, task: TaskRow) -> Task:
    task = as_of_now(tx, task)
    result = task.outcome if task.state == "done" else None
    fields = _fields(tx, task, edges(tx, [task.id]), cost_of(tx, task.booked_to))
    return Task(details=task.details, result=result, **fields)


def titles(tx: Tx, task_ids: list[int]) -> dict[int, str]:
    return {row.id: row.title for row in tx.all(_TITLES, ids=task_ids) if may_see(tx, row.channel)}


def describe_state(task: TaskRow) -> str:
    state = {
        "taken": f"is taken by {task.taken_by_label}",
        "failed": "has failed",
        "needs_input": "needs an answer",
    }.get(task.state, f"is {task.state}")
    return f"Task {task.id} {state}"


def _fields(tx: Tx, task: TaskRow, earlier: list[Edge], cost: int) -> dict[str, Any]:
    queued = task.state in ("waiting", "ready")
    return {
        name: getattr(task, name)
        for name in ("title", "state", "assignee", "project", "after_idle", "creator", "creator_label")
    } | {
        "task_id": task.id,
        "why": _why(tx, task, earlier),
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


def _why(tx: Tx, task: TaskRow, earlier: list[Edge]) -> str | None:
    if task.state == "halted":
        return task.outcome or f"{task.taken_by_label} goes on with it as soon as the budget has room."
    if task.state in ("failed", "cancelled", "stopped", "needs_input"):
        reason = task.outcome
        return reason and (reason if len(reason) <= MAX_WHY_CHARS else reason[:MAX_WHY_CHARS] + "…")
    if task.state != "waiting":
        return None
    stuck = {
        "failed": ", which failed",
        "cancelled": ", which was cancelled",
        "stopped": ", which was stopped",
    }
    causes = [f"task {edge.after_id}{stuck.get(edge.state, '')}" for edge in earlier if edge.state != "done"]
    causes += [f"{task.after_idle} to report idle"] * bool(task.awaits_idle)
    advice = " Retry that task, or cancel this one." * any(edge.state in stuck for edge in earlier)
    if task.awaits_idle and task.after_idle and gone_quiet(tx, task.after_idle):
        advice += f" That agent is not running. To start without it: towline task after {task.id} --skip-idle"
    return f"Waiting for {' and for '.join(causes)}.{advice}"
