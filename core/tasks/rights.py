"""Who may see, take and steer a task."""

import json

from towline.core.base.caller import SYSTEM, Caller, Role
from towline.core.base.errors import Forbidden, NotFound
from towline.core.base.sentence import Sentence, operation_field
from towline.core.conversation.inbox import routing
from towline.core.conversation.inbox.mentions import normal
from towline.core.conversation.threads.channels import find_channel, may_use
from towline.core.conversation.threads.messages import author_of
from towline.core.identity.lookup import find_agent
from towline.core.identity.trust import EVERYONES, UNOWNED_ONLY, may_instruct, reaches
from towline.core.store.transaction import Tx
from towline.core.tasks.lifecycle import find_task, settle
from towline.core.tasks.rows import WITH_AN_AGENT, QueuedTask, TaskRow
from towline.core.tasks.workers import find_worker, works_on


def lane_of(
    assignee: str | None, authority: str, channel: str | None, project: str | None, priority: int
) -> str:
    """Who may take a task, how soon, and which budgets apply, so one task can stand for its lane."""
    return lanes_for(assignee)[0] + json.dumps([authority, channel, project, priority], ensure_ascii=False)


def lanes_for(assignee: str | None) -> tuple[str, str]:
    """The range of the lanes of one identity or name, or of those open to anyone."""
    return f"{assignee or ''} ", f"{assignee or ''}!"


def assignees_of(caller: Caller) -> list[str | None]:
    return [None, caller.identity, caller.name] if caller.identity else [None]


def place_of(tx: Tx, channel: str | None) -> routing.Place:
    if known := channel and find_channel(tx, channel):
        return routing.Place(known.id, known.name, known.team)
    return routing.Place(channel or "", None, team=channel is None)


def known_agent(tx: Tx, address: str, authority: str = EVERYONES, channel: str | None = None) -> str:
    """A name or identity as it is stored. It must exist, obey the authority and have the channel."""
    author = author_of(SYSTEM)._replace(authority=authority)
    routing.plan(tx, author, place_of(tx, channel), "", to=[address])
    return normal(address)


def may_see(tx: Tx, channel: str | None) -> bool:
    return may_use(tx.caller, *place_of(tx, channel)[:3])


def obstacle(tx: Tx, task: TaskRow | QueuedTask) -> str | None:
    """Why a task is not for this caller to take, if it is not."""
    if task.assignee not in assignees_of(tx.caller):
        return f"Task {task.id} is assigned to {task.assignee}."
    if not reaches(task.authority, tx.caller.owner):
        return f"Task {task.id} is from {task.creator_label}, who may not instruct this token's agents."
    if task.project and (worker := find_worker(tx, tx.caller.id)) and not works_on(worker, task.project):
        return f"Task {task.id} is for the project {task.project}."
    return None


def visible(tx: Tx, task_id: int) -> TaskRow:
    task = find_task(tx, task_id)
    if task is None or not (task.creator == tx.caller.id or may_see(tx, task.channel)):
        message = Sentence(
            f"There is no task {task_id}. ", operation_field("tasks.list"), " shows the open ones."
        )
        raise NotFound(message, code="unknown_task")
    return task


def current(tx: Tx, task_id: int) -> TaskRow:
    """A task that a write is about to decide on."""
    return settle(tx, visible(tx, task_id))


def steerable(tx: Tx, task_id: int, *, or_taker: bool = False, or_takers_owner: bool = False) -> TaskRow:
    """A task that the caller made, or that an agent made whom the caller commands."""
    task, caller = current(tx, task_id), tx.caller
    owner = None if task.authority == UNOWNED_ONLY else task.authority
    if (
        caller.role in (Role.OPERATOR, Role.SYSTEM)
        or caller.id == task.creator
        or (or_taker and task.state in ("taken", "needs_input", "halted") and task.taken_by == caller.id)
        or (or_takers_owner and task.state in WITH_AN_AGENT and _owns_its_taker(tx, task))
        or (task.creator_token_id is not None and caller.token_id == task.creator_token_id)
        or (task.creator_token_id is not None and caller.slack_user and may_instruct(caller, owner))
    ):
        return task
    raise Forbidden(f"Task {task_id} is not yours to change. Ask {task.creator_label}, or an operator.")


def stoppable(tx: Tx, task_id: int) -> TaskRow:
    """A task that the caller may steer, or that an agent of the caller's has."""
    return steerable(tx, task_id, or_takers_owner=True)


def _owns_its_taker(tx: Tx, task: TaskRow) -> bool:
    agent = find_agent(tx, task.taken_by) if task.taken_by else None
    return bool(agent and agent.owner and agent.owner == tx.caller.slack_user)
