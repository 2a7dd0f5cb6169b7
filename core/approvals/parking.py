"""A task that waits for its answer with no program running, so that its worker can do other work."""

from towline.core.approvals import lifecycle
from towline.core.approvals.asking import TOKENS
from towline.core.base.errors import Forbidden
from towline.core.base.models import Output
from towline.core.registry import write
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import park_task
from towline.core.tasks.models import WhichTask
from towline.core.tasks.rights import current
from towline.core.tasks.rows import TaskRow


class Parked(Output):
    parked: bool
    """False if the task needs no input, as when the answer has just come."""


@write("approvals.park", TOKENS, needs_identity=True)
def park(tx: Tx, args: WhichTask) -> Parked:
    """Leave your task's open approval to wait for up to a week, and be free for other tasks.

    When a person has answered, `tasks.take` gives you the task again, with the answer.
    """
    task = current(tx, args.task_id)
    if task.taken_by != tx.caller.id:
        raise Forbidden(f"Task {task.id} is not one that you are working on.", code="not_your_task")
    if task.state != "needs_input":
        return Parked(parked=False)
    park_with_approvals(tx, task)
    return Parked(parked=True)


def park_with_approvals(tx: Tx, task: TaskRow) -> None:
    park_task(tx, task)
    for row in lifecycle.open_of(tx, task.taken_by or ""):
        if row.task_id == task.id and row.origin in ("program", "model"):
            lifecycle.save(tx, row._replace(origin="parked", expires_at=tx.now + lifecycle.UNATTENDED_FOR))


def withdraw_questions(tx: Tx, task: TaskRow) -> None:
    for row in lifecycle.open_of(tx, task.taken_by or ""):
        if (row.task_id, row.origin) == (task.id, "parked"):
            lifecycle.close(tx, row, "withdrawn")
