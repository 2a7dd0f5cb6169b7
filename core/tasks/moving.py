"""Tasks follow their channel when its id changes."""

from sqlalchemy import bindparam, select, update

from towline.core.search import index
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx
from towline.core.tasks.lifecycle import save
from towline.core.tasks.projects import move_default_project
from towline.core.tasks.rights import lane_of
from towline.core.tasks.rows import TaskRow
from towline.core.tasks.tables import tasks

_IN_CHANNEL = Query(select(tasks).where(tasks.c.channel == bindparam("old")), TaskRow)
_MOVE = Sql(
    update(tasks)
    .where(tasks.c.id == bindparam("task_id"))
    .values(channel=bindparam("new"), lane=bindparam("new_lane"))
)


def move_to_channel(tx: Tx, old: str, new: str) -> None:
    for task in tx.all(_IN_CHANNEL, old=old):
        lane = lane_of(task.assignee, task.authority, new, task.project, task.priority)
        tx.run(_MOVE, task_id=task.id, new=new, new_lane=lane)
        index.mark_changed(tx, index.Kind.TASK, task.id)
        if task.state == "ready":
            # This puts it in its new lane's queue, and wakes the agents that wait there.
            save(tx, task, lane=lane)
    move_default_project(tx, old, new)
