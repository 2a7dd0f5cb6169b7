"""A message to a worker becomes a task, so that it is gated, shown and stoppable like any other.

What it spends is booked to the task that it follows.
"""

from collections import defaultdict

from sqlalchemy import bindparam, select

from towline.core.conversation.inbox.delivery import acknowledge
from towline.core.conversation.inbox.unanswered import Unread, unread_messages
from towline.core.conversation.threads.threads import get_thread
from towline.core.identity.registration import name_of
from towline.core.ledger.promises import assign_promise, book_to
from towline.core.registry import periodic
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx
from towline.core.tasks import creating
from towline.core.tasks.callbacks import TaskCallbacks
from towline.core.tasks.interruptions import unpark
from towline.core.tasks.lifecycle import report, save, settle
from towline.core.tasks.rights import lane_of
from towline.core.tasks.rows import TaskRow
from towline.core.tasks.tables import tasks
from towline.core.tasks.workers import Worker, all_workers, running_workers

MAX_TITLE_CHARS = 150

_c = tasks.c
_LATEST = Query(
    select(tasks)
    .where(_c.worker == bindparam("who"), _c.thread_id == bindparam("thread_id"))
    .order_by(_c.ended_at.is_not(None) | (_c.state == "stopped"), _c.id.desc())
    .limit(1),
    TaskRow,
)
_KEPT_FOR = Query(
    select(tasks).where(
        one_of(_c.worker, "workers"), _c.state == "ready", _c.follows.is_not(None), _c.assignee == _c.worker
    ),
    TaskRow,
)


@periodic(every_seconds=2)
def follow_up_for_all(tx: Tx) -> None:
    """A worker that is busy or gone does not look in its inbox."""
    if not (workers := all_workers(tx)):
        return
    follow_up(tx, workers)
    gone = set(workers) - set(running_workers(tx))
    for task in tx.all(_KEPT_FOR, workers=[worker.identity for worker in gone]) if gone else ():
        # A message that began its thread was meant for that name, and not for any worker.
        assignee = name_of(task.worker or "") if task.follows == task.id else None
        assign_promise(tx, task.id, assignee)
        lane = lane_of(assignee, task.authority, task.channel, task.project, task.priority)
        text = f"{task.worker} is not running, so another worker may take task {task.id}."
        report(tx, save(tx, task, assignee=assignee, lane=lane), "task.assigned", text, assignee=assignee)


def follow_up(tx: Tx, workers: list[Worker]) -> None:
    by_identity = {worker.identity: worker for worker in workers}
    by_thread = defaultdict(list)
    for message in unread_messages(tx, list(by_identity)):
        by_thread[message.identity or "", message.thread_id].append(message)
    for (identity, thread_id), messages in by_thread.items():
        latest = tx.first(_LATEST, who=identity, thread_id=thread_id)
        latest = latest and settle(tx, latest)
        if latest and latest.state == "needs_input" and latest.parked:
            if any(message.kind == "person" for message in messages):
                unpark(tx, latest.id, None)
                tx.services[TaskCallbacks].withdraw_questions(tx, latest)
        elif latest is None or latest.state == "done":
            _add(tx, by_identity[identity], messages, latest)
        elif latest.state in ("failed", "cancelled", "stopped"):
            # What was written before the work was called off must not start it again.
            if since := [message for message in messages if message.at > latest.changed_at]:
                _add(tx, by_identity[identity], since, latest)
            elif latest.state != "stopped":
                acknowledge(tx, identity, [message.id for message in messages])


def _add(tx: Tx, worker: Worker, messages: list[Unread], earlier: TaskRow | None) -> None:
    first = messages[0]
    if (thread := get_thread(tx, first.thread_id)) is None:
        acknowledge(tx, worker.identity, [message.id for message in messages])
        return
    task_id = tx.next_id("tasks")
    title = " ".join(first.text.split()) or "A message with no words"
    new = creating.NewTask(
        id=task_id,
        title=title if len(title) <= MAX_TITLE_CHARS else f"{title[:MAX_TITLE_CHARS]}…",
        assignee=worker.identity,
        project=earlier.project if earlier and earlier.project else worker.project,
        thread_id=thread.id,
        channel=None if thread.team else thread.channel,
        creator=first.author,
        creator_label=first.speaker,
        authority=first.authority,
        priority=earlier.priority if earlier else 0,
        max_nanos=earlier.max_nanos if earlier else None,
        worker=worker.identity,
        follows=earlier.booked_to if earlier else task_id,
    )
    task = creating.add(tx, new)
    if earlier:
        book_to(tx, task.id, task.booked_to)
    report(tx, task, "task.created", None, assignee=worker.identity)
