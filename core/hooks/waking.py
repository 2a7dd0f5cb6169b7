"""Waking an idle session. Only a person does: agents that woke each other could spend all night."""

from towline.core.approvals.lifecycle import answer_items
from towline.core.base.clock import to_micros
from towline.core.conversation.inbox import delivery, replies
from towline.core.hooks import sessions
from towline.core.hooks.models import Decision
from towline.core.identity.lookup import find_agent
from towline.core.identity.stops import lift_stop
from towline.core.ledger.throttle import gate
from towline.core.store.transaction import Tx
from towline.core.tasks.dependencies import queue_topic
from towline.core.tasks.interruptions import tasks_of
from towline.core.tasks.taking import resume_halted

WAKE_UP = "Someone has written to you in Slack. Read your Towline inbox, and answer with postMessage."


def topic(identity: str) -> str:
    """Woken when the session's turn ends, and when a newer process waits for it."""
    return f"hook:{identity}"


def look(tx: Tx, waker: int) -> Decision | None:
    """The answer if nothing has changed, which needs no write."""
    me, memory = tx.caller.id, sessions.recall(tx)
    if waker != memory.waker:
        return "proceed" if waker < memory.waker else None
    agent = find_agent(tx, me)
    if agent is None or agent.state != "idle":
        tx.wait_for(topic(me))
        return "wait"
    has_halted_task = any(task.state == "halted" for task in tasks_of(tx, me))
    if has_halted_task or _newest_from_a_person(tx, delivery.peek(tx, me)) > memory.woken_for:
        return None
    tx.wait_for(topic(me), queue_topic(me), *delivery.topics(me))
    return "wait"


def wake_or_wait(tx: Tx, waker: int) -> tuple[Decision, str]:
    """The decision, and the words that a woken agent begins with."""
    me, memory = tx.caller.id, sessions.recall(tx)
    if waker > memory.waker:
        sessions.remember(tx, waker=waker)
        tx.wake(topic(me))
    if decision := look(tx, waker):
        return decision, ""
    verdict = gate.check(tx, gate.CheckGate())
    items = delivery.unread(tx, me) if verdict.allowed else []
    if (newest := _newest_from_a_person(tx, items)) > memory.woken_for:
        sessions.remember(tx, woken_for=newest)
        replies.expect(tx, items)
        lift_stop(tx, me)
        # The turn begins with a prompt like any other, which is what shows the messages.
        return "wake", WAKE_UP
    if task := resume_halted(tx):
        lift_stop(tx, me)
        return "wake", f"Go on with task {task.id}."
    task_fits_at = tx.wait.retry_at if tx.wait else None
    gate_opens_at = to_micros(verdict.resumes_at) if verdict.resumes_at else None
    retry_at = min(filter(None, (task_fits_at, gate_opens_at)), default=None)
    tx.wait_for(topic(me), queue_topic(me), "budget", *delivery.topics(me), retry_at=retry_at)
    return "wait", ""


def _newest_from_a_person(tx: Tx, items: list[delivery.InboxItem]) -> int:
    answers = answer_items(tx, tx.caller.id) if items else []
    return max((item.id for item in items if item.kind == "person" or item.id in answers), default=0)
