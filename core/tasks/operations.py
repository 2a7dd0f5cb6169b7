"""The task operations."""

from towline.core.base.caller import TEAM, Role
from towline.core.base.errors import Conflict, Forbidden, Invalid
from towline.core.base.units import nanos_as_dollars, to_nanos
from towline.core.conversation.inbox.delivery import ANY_THREAD, notify, unread
from towline.core.identity.trust import authority_of
from towline.core.ledger.promises import assign_promise, close_promise, cost_of, open_promise, release_hold
from towline.core.registry import read, write
from towline.core.store.transaction import Tx
from towline.core.tasks import creating, dependencies, interruptions, taking
from towline.core.tasks.lifecycle import UNTAKEN, as_of_now, queued_state, report, save, stored
from towline.core.tasks.models import (
    AssignTask,
    CreateTask,
    EndTask,
    FinishTask,
    ListTasks,
    NoTask,
    RetryTask,
    SetAfter,
    TakeTask,
    Task,
    TaskChanged,
    TaskCreated,
    TaskDone,
    Tasks,
    TaskTaken,
    TaskThrottled,
    UnreadInbox,
    WhichTask,
)
from towline.core.tasks.rights import current, known_agent, lane_of, steerable, visible
from towline.core.tasks.rows import OPEN, WITH_AN_AGENT, TaskRow
from towline.core.tasks.views import describe_state, listing, view


def _still_taken(tx: Tx, answer: TaskTaken) -> bool:
    task = as_of_now(tx, stored(tx, answer.task.task_id))
    return task.state == "taken" and task.taken_by == tx.caller.id


def _expect(task: TaskRow, states: tuple[str, ...], verb: str) -> None:
    if task.state not in states:
        raise Conflict(
            f"{describe_state(task)}, so it cannot be {verb}.", code="wrong_state", state=task.state
        )


def _own(tx: Tx, task_id: int, outcome: str) -> TaskRow:
    """The task that the caller took last. Its claim may have expired, as long as nobody has taken over."""
    task = current(tx, task_id)
    if task.taken_by == tx.caller.id and task.state in ("needs_input", "halted", "stopped"):
        _expect(task, ("taken",), "ended yet")
    if task.taken_by != tx.caller.id or task.state not in ("taken", "ready", outcome):
        raise Conflict(
            f"{describe_state(task)}, and you have no claim on it. Leave it, or take it first.",
            code="not_your_task",
            state=task.state,
        )
    return task


def _because(reason: str | None) -> str:
    return f": {reason}" if reason else "."


def _tell_taker(tx: Tx, task: TaskRow, verb: str) -> None:
    if task.state in ("taken", "needs_input") and task.taken_by and task.taken_by != tx.caller.id:
        notify(
            tx,
            task.taken_by,
            f"{tx.caller.label} {verb} task {task.id}, which you had taken. Stop work on it.",
        )


@write("tasks.create", TEAM, tool="createTask")
def create(tx: Tx, args: CreateTask) -> TaskCreated:
    """Add work for exactly one agent to take. If the same work is already open, you get that task instead."""
    return creating.create(tx, args)


@write("tasks.take", TEAM, needs_identity=True, tool="takeTask", recheck=_still_taken)
def take(tx: Tx, args: TakeTask) -> TaskTaken | TaskThrottled | NoTask:
    """Claim a task, if the budget admits it. It stays yours while you keep making calls of any kind.

    End it with tasks.done, tasks.fail or tasks.hand_back.
    """
    return taking.take(tx, args)


@write("tasks.done", TEAM, needs_identity=True, tool="finishTask")
def done(tx: Tx, args: FinishTask) -> TaskDone | UnreadInbox:
    """Finish a task that you took. While your inbox has unread items, you get those instead."""
    task = _own(tx, args.task_id, "done")
    if task.state == "done":
        return TaskDone(task_id=task.id)
    # A worker's other threads have tasks of their own.
    thread = (task.thread_id or 0) if task.worker == tx.caller.id else ANY_THREAD
    if tx.caller.identity and (items := unread(tx, tx.caller.identity, thread)):
        message = (
            f"Task {task.id} is not done yet. Deal with these items, acknowledge them, and finish it again."
        )
        return UnreadInbox(message=message, items=items)
    labour = 1 if args.labour is None else args.labour
    close_promise(tx, task.id, labour)
    text = f"{tx.caller.label} finished task {task.id}{_because(args.result)}"
    report(tx, save(tx, task, state="done", outcome=args.result), "task.done", text, labour=labour)
    dependencies.task_was_done(tx, task.id)
    return TaskDone(task_id=task.id)


@write("tasks.fail", TEAM, needs_identity=True, tool="failTask")
def fail(tx: Tx, args: EndTask) -> TaskChanged:
    """Give up a task that you took, because it cannot be done. Tasks after it wait until it is retried."""
    task = _own(tx, args.task_id, "failed")
    if task.state != "failed":
        close_promise(tx, task.id, None)
        task = save(tx, task, state="failed", outcome=args.reason)
        text = f"{tx.caller.label} could not finish task {task.id}{_because(args.reason)}"
        report(tx, task, "task.failed", text, agent=task.taken_by)
    return TaskChanged(task=view(tx, task))


