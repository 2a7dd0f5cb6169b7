"""Asks a task's maker whether it may go on past its `max_usd`."""

from towline.core.approvals import lifecycle
from towline.core.approvals.rows import ApprovalRow
from towline.core.identity.trust import EVERYONES, NOBODYS, UNOWNED_ONLY
from towline.core.store.transaction import Tx
from towline.core.tasks.rows import TaskRow


def ask_maker(tx: Tx, task: TaskRow, question: str) -> None:
    """If an agent made the task, its owner is asked. If there is no such person, the operators are."""
    maker: str | None = task.authority
    if task.creator.startswith("slack:"):
        maker = task.creator.removeprefix("slack:")
    elif task.authority in (EVERYONES, NOBODYS, UNOWNED_ONLY):
        maker = None
    taker, approval_id = task.taken_by or task.creator, tx.serial()
    for earlier in lifecycle.open_of(tx, taker):
        if (earlier.origin, earlier.task_id) == ("task_limit", task.id):
            lifecycle.close(tx, earlier, "withdrawn")
    row = ApprovalRow(approval_id, taker, f"limit:{approval_id}", "task_limit", "permission", maker, question)
    lifecycle.begin(tx, row._replace(task_id=task.id))
