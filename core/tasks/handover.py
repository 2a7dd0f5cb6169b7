"""A session that replaces another in the same terminal goes on with its tasks."""

from towline.core.ledger.promises import hand_over_hold
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import tasks_of
from towline.core.tasks.lifecycle import extend_claims, report, save
from towline.core.tasks.rights import lane_of


def hand_over_tasks(tx: Tx, earlier: str) -> list[int]:
    """Returns their ids. The caller answers for `earlier` being an identity of its own token."""
    successor, held = tx.caller.id, tasks_of(tx, earlier)
    for task in held:
        assignee = successor if task.assignee == earlier else task.assignee
        lane = lane_of(assignee, task.authority, task.channel, task.project, task.priority)
        task = save(tx, task, taken_by=successor, taken_by_label=successor, assignee=assignee, lane=lane)
        hand_over_hold(tx, task.id)
        report(tx, task, "task.handed_over", None, agent=successor, earlier=earlier)
    if held:
        extend_claims(tx, [successor])
    return [task.id for task in held]
