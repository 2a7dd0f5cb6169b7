"""Tasks that are set aside and stay with their agent, so that its session can go on with them.

`needs_input` waits for an answer. `halted` waits for room in the budget. `stopped` waits to be retried.
"""

from sqlalchemy import bindparam, select

from towline.core.base.units import nanos_as_dollars
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.promises import cost_of, extend_hold, release_hold
from towline.core.ledger.throttle.steps import StepVerdict, check_budgets
from towline.core.registry import periodic
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx
from towline.core.tasks.callbacks import TaskCallbacks
from towline.core.tasks.lifecycle import as_of_now, find_task, report, save, settle
from towline.core.tasks.models import TaskAnswer
from towline.core.tasks.rows import WITH_AN_AGENT, TaskRow
from towline.core.tasks.tables import tasks

_c = tasks.c
_OF_TAKER = Query(select(tasks).where(_c.taken_by == bindparam("who"), _c.ended_at.is_(None)), TaskRow)
_LIMITED = Query(
    select(tasks).where(_c.claim_expires_at > bindparam("now"), _c.max_nanos.is_not(None)), TaskRow
)


def tasks_of(tx: Tx, identity: str) -> list[TaskRow]:
    """What an identity has taken and not ended, running or set aside, oldest first."""
    found = (as_of_now(tx, task) for task in tx.all(_OF_TAKER, who=identity))
    return sorted(task for task in found if task.state in WITH_AN_AGENT)


def running_tasks(tx: Tx, identity: str) -> list[TaskRow]:
    """What an identity's turn is for."""
    return [
        task for task in tasks_of(tx, identity) if task.state in ("taken", "needs_input") and not task.parked
    ]


def check_step(tx: Tx, subagent: str | None = None, *, may_warn: bool = True) -> StepVerdict:
    """Whether the caller's running work may take its next step. A halt also sets its tasks aside."""
    running = running_tasks(tx, tx.caller.id)
    for task in running:
        if reason := past_its_max(tx, task):
            _ask_its_maker(tx, task, reason)
            return StepVerdict("halt", f"{reason} {task.creator_label} decides whether it goes on.")
    verdict = check_budgets(tx, subagent, may_warn=may_warn)
    if verdict.action == "halt":
        halt_tasks(tx)
    return verdict._replace(near_cap=verdict.near_cap or any(_is_near_its_max(tx, task) for task in running))


def _is_near_its_max(tx: Tx, task: TaskRow) -> bool:
    warn_percent = tx.config[LedgerConfig].spend.warn_percent
    return task.max_nanos is not None and cost_of(tx, task.booked_to) * 100 >= task.max_nanos * warn_percent


def halt_tasks(tx: Tx) -> None:
    """Set the caller's running tasks aside until the budget has room."""
    for task in tasks_of(tx, tx.caller.id):
        if task.state == "taken":
            _halt(tx, task)


def past_its_max(tx: Tx, task: TaskRow) -> str | None:
    if task.max_nanos is None or (cost := cost_of(tx, task.booked_to)) < task.max_nanos:
        return None
    limit = nanos_as_dollars(task.max_nanos)
    return f"Task {task.booked_to} has cost {nanos_as_dollars(cost)}, and its limit is {limit}."


@periodic(every_seconds=2)
def notice_tasks_at_their_max(tx: Tx) -> None:
    """For agents with no hooks, whose steps nobody checks."""
    for task in tx.all(_LIMITED, now=tx.now):
        if reason := past_its_max(tx, task):
            _ask_its_maker(tx, task, reason)


def _ask_its_maker(tx: Tx, task: TaskRow, reason: str) -> None:
    if await_input(tx, task.id, f"{reason} {task.creator_label} decides whether it goes on."):
        question = f"{reason} Let it go on, up to {nanos_as_dollars(next_max(tx, task))} in all?"
        tx.services[TaskCallbacks].ask_to_go_on(tx, task, question)


def next_max(tx: Tx, task: TaskRow) -> int:
    """The limit for a task that is let go on past its own: as much again as it has cost."""
    return 2 * cost_of(tx, task.booked_to)


