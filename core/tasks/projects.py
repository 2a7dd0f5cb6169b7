"""Where a task belongs, and whether anyone can take it there."""

from sqlalchemy import bindparam, delete, select

from towline.core.base.caller import PEOPLE
from towline.core.base.models import Input, Name, Output
from towline.core.conversation.inbox import routing
from towline.core.conversation.threads.channels import resolve_channel
from towline.core.conversation.threads.messages import author_of
from towline.core.identity.registration import name_of
from towline.core.ledger.throttle.gate import HOW_TO_BYPASS
from towline.core.registry import write
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx
from towline.core.tasks.models import Task
from towline.core.tasks.rights import place_of
from towline.core.tasks.rows import TaskRow
from towline.core.tasks.tables import channel_projects
from towline.core.tasks.workers import Worker, running_workers, works_on

_this = channel_projects.c.channel == bindparam("channel")
_DEFAULT = Query(select(channel_projects.c.project).where(_this), str)
_SET = upsert(channel_projects, lambda new: {"project": new.project})
_CLEAR = Sql(delete(channel_projects).where(_this))


class SetProject(Input):
    project: Name | None = None
    """Without one, the channel has no default any more."""
    channel: Name | None = None
    """By default where the command was typed, or else the team channel."""


class ChannelProject(Output):
    channel: str
    project: str | None


@write("tasks.set_project", PEOPLE)
def set_project(tx: Tx, args: SetProject) -> ChannelProject:
    """Give a channel a default project, for the tasks that people make there."""
    channel = resolve_channel(tx, args.channel or tx.caller.slack_channel)
    if args.project:
        tx.run(_SET, channel=channel.id, project=args.project)
    else:
        tx.run(_CLEAR, channel=channel.id)
    tx.emit("task.project_set", channel.id, project=args.project)
    return ChannelProject(channel=channel.id, project=args.project)


def default_project(tx: Tx, channel: str | None) -> str | None:
    return tx.first(_DEFAULT, channel=channel) if channel else None


def move_default_project(tx: Tx, old: str, new: str) -> None:
    if project := default_project(tx, old):
        tx.run(_CLEAR, channel=old)
        tx.run(_SET, channel=new, project=project)


def workers_for(tx: Tx, channel: str | None, assignee: str | None) -> list[Worker]:
    """The running workers that the caller may give a task to, whatever their projects."""
    author, place = author_of(tx.caller), place_of(tx, channel)
    return [
        worker
        for worker in running_workers(tx)
        if assignee in (None, worker.identity, name_of(worker.identity))
        and routing.may_write_to(tx, author, place, worker.identity)
    ]


def projects_of(workers: list[Worker]) -> list[str]:
    return sorted({worker.project for worker in workers if worker.project})


def what_holds(tx: Tx, task: TaskRow, shown: Task) -> str | None:
    """Why a person's new task cannot start now, apart from the tasks that it comes after."""
    reasons = []
    if shown.waits_for in ("budget", "pause"):
        advice = f" {HOW_TO_BYPASS}" if shown.waits_for == "budget" else ""
        reasons.append(f"It cannot start yet. {shown.why}{advice}")
    reachable = workers_for(tx, task.channel, task.assignee)
    if not any(works_on(worker, task.project) for worker in reachable):
        others = projects_of(reachable)
        running = f" Those that run are for {', '.join(others)}." if others else ""
        reasons.append(f"No worker that can take it is running.{running} `towline work claude` starts one.")
    return " ".join(reasons) or None
