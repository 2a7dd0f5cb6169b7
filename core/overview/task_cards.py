"""Keeps one card for each running task in its thread, edited in place."""

import json
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select

from towline.core.base.clock import SECOND
from towline.core.base.units import nanos_as_dollars
from towline.core.conversation.outbox.edits import EDITS
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.outbox.queue import is_waiting
from towline.core.identity.lookup import find_agent
from towline.core.ledger.promises import cost_of
from towline.core.overview.tables import task_cards
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx
from towline.core.tasks.lifecycle import as_of_now, stored
from towline.core.tasks.rows import WITH_AN_AGENT, TaskRow
from towline.core.tasks.tables import tasks

EDIT_SECONDS = 1.3
"""One card is edited this often, however many there are. That leaves a few of Slack's 50 edits a minute."""
MAX_CHECKED = 50


class _Card(NamedTuple):
    task_id: int
    state: str
    shown: str


_c = task_cards.c
_NEXT = Query(
    select(_c.task_id, _c.state, _c.shown)
    .join_from(task_cards, tasks, tasks.c.id == _c.task_id)
    .order_by(tasks.c.state == _c.state, _c.checked_at, _c.task_id)
    .limit(MAX_CHECKED),
    _Card,
)
_IN_THREAD = Query(
    select(_c.task_id, _c.state, _c.shown)
    .join_from(task_cards, tasks, tasks.c.id == _c.task_id)
    .where(tasks.c.thread_id == bindparam("thread_id")),
    _Card,
)
_SAVE = upsert(task_cards, lambda new: {name: new[name] for name in ("state", "shown", "checked_at")})
_FORGET = Sql(delete(task_cards).where(_c.task_id == bindparam("task_id")))


def show_card(tx: Tx, task: TaskRow, unless_still: str | None = None) -> bool:
    """Post or edit a task's card, and say whether it had changed."""
    facts = _facts(tx, task)
    shown = json.dumps(facts)
    if task.state in WITH_AN_AGENT:
        tx.run(_SAVE, task_id=task.id, state=task.state, shown=shown, checked_at=tx.now)
    else:
        tx.run(_FORGET, task_id=task.id)
    if shown == unless_still:
        return False
    who = task.taken_by_label if task.state not in ("waiting", "ready") else None
    words = f"{who} took task {task.id}." if who else f"Task {task.id} is {task.state}."
    data = facts | {"thread_status": _thread_status(tx, task.thread_id)}
    announce(tx, "task.card", words, data=data, thread_id=task.thread_id, replace_key=f"task-card:{task.id}")
    return True


def running_in_thread(tx: Tx, thread_id: int) -> list[int]:
    return [card.task_id for card in tx.all(_IN_THREAD, thread_id=thread_id) if card.state == "taken"]


def _thread_status(tx: Tx, thread_id: int | None) -> str:
    states = {card.state for card in tx.all(_IN_THREAD, thread_id=thread_id)}
    if "taken" in states:
        return "working"
    return "waiting" if states & {"needs_input", "halted"} else "idle"


def _facts(tx: Tx, task: TaskRow) -> dict[str, object]:
    agent = find_agent(tx, task.taken_by) if task.taken_by and task.state == "taken" else None
    is_on_it = agent is not None and (agent.step_at or 0) >= task.changed_at
    return {
        "task_id": task.id,
        "state": "answered" if task.state == "halted" and task.outcome else task.state,
        "steps": agent.steps if agent and is_on_it else None,
        "step": agent.step if agent and is_on_it else None,
        "cost": nanos_as_dollars(cost_of(tx, task.booked_to)),
        "follows": task.follows if task.follows != task.id else None,
        "estimate": nanos_as_dollars(task.estimate_nanos),
    }


@periodic(every_seconds=EDIT_SECONDS)
def refresh_one_card(tx: Tx) -> None:
    """A change of state goes first, and then the card that has waited longest."""
    cards, pause = tx.all(_NEXT), round(EDIT_SECONDS * SECOND)
    # Every replica runs this, and the pace is for all of them together.
    due = tx.counter("card_edited_at") + pause
    if not cards or tx.now < due or is_waiting(tx, EDITS):
        return
    for card in cards:
        if show_card(tx, as_of_now(tx, stored(tx, card.task_id)), unless_still=card.shown):
            # Counted from when it was due, a run that was a little late does not cost the next its turn.
            tx.set_counter("card_edited_at", max(due, tx.now - pause // 2))
            return