@write("tasks.hand_back", TEAM, tool="handBackTask")
def hand_back(tx: Tx, args: EndTask) -> TaskChanged:
    """Return a taken task to the queue, unfinished. Its taker, its maker and operators may."""
    task = steerable(tx, args.task_id, or_taker=True)
    _expect(task, WITH_AN_AGENT, "handed back")
    _tell_taker(tx, task, "took back")
    release_hold(tx, task.id)
    text = f"{tx.caller.label} put task {task.id} back in the queue{_because(args.reason)}"
    report(tx, task, "task.returned", text, agent=task.taken_by, expired=False)
    return TaskChanged(task=view(tx, save(tx, task, state="ready", outcome=None, **UNTAKEN)))


@write("tasks.cancel", TEAM)
def cancel(tx: Tx, args: EndTask) -> TaskChanged:
    """Withdraw an open task, and tell its taker. Its maker and operators may."""
    task = steerable(tx, args.task_id)
    _expect(task, OPEN, "cancelled")
    _tell_taker(tx, task, "cancelled")
    close_promise(tx, task.id, None)
    report(tx, task, "task.cancelled", f"{tx.caller.label} cancelled task {task.id}{_because(args.reason)}")
    return TaskChanged(task=view(tx, save(tx, task, state="cancelled", outcome=args.reason, **UNTAKEN)))


@write("tasks.retry", TEAM)
def retry(tx: Tx, args: RetryTask) -> TaskChanged:
    """Put a failed or cancelled task back in the queue, or let one go on that was stopped or is at its limit.

    Its maker and operators may.
    """
    task = steerable(tx, args.task_id, or_takers_owner=True)
    at_its_limit = interruptions.past_its_max(tx, task) is not None
    if not (at_its_limit and task.state in ("taken", "needs_input")):
        _expect(task, ("failed", "cancelled", "stopped"), "retried")
    if (
        task.state in WITH_AN_AGENT
        and tx.caller.role is Role.AGENT
        and (task.state == "stopped" or task.taken_by == tx.caller.id)
    ):
        raise Forbidden(f"Only a person can let task {task.id} go on.")
    if at_its_limit or args.max_usd:
        steerable(tx, task.id)
        task = task._replace(max_nanos=_new_limit(tx, task, args))
    if task.state in WITH_AN_AGENT:
        return TaskChanged(task=view(tx, interruptions.let_go_on(tx, task)))
    if twin := creating.open_twin(tx, task.key_digest, task.title_digest):
        raise Conflict(f"The same work is already open as task {twin.id}.", code="exists", task_id=twin.id)
    open_promise(tx, task.id, task.estimate_nanos, task.project)
    assign_promise(tx, task.id, task.assignee)
    report(
        tx, task, "task.retried", f"{tx.caller.label} put task {task.id} back in the queue for another try."
    )
    task = save(tx, task, state=queued_state(tx, task.id), outcome=None, expiries=0, **UNTAKEN)
    return TaskChanged(task=view(tx, task))


def _new_limit(tx: Tx, task: TaskRow, args: RetryTask) -> int:
    cost = cost_of(tx, task.booked_to)
    limit = to_nanos(args.max_usd) if args.max_usd else interruptions.next_max(tx, task)
    if limit <= cost:
        raise Invalid(f"Task {task.id} has already cost {nanos_as_dollars(cost)}. Give a limit above that.")
    return limit


@write("tasks.assign", TEAM)
def assign(tx: Tx, args: AssignTask) -> TaskChanged:
    """Keep a task for one identity or name, or open it to all. Its maker and operators may."""
    task = steerable(tx, args.task_id)
    _expect(task, ("waiting", "ready", "failed", "cancelled"), "assigned")
    assignee = None
    if args.assignee:
        for authority in {authority_of(tx.caller), task.authority}:
            assignee = known_agent(tx, args.assignee, authority, task.channel)
    assign_promise(tx, task.id, assignee)
    report(tx, task, "task.assigned", None, assignee=assignee)
    lane = lane_of(assignee, task.authority, task.channel, task.project, task.priority)
    return TaskChanged(task=view(tx, save(tx, task, assignee=assignee, lane=lane)))


@write("tasks.set_after", TEAM)
def set_after(tx: Tx, args: SetAfter) -> TaskChanged:
    """Change what this task waits for. A cycle is refused. Its maker and operators may."""
    task = steerable(tx, args.task_id)
    _expect(task, ("waiting", "ready"), "reordered")
    if args.after is not None:
        for each in set(args.after):
            visible(tx, each)
        dependencies.replace(tx, task.id, args.after)
    if args.skip_idle:
        dependencies.skip_idle(tx, task.id)
        task = task._replace(awaits_idle=False)
    report(tx, task, "task.reordered", None, after=args.after, skip_idle=args.skip_idle)
    return TaskChanged(task=view(tx, save(tx, task, state=queued_state(tx, task.id), **UNTAKEN)))


@read("tasks.get", TEAM)
def get(tx: Tx, args: WhichTask) -> Task:
    """One task, with its details and its result."""
    return view(tx, visible(tx, args.task_id))


@read("tasks.list", TEAM, slow=True, tool="listTasks")
def list_tasks(tx: Tx, args: ListTasks) -> Tasks:
    """List tasks, by default the open ones, oldest first. A task that is waiting says why."""
    return listing(tx, args)
