"""Tasks that are made again on a schedule."""

from pydantic import Field

from towline.core.base.caller import PEOPLE, Caller
from towline.core.base.errors import TowlineError
from towline.core.base.models import Line, Name, Text, UsdAmount
from towline.core.conversation.outbox.notices import announce
from towline.core.query.config import QueryConfig
from towline.core.query.service.rows import ScheduleRow
from towline.core.query.service.schedules import QuerySchedule, Recurrence, store_schedule
from towline.core.registry import write
from towline.core.store.transaction import Tx
from towline.core.tasks import creating
from towline.core.tasks.models import MAX_PRIORITY, CreateTask
from towline.core.tasks.projects import default_project
from towline.core.tasks.rights import known_agent


class ScheduleTask(Recurrence):
    title: Line
    details: Text | None = None
    assignee: Name | None = None
    project: Name | None = None
    estimate_usd: UsdAmount | None = None
    max_usd: UsdAmount | None = Field(default=None, gt=0)
    """For each run."""
    priority: int = Field(default=0, ge=-MAX_PRIORITY, le=MAX_PRIORITY)


@write("schedules.add_task", PEOPLE)
def add_task(tx: Tx, args: ScheduleTask) -> QuerySchedule:
    """Make a task again and again. A run is skipped while the last one is still open."""
    task = CreateTask(**args.model_dump(include=set(CreateTask.model_fields)))
    task.project = task.project or default_project(tx, tx.caller.slack_channel)
    if task.assignee:
        # A run has a member's rights, even if an operator set it up.
        known_agent(tx, task.assignee, tx.caller.slack_user or tx.caller.owner or "")
    zone = args.time_zone or tx.config[QueryConfig].query.time_zone
    return store_schedule(
        tx, args, zone, "task", args.title, task.model_dump_json(exclude_defaults=True), None
    )


def make_task(tx: Tx, schedule: ScheduleRow, creator: Caller) -> None:
    task = CreateTask.model_validate_json(schedule.request)
    task.key = f"schedule-{schedule.id}"
    heading, system = f"Schedule {schedule.id}, set by {schedule.creator_name},", tx.caller
    tx.caller = creator
    try:
        made = creating.create(tx, task)
    except TowlineError as error:
        text, thread = f"{heading} could not make its task. {error.message}", None
    else:
        if made.status == "exists":
            text = f"{heading} skips a run, because task {made.task_id} is still open."
        else:
            text = f"{heading} made task {made.task_id}. {made.held or ''}".strip()
        thread = made.task.thread
    finally:
        tx.caller = system
    announce(tx, "task.scheduled", text, thread_id=thread)
