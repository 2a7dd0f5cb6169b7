"""Moving a task from state to state, with all that follows: the books, the log, its thread, the waiters."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import bindparam, case, select, update

from towline.core.conversation.outbox.notices import announce
from towline.core.ledger.promises import close_promise, extension_of_holds, release_hold
from towline.core.registry import periodic
from towline.core.search import index
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx
from towline.core.tasks.config import TasksConfig
from towline.core.tasks.dependencies import is_held_back, queue_topic, task_topic
from towline.core.tasks.rows import TaskRow, TaskState
from towline.core.tasks.tables import tasks

MAX_RETURNED_AT_ONCE = 200
ENDED = ("done", "failed", "cancelled")
UNTAKEN = {"taken_by": None, "taken_by_label": None}

_c = tasks.c
_CHANGING = (
    *("state", "lane", "ready_in", "assignee", "changed_at", "ended_at", "outcome"),
    *("taken_by", "taken_by_label", "claim_ttl", "claim_expires_at", "expiries", "max_nanos"),
    *("worker", "parked", "answer"),
)
_ONE = Query(select(tasks).where(_c.id == bindparam("task_id")), TaskRow)
_SOME = Query(select(tasks).where(one_of(_c.id, "ids")), TaskRow)
_SAVE = Sql(
    update(tasks).where(_c.id == bindparam("task_id")).values({name: bindparam(name) for name in _CHANGING})
)
_EXPIRED = Query(
    select(tasks)
    .where(_c.claim_expires_at <= bindparam("now"))
    .order_by(_c.claim_expires_at)
    .limit(MAX_RETURNED_AT_ONCE),
    TaskRow,
)
_claimed = (
    one_of(_c.taken_by, "takers"),
    _c.ended_at.is_(None),
    ~_c.parked,
    (_c.claim_expires_at > bindparam("now")) | (_c.state.concat("") == "needs_input"),
)
_TASK_IN_HAND = Query(
    select(_c.id)
    .where(*_claimed)
    .order_by(case((_c.thread_id == bindparam("thread_id"), 0), else_=1), _c.changed_at.desc())
    .limit(1),
    int,
)
_EXTEND = Sql(
    update(tasks)
    .where(*_claimed)
    .values(claim_expires_at=case((_c.claim_expires_at.is_not(None), bindparam("now") + _c.claim_ttl)))
)
_EXTEND_HOLDS = extension_of_holds(
    select(_c.id, (_c.claim_ttl + bindparam("now")).label("until")).where(*_claimed, _c.state != "halted")
)


def find_task(tx: Tx, task_id: int) -> TaskRow | None:
    return tx.first(_ONE, task_id=task_id)


def find_tasks(tx: Tx, task_ids: Collection[int]) -> list[TaskRow]:
    return tx.all(_SOME, ids=list(task_ids))


def stored(tx: Tx, task_id: int) -> TaskRow:
    """A task that is known to exist."""
    return tx.one(_ONE, task_id=task_id)


def _changed(task: TaskRow, at: int, **changes: Any) -> TaskRow:
    task = task._replace(changed_at=at, **changes)
    return task._replace(
        ready_in=task.lane if task.state == "ready" else None,
        ended_at=at if task.state in ENDED else None,
        parked=task.parked and task.state == "needs_input",
        answer=None if task.state in ENDED else task.answer,
        claim_expires_at=task.claim_expires_at if task.state in ("taken", "halted") else None,
    )


def save(tx: Tx, task: TaskRow, **changes: Any) -> TaskRow:
    had_ended, task = task.ended_at is not None, _changed(task, tx.now, **changes)
    if had_ended or task.ended_at is not None:
        index.mark_changed(tx, index.Kind.TASK, task.id)
    tx.run(_SAVE, task_id=task.id, **{name: getattr(task, name) for name in _CHANGING})
    tx.wake(task_topic(task.id))
    if task.state == "ready":
        tx.wake(queue_topic(task.assignee))
    elif task.state == "halted":
        tx.wake(queue_topic(task.taken_by))
    return task


def queued_state(tx: Tx, task_id: int) -> TaskState:
    return "waiting" if is_held_back(tx, task_id) else "ready"


def report(tx: Tx, task: TaskRow, kind: str, text: str | None, **data: object) -> None:
    """Log a change, and say it in the task's thread. The log is open to all, so it gets no one's words."""
    tx.emit(kind, str(task.id), **data)
    if text and task.thread_id is not None:
        announce(tx, kind, text, data={"task_id": task.id}, thread_id=task.thread_id)
    elif text and tx.caller.slack_user:
        # An agent's task may have no thread, and the team should still know what a person did to it.
        announce(tx, kind, f"{text}\nThe task: {task.title}", data={"task_id": task.id}, alone=True)


def as_of_now(tx: Tx, task: TaskRow) -> TaskRow:
    """The task as every decision sees it: a claim ends when it expires, whether or not that is stored."""
    if task.claim_expires_at is None or task.claim_expires_at > tx.now:
        return task
    if task.state == "halted":
        # Its agent had nothing to do, so going quiet is not held against the task.
        return _changed(task, task.claim_expires_at, state="ready", **UNTAKEN)
    expiries = task.expiries + 1
    if expiries <= tx.config[TasksConfig].tasks.max_returns:
        return _changed(task, task.claim_expires_at, state="ready", expiries=expiries)
    outcome = f"Its agents went quiet {expiries} times; the last was {task.taken_by_label}."
    return _changed(task, task.claim_expires_at, state="failed", expiries=expiries, outcome=outcome)


def settle(tx: Tx, task: TaskRow) -> TaskRow:
    """Store the end of an expired claim, if there is one."""
    if (now := as_of_now(tx, task)) is task:
        return task
    agent, label = task.taken_by, task.taken_by_label
    task = save(tx, now)
    release_hold(tx, task.id)
    if task.state == "failed":
        close_promise(tx, task.id, None)
        report(tx, task, "task.failed", f"Task {task.id} failed. {task.outcome}", agent=task.taken_by)
    else:
        text = f"Task {task.id} is back in the queue: {label} went quiet."
        report(tx, task, "task.returned", text, agent=agent, expired=True)
    return task


@periodic(every_seconds=2)
def settle_expired(tx: Tx) -> None:
    for task in tx.all(_EXPIRED, now=tx.now):
        settle(tx, task)


def extend_claims(tx: Tx, identities: list[str]) -> None:
    """They are alive, so their claims that have not yet expired run for their TTL again."""
    tx.send(_EXTEND_HOLDS, takers=identities, now=tx.now)
    tx.send(_EXTEND, takers=identities, now=tx.now)


def task_in_hand(tx: Tx, thread_id: int | None) -> int | None:
    """The caller's task in this thread, or else the one that it took last."""
    return tx.first(_TASK_IN_HAND, takers=[tx.caller.id], now=tx.now, thread_id=thread_id or 0)
