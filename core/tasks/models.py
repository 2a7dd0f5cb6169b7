"""What the task operations take and answer."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import Field

from towline.core.base.models import (
    MAX_LIST_ITEMS,
    Id,
    Input,
    Line,
    Name,
    Output,
    Refusal,
    Text,
    Usd,
    UsdAmount,
    Waitable,
)
from towline.core.conversation.inbox.delivery import InboxItem
from towline.core.conversation.threads.threads import ThreadRef
from towline.core.tasks.config import MAX_CLAIM_SECONDS, MIN_CLAIM_SECONDS
from towline.core.tasks.rows import OPEN, TaskState

MAX_AFTER = 100
MAX_PRIORITY = 1_000
MAX_LABOUR = 1_000_000

After = Annotated[list[Id], Field(max_length=MAX_AFTER)]
WaitsFor = Literal["task", "agent", "budget", "pause", "person"]


class CreateTask(Input):
    title: Line
    details: Text | None = None
    """Whatever else its taker needs to know."""
    estimate_usd: UsdAmount | None = None
    """What it should cost. Without one, recent tasks or the config decide."""
    after: After = Field(default_factory=list)
    """Tasks that must be done first."""
    after_idle: Name | None = None
    """An agent, by identity or name, that must report idle first."""
    assignee: Name | None = None
    """Only this identity, or agents with this name, may take it."""
    thread: ThreadRef | None = None
    """Where its taking and its outcome appear."""
    key: Name | None = None
    """Tasks with one key are the same work. Without one, the title and thread decide."""
    project: Name | None = None
    """The repository, as `owner/name`. Only its workers take the task, and its budgets apply."""
    priority: int = Field(default=0, ge=-MAX_PRIORITY, le=MAX_PRIORITY)
    """Higher ones are taken first."""
    max_usd: UsdAmount | None = Field(default=None, gt=0)
    """When it has cost this much, its work is halted and its maker is asked whether to go on."""


class TaskSummary(Output):
    task_id: int
    title: str
    state: TaskState
    why: str | None
    """Why it is not running, or why it failed or was cancelled."""
    waits_for: WaitsFor | None
    """Null if it runs, has ended, or can be taken now."""
    needs_person: bool
    """It is stuck, or held by a budget or a pause."""
    resumes_at: datetime | None
    """When the budget or pause that holds it lets it start, if it will by itself."""
    assignee: str | None
    taken_by: str | None
    """Who has it, or who ended it by finishing or failing."""
    taken_by_label: str | None
    claim_expires_at: datetime | None
    estimate_usd: Usd
    cost_usd: Usd
    """What it has cost so far, over all its tries. A task and its follow-ups have one cost together."""
    max_usd: Usd | None
    priority: int
    project: str | None
    thread: int | None
    follows: int | None
    """If a message to a worker made it: the task whose session and cost it continues, which may be itself."""
    after: list[int]
    after_idle: str | None
    creator: str
    creator_label: str
    created_at: datetime
    changed_at: datetime


class Task(TaskSummary):
    details: str | None
    result: str | None


class SimilarTask(Output):
    task_id: int
    title: str
    state: TaskState


class TaskCreated(Output):
    status: Literal["created", "exists"]
    """`exists`: the same work is already open, and this is that task."""
    task_id: int
    message: str
    task: Task
    held: str | None = None
    """For a person: why it cannot start now, such as a budget, a pause or the lack of a worker."""
    similar: list[SimilarTask] = []  # noqa: RUF012
    """Other tasks with nearly the same title, which are open or were done in the past week."""


class TakeTask(Waitable):
    task_id: Id | None = None
    """This one. Without it, the first that you may take and the budget admits: by priority, then by age."""
    ttl_seconds: float | None = Field(default=None, ge=MIN_CLAIM_SECONDS, le=MAX_CLAIM_SECONDS)
    """The task returns to the queue if you make no call for this long. The default is 15 minutes."""
    worker: bool = False
    """You run one task at a time, for `project` or none, and messages to you become tasks."""
    project: Name | None = None
    """A worker's project. Without one, it takes only tasks that name none."""


class TaskAnswer(Output):
    approval_id: int
    state: Literal["allowed", "denied", "answered"]
    text: str | None
    """The reply, or the reason for a denial."""
    answered_by: str


class TaskTaken(Output):
    status: Literal["taken"] = "taken"
    task: Task
    ttl_seconds: float
    resumed: bool = False
    """You had this task until it was set aside. Go on where you were."""
    taken_over: bool = False
    """Another worker had this task, or the one that it follows."""
    answer: TaskAnswer | None = None
    """How the approval that it was parked with was answered."""


class TaskThrottled(Refusal):
    status: Literal["throttled"] = "throttled"
    message: str
    task_id: int
    """The oldest task that was not admitted; a too large one only if all are."""
    too_large: bool
    """Its estimate is over the limit itself, so waiting alone will not help."""
    resumes_at: datetime | None


class NoTask(Refusal):
    status: Literal["none"] = "none"
    message: str


class WhichTask(Input):
    task_id: Id


class FinishTask(WhichTask):
    labour: float | None = Field(default=None, ge=0, le=MAX_LABOUR)
    """Units of work done. The default is 1."""
    result: Text | None = None
    """What came of it. It appears in the task's thread."""


class TaskDone(Output):
    status: Literal["done"] = "done"
    task_id: int


class UnreadInbox(Refusal):
    status: Literal["unread_inbox"] = "unread_inbox"
    message: str
    items: list[InboxItem]


class EndTask(WhichTask):
    reason: Text | None = None


class RetryTask(WhichTask):
    max_usd: UsdAmount | None = Field(default=None, gt=0)
    """A new limit on its whole cost. Without one, a task that has reached its limit gets twice its cost."""


class AssignTask(WhichTask):
    assignee: Name | None = None
    """An identity or a name. Without one, anyone may take it."""


class SetAfter(WhichTask):
    after: After | None = None
    """Replaces the tasks that must be done first."""
    skip_idle: bool = False
    """Stop waiting for the agent in `after_idle`, as when it has crashed."""


class TaskChanged(Output):
    status: Literal["ok"] = "ok"
    task: Task


class ListTasks(Input):
    states: list[TaskState] = Field(default=list(OPEN), min_length=1, max_length=len(get_args(TaskState)))
    """The default is the open ones."""
    agent: Name | None = None
    """Only tasks assigned to, or taken by, this identity or name."""
    newest_first: bool = False
    """By when they were made, or in a list of ended tasks alone by when they ended."""
    limit: int = Field(default=200, ge=1, le=MAX_LIST_ITEMS)
    offset: Id = 0


class Tasks(Output):
    tasks: list[TaskSummary]
    total: int
    """How many match, shown or not."""