def limit_answered(tx: Tx, task_id: int, allowed: bool) -> None:
    """Let a task at its limit go on, or stop it. The caller answers for the right."""
    task = _in_state(tx, task_id, "needs_input")
    if task is None or not past_its_max(tx, task):
        return
    if allowed:
        let_go_on(tx, task._replace(max_nanos=next_max(tx, task)))
    else:
        stop_task(tx, task.id, "it has reached its limit.")


def let_go_on(tx: Tx, task: TaskRow) -> TaskRow:
    release_hold(tx, task.id)
    limit = f", up to {nanos_as_dollars(task.max_nanos)} in all" if task.max_nanos else ""
    report(tx, task, "task.retried", f"{tx.caller.label} let task {task.id} go on{limit}.")
    return _keep_for_its_agent(tx, task)


def _halt(tx: Tx, task: TaskRow) -> None:
    release_hold(tx, task.id)
    text = (
        f"Task {task.id} is halted, because the budget is used up. It goes on by itself when there is room."
    )
    report(tx, _keep_for_its_agent(tx, task), "task.halted", text, agent=task.taken_by)


def _keep_for_its_agent(tx: Tx, task: TaskRow, why: str | None = None) -> TaskRow:
    """Only its agent can take it now, unless that goes quiet for as long as its claim lasted."""
    return save(tx, task, state="halted", claim_expires_at=_fresh_expiry(tx, task), outcome=why)


def stop_task(tx: Tx, task_id: int, reason: str | None = None) -> bool:
    """Set a task aside until it is retried. False if no agent has it. `rights.stoppable` says who may."""
    task = _in_state(tx, task_id, "taken", "needs_input", "halted")
    if task:
        release_hold(tx, task.id)
        because = f": {reason}" if reason else "."
        task = save(tx, task, state="stopped", outcome=f"{tx.caller.label} stopped it{because}")
        text = f"{tx.caller.label} stopped task {task.id}{because}"
        report(tx, task, "task.stopped", text, agent=task.taken_by)
    return task is not None


def await_input(tx: Tx, task_id: int, why: str = "It is waiting for a person's answer.") -> bool:
    """A taken task becomes `needs_input`, and its claim stops expiring. All who see the task see `why`."""
    task = _in_state(tx, task_id, "taken")
    if task:
        task = save(tx, task, state="needs_input", outcome=why)
        report(tx, task, "task.needs_input", None, agent=task.taken_by)
    return task is not None


def input_arrived(tx: Tx, task_id: int) -> bool:
    """A task that needed input is its agent's again. Call this too when the question is withdrawn."""
    task = _in_state(tx, task_id, "needs_input")
    if task:
        expires_at = _fresh_expiry(tx, task)
        extend_hold(tx, task.id, expires_at)
        task = save(tx, task, state="taken", claim_expires_at=expires_at, outcome=None)
        report(tx, task, "task.resumed", None, agent=task.taken_by)
    return task is not None


def park_task(tx: Tx, task: TaskRow) -> None:
    """Its agent's spend, steps and stops are no longer this task's, and its money is free for others."""
    release_hold(tx, task.id)
    save(tx, task, parked=True, answer=None)


def unpark(tx: Tx, task_id: int, answer: TaskAnswer | None) -> None:
    """Its agent takes it again, through the gate. Without an `answer`, the thread has one."""
    if task := _in_state(tx, task_id, "needs_input"):
        task = task._replace(answer=answer.model_dump_json() if answer else None)
        why = f"It has its answer. {task.taken_by_label} goes on when it is free and the budget has room."
        report(tx, _keep_for_its_agent(tx, task, why), "task.answered", None, agent=task.taken_by)


def _in_state(tx: Tx, task_id: int, *states: str) -> TaskRow | None:
    task = find_task(tx, task_id)
    task = task and settle(tx, task)
    return task if task and task.state in states else None


def _fresh_expiry(tx: Tx, task: TaskRow) -> int:
    assert task.claim_ttl is not None, "the task was never taken"
    return tx.now + task.claim_ttl
