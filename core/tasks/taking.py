"""Choosing the task that a caller takes, at a cost that the length of the queue does not change."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, select

from towline.core.base.caller import Role
from towline.core.base.clock import DAY, SECOND, to_datetime
from towline.core.conversation.inbox.delivery import topics as inbox_topics
from towline.core.conversation.inbox.delivery import unread
from towline.core.conversation.inbox.succession import take_up_thread
from towline.core.conversation.inbox.unanswered import members_of, relieve
from towline.core.ledger.promises import admit, cost_of, urgent_tasks
from towline.core.ledger.throttle.gate import Admission
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx
from towline.core.tasks.callbacks import TaskCallbacks
from towline.core.tasks.config import TasksConfig
from towline.core.tasks.dependencies import queue_topic, task_topic
from towline.core.tasks.follow_ups import follow_up
from towline.core.tasks.interruptions import running_tasks, tasks_of
from towline.core.tasks.lifecycle import find_task, report, save, settle, settle_expired, stored
from towline.core.tasks.models import NoTask, TakeTask, TaskAnswer, TaskTaken, TaskThrottled
from towline.core.tasks.rights import assignees_of, current, lanes_for, may_see, obstacle
from towline.core.tasks.rows import QueuedTask, TaskRow
from towline.core.tasks.tables import tasks
from towline.core.tasks.views import describe_state, view
from towline.core.tasks.workers import Worker, enlist, find_worker, works_on

LOOK_AHEAD = 32
"""Past a task that the budget refuses, this many are tried in order, and then the smallest."""
PERSON_CLAIM = DAY

_c = tasks.c
_queued = select(*(_c[name] for name in QueuedTask._fields))


def _heads() -> Select[Any]:
    """The oldest ready task of each lane in a range, by hopping along the index from lane to lane."""
    hop, head = tasks.alias("hop"), tasks.alias("head")

    def first_after(lane: ColumnElement[str]) -> ColumnElement[int]:
        further = select(hop.c.id).where(hop.c.ready_in > lane, hop.c.ready_in < bindparam("end"))
        return further.order_by(hop.c.ready_in, hop.c.id).limit(1).scalar_subquery()

    heads = select(first_after(bindparam("start")).label("id")).cte("heads", recursive=True)
    heads = heads.union_all(select(first_after(head.c.lane)).join_from(heads, head, head.c.id == heads.c.id))
    return _queued.join_from(heads, tasks, _c.id == heads.c.id)


_HEADS = Query(_heads(), QueuedTask)
# With `=`, a planner may order by the primary key instead, and walk the whole history.
_in_lane = _queued.where(_c.ready_in >= bindparam("lane"), _c.ready_in <= bindparam("lane"))
_OLDEST = Query(_in_lane.order_by(_c.ready_in, _c.id).limit(LOOK_AHEAD), QueuedTask)
_SMALLEST = Query(_in_lane.order_by(_c.ready_in, _c.estimate_nanos, _c.id).limit(1), QueuedTask)
_NEXT_EXPIRY = Query(select(func.min(_c.claim_expires_at)).where(_c.claim_expires_at.is_not(None)), int)


def take(tx: Tx, args: TakeTask) -> TaskTaken | TaskThrottled | NoTask:
    default = PERSON_CLAIM if tx.caller.slack_user else tx.config[TasksConfig].tasks.claim_seconds * SECOND
    ttl = round(args.ttl_seconds * SECOND) if args.ttl_seconds else default
    worker = enlist(tx, args.project) if args.worker else None
    if args.task_id is None:
        settle_expired(tx)
        topics = [queue_topic(each) for each in assignees_of(tx.caller)]
        if worker:
            if left_over := _tidy_up_for_worker(tx, worker):
                return _claim(tx, left_over.id, ttl)
            topics += inbox_topics(tx.caller.id)
        return _first_admitted(tx, _candidates(tx), ttl, topics)
    task = current(tx, args.task_id)
    if reason := obstacle(tx, task):
        return NoTask(message=reason)
    if task.state == "ready" or (task.state == "halted" and task.taken_by == tx.caller.id):
        return _first_admitted(tx, [task], ttl, [task_topic(task.id)])
    if task.ended_at is None and task.taken_by != tx.caller.id:
        tx.wait_for(task_topic(task.id), retry_at=task.claim_expires_at)
    return NoTask(message=f"{describe_state(task)}. {view(tx, task).why or ''}".strip())


def _tidy_up_for_worker(tx: Tx, worker: Worker) -> TaskRow | None:
    """A worker that asks for a task is running none. Returns one that it was running before a restart."""
    left_over = None
    for task in running_tasks(tx, tx.caller.id):
        if task.state == "needs_input":
            tx.services[TaskCallbacks].park(tx, task)
        elif works_on(worker, task.project):
            left_over = left_over or task
        else:
            # It was restarted for another project, so the claim ends now.
            settle(tx, save(tx, task, claim_expires_at=tx.now))
    # Reading the inbox takes what waits for the worker's name.
    if unread(tx, tx.caller.id):
        follow_up(tx, [worker])
    return left_over


def _candidates(tx: Tx) -> Iterator[TaskRow | QueuedTask]:
    """What the caller may take: its halted tasks, the urgent, then by priority and age.

    It goes on only when the budget refuses one.
    """
    yield from _halted(tx)
    lanes = [
        _lane(tx, head)
        for start, end in map(lanes_for, assignees_of(tx.caller))
        for head in tx.all(_HEADS, start=start, end=end)
        if _is_for_caller(tx, head)
    ]
    for task_id in urgent_tasks(tx) if lanes else ():
        urgent = find_task(tx, task_id)
        if urgent and urgent.state == "ready" and _is_for_caller(tx, urgent):
            yield urgent
    refused: dict[str | None, int] = {}
    for task in heapq.merge(*lanes, key=lambda task: (-task.priority, task.id)):
        if task.estimate_nanos < refused.get(task.project, 2**63):
            yield task
            refused[task.project] = task.estimate_nanos


def _halted(tx: Tx) -> list[TaskRow]:
    return [task for task in tasks_of(tx, tx.caller.id) if task.state == "halted" and not obstacle(tx, task)]


def resume_halted(tx: Tx) -> TaskRow | None:
    """Give the caller back its halted task, if there is room. Else a wait ends when there may be."""
    topics = [queue_topic(tx.caller.id)]
    if not (halted := _halted(tx)):
        if tx.may_wait:
            tx.wait_for(*topics)
        return None
    answer = _first_admitted(tx, halted, halted[0].claim_ttl or PERSON_CLAIM, topics)
    return stored(tx, answer.task.task_id) if isinstance(answer, TaskTaken) else None


def _still_to_spend(tx: Tx, task: TaskRow | QueuedTask) -> int:
    """A halted task goes on where it was, so it needs room only for the rest of its estimate."""
    if isinstance(task, TaskRow) and task.state == "halted":
        return max(0, task.estimate_nanos - cost_of(tx, task.booked_to))
    return task.estimate_nanos


def _is_for_caller(tx: Tx, task: TaskRow | QueuedTask) -> bool:
    return not obstacle(tx, task) and may_see(tx, task.channel)


def _lane(tx: Tx, head: QueuedTask) -> Iterator[QueuedTask]:
    yield head
    smallest = tx.first(_SMALLEST, lane=head.lane)
    if smallest and smallest.estimate_nanos < head.estimate_nanos:
        yield from tx.all(_OLDEST, lane=head.lane)
        yield smallest


def _first_admitted(
    tx: Tx, candidates: Iterable[TaskRow | QueuedTask], ttl: int, topics: list[str]
) -> TaskTaken | TaskThrottled | NoTask:
    refused: list[tuple[int, Admission]] = []
    for task in candidates:
        admission = admit(tx, task.id, _still_to_spend(tx, task), task.project, tx.now + ttl)
        if admission.allowed:
            return _claim(tx, task.id, ttl)
        refused.append((task.id, admission))

    resumes_at = min((each.resumes_at for _, each in refused if each.resumes_at), default=None)
    if tx.may_wait:
        moments = filter(None, (resumes_at, tx.first(_NEXT_EXPIRY)))
        tx.wait_for(*topics, *["budget"] * bool(refused), retry_at=min(moments, default=None))
    if not refused:
        return NoTask(message="No task is ready for you.")
    task_id, why = min(refused, key=lambda pair: pair[1].too_large)
    return TaskThrottled(
        message=f"Task {task_id} cannot start. {why.explained(to_a_person=tx.caller.role is not Role.AGENT)}",
        task_id=task_id,
        too_large=why.too_large,
        resumes_at=to_datetime(resumes_at) if resumes_at else None,
    )


def _claim(tx: Tx, task_id: int, ttl: int) -> TaskTaken:
    caller, task = tx.caller, stored(tx, task_id)
    waited, resumed = tx.now - task.changed_at, task.state != "ready"
    taken_over = task.worker not in (None, caller.id)
    claim = {"taken_by": caller.id, "taken_by_label": caller.label, "claim_ttl": ttl, "outcome": None}
    if find_worker(tx, caller.id):
        _relieve_earlier_worker(tx, task)
        claim["worker"] = caller.id
    task = save(tx, task, state="taken", claim_expires_at=tx.now + ttl, **claim)
    if resumed:
        report(tx, task, "task.resumed", f"{caller.label} goes on with task {task.id}.", agent=caller.id)
    else:
        report(tx, task, "task.taken", None, waited=waited)
    if task.thread_id is not None:
        tx.services[TaskCallbacks].show_card(tx, task)
    if task.thread_id is not None and caller.identity:
        take_up_thread(tx, task.thread_id, since=task.created_at)
    answer = TaskAnswer.model_validate_json(task.answer) if task.answer else None
    return TaskTaken(
        task=view(tx, task), ttl_seconds=ttl / SECOND, resumed=resumed, taken_over=taken_over, answer=answer
    )


def _relieve_earlier_worker(tx: Tx, task: TaskRow) -> None:
    """One worker answers in a thread. Another stays in it only while it has a task of its own there."""
    if task.thread_id is None:
        return
    for member in members_of(tx, task.thread_id):
        is_another = member != tx.caller.id and find_worker(tx, member)
        if is_another and all(each.thread_id != task.thread_id for each in tasks_of(tx, member)):
            relieve(tx, member, task.thread_id)
