"""What holds a task back: other tasks, and an agent that has yet to report idle."""

from typing import NamedTuple

from sqlalchemy import bindparam, delete, exists, insert, select, update

from towline.core.base.errors import Invalid
from towline.core.identity.registration import name_of
from towline.core.store.schema import flag
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx
from towline.core.tasks.rows import TaskState
from towline.core.tasks.tables import task_dependencies, tasks


class _Freed(NamedTuple):
    id: int
    assignee: str | None


class Edge(NamedTuple):
    """A task, one that it comes after, and the state of that earlier one."""

    task_id: int
    after_id: int
    state: TaskState


_c, _d = tasks.c, task_dependencies.c
_earlier = tasks.alias("earlier")
_held_back = _c.awaits_idle | exists().where(
    _d.task_id == _c.id, _earlier.c.id == _d.after_id, _earlier.c.state != "done"
)
# Said this way, it cannot tempt a planner to walk every waiting task by the index on `state`.
_waiting = _c.state.concat("") == "waiting"

_HELD_BACK = Query(select(_c.id).where(_c.id == bindparam("task_id"), _held_back), int)
_FREE = Query(
    update(tasks)
    .where(one_of(_c.id, "ids"), _waiting, ~_held_back)
    .values(state="ready", ready_in=_c.lane, changed_at=bindparam("now"))
    .returning(_c.id, _c.assignee),
    _Freed,
)
_DEPENDANTS = Query(select(_d.task_id).where(_d.after_id == bindparam("task_id")), int)
_AWAITING_IDLE = Query(select(_c.id).where(flag(_c.awaits_idle), one_of(_c.after_idle, "agent")), int)
_IDLE_AT_LAST = Sql(update(tasks).where(one_of(_c.id, "ids")).values(awaits_idle=False))
_CLEAR = Sql(delete(task_dependencies).where(_d.task_id == bindparam("task_id")))
_ADD = Sql(insert(task_dependencies))
_EDGES = Query(
    select(_d.task_id, _d.after_id, _c.state)
    .join(tasks, _c.id == _d.after_id)
    .where(one_of(_d.task_id, "ids"))
    .order_by(_d.task_id, _d.after_id),
    Edge,
)


def task_topic(task_id: int) -> str:
    """Woken when this task changes."""
    return f"task:{task_id}"


def queue_topic(assignee: str | None) -> str:
    """Woken when a task becomes ready for this identity or name, or for anyone."""
    return f"tasks:{assignee or ''}"


def edges(tx: Tx, task_ids: list[int]) -> list[Edge]:
    """What these tasks come after."""
    return tx.all(_EDGES, ids=task_ids)


def is_held_back(tx: Tx, task_id: int) -> bool:
    return tx.first(_HELD_BACK, task_id=task_id) is not None


def replace(tx: Tx, task_id: int, after: list[int]) -> None:
    _refuse_cycle(tx, task_id, after)
    tx.run(_CLEAR, task_id=task_id)
    add(tx, task_id, after)


def add(tx: Tx, task_id: int, after: list[int]) -> None:
    tx.run_many(_ADD, [{"task_id": task_id, "after_id": each} for each in set(after)])


def _refuse_cycle(tx: Tx, task_id: int, after: list[int]) -> None:
    reached_from = dict.fromkeys(after, task_id)
    frontier = list(reached_from)
    while frontier and task_id not in reached_from:
        # A task that is done holds nothing back, so the walk stays among the rest.
        new = {row.after_id: row.task_id for row in edges(tx, frontier) if row.state != "done"}
        frontier = [each for each in new if each not in reached_from]
        reached_from |= {each: new[each] for each in frontier}
    if task_id in reached_from:
        cycle = [task_id, reached_from[task_id]]
        while cycle[-1] != task_id:
            cycle.append(reached_from[cycle[-1]])
        raise Invalid(f"That would be a cycle: task {' after '.join(map(str, cycle[::-1]))}.", code="cycle")


def task_was_done(tx: Tx, task_id: int) -> None:
    _free(tx, tx.all(_DEPENDANTS, task_id=task_id))


def agent_went_idle(tx: Tx, identity: str) -> None:
    if ids := tx.all(_AWAITING_IDLE, agent=[identity, name_of(identity)]):
        tx.run(_IDLE_AT_LAST, ids=ids)
        _free(tx, ids)


def skip_idle(tx: Tx, task_id: int) -> None:
    tx.run(_IDLE_AT_LAST, ids=[task_id])


def _free(tx: Tx, task_ids: list[int]) -> None:
    for row in tx.all(_FREE, ids=task_ids, now=tx.now) if task_ids else ():
        tx.emit("task.ready", str(row.id))
        tx.wake(task_topic(row.id))
        tx.wake(queue_topic(row.assignee))
