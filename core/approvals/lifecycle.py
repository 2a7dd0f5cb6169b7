"""Opening, posting, closing and forgetting an approval."""

import json

from sqlalchemy import bindparam, delete, select, text

from towline.core.approvals import notices
from towline.core.approvals.config import ApprovalsConfig
from towline.core.approvals.rows import ApprovalRow, State
from towline.core.approvals.tables import approvals
from towline.core.base.clock import DAY, MINUTE, SECOND
from towline.core.base.errors import TooLarge
from towline.core.conversation.inbox.delivery import notify
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import SWEEP_ROWS, Tx
from towline.core.tasks.interruptions import await_input, input_arrived, limit_answered, stop_task, unpark
from towline.core.tasks.lifecycle import find_task
from towline.core.tasks.models import TaskAnswer

MAX_OPEN_EACH = 20
MAX_TIDIED_AT_ONCE = 200
TEXT_KEPT_FOR = 5 * MINUTE
OUTCOME_KEPT_FOR = DAY
UNATTENDED_FOR = 7 * DAY
"""How long an approval that no program waits for stays open."""

_c = approvals.c
_rows = select(*(_c[name] for name in ApprovalRow._fields))
_open = _rows.where(text("state = 'open'"))
_its = _c.identity == bindparam("identity")
_ONE = Query(_rows.where(_c.id == bindparam("approval_id")), ApprovalRow)
_WITH_KEY = Query(_rows.where(_its, _c.key == bindparam("key")), ApprovalRow)
_OPEN_OF = Query(_open.where(_its), ApprovalRow)
_ALL_OPEN = Query(_open, ApprovalRow)
_OPEN_FOR_TASKS = Query(_open.where(_c.task_id.is_not(None)), ApprovalRow)
_OPEN_IN_THREAD = Query(_open.where(_c.thread_id == bindparam("thread_id")), ApprovalRow)
_ANSWER_ITEMS = Query(select(_c.inbox_item).where(_its, _c.inbox_item.is_not(None)), int)
_TO_POST = Query(_rows.where(_c.post_at <= bindparam("now")).limit(MAX_TIDIED_AT_ONCE), ApprovalRow)
_only_an_outcome = (_c.state != "open") & _c.text.is_(None)
_EXPIRED = Query(
    _rows.where(_c.expires_at <= bindparam("now"), ~_only_an_outcome).limit(MAX_TIDIED_AT_ONCE), ApprovalRow
)
_SAVE = upsert(approvals, lambda new: {name: new[name] for name in ApprovalRow._fields[1:]})
_old_outcomes = select(_c.id).where(_c.expires_at <= bindparam("before"), _only_an_outcome).limit(SWEEP_ROWS)
_FORGET_OUTCOMES = Sql(delete(approvals).where(_c.id.in_(_old_outcomes)))


def topic(approval_id: int) -> str:
    return f"approval:{approval_id}"


def find(tx: Tx, approval_id: int) -> ApprovalRow | None:
    return tx.first(_ONE, approval_id=approval_id)


def with_key(tx: Tx, identity: str, key: str) -> ApprovalRow | None:
    return tx.first(_WITH_KEY, identity=identity, key=key)


def open_of(tx: Tx, identity: str) -> list[ApprovalRow]:
    # The counter spares hooks a statement while nobody is waiting.
    return tx.all(_OPEN_OF, identity=identity) if tx.counter("open_approvals") else []


def open_in_thread(tx: Tx, thread_id: int) -> list[ApprovalRow]:
    return tx.all(_OPEN_IN_THREAD, thread_id=thread_id) if tx.counter("open_approvals") else []


def hand_over(tx: Tx, earlier: str) -> None:
    """The caller replaces an earlier session of its token, and so awaits the answers that no program does."""
    for row in open_of(tx, earlier):
        if row.origin != "program" and with_key(tx, tx.caller.id, row.key) is None:
            save(tx, row._replace(identity=tx.caller.id))


def all_open(tx: Tx) -> list[ApprovalRow]:
    return sorted(tx.all(_ALL_OPEN))


def answer_items(tx: Tx, identity: str) -> list[int]:
    """The agent's inbox items that hold a person's answer."""
    return tx.all(_ANSWER_ITEMS, identity=identity)


def save(tx: Tx, row: ApprovalRow) -> ApprovalRow:
    tx.run(_SAVE, **row._asdict())
    return row


def begin(
    tx: Tx, row: ApprovalRow, *, at_keyboard: bool = False, lasting: int = UNATTENDED_FOR
) -> ApprovalRow:
    delay = round(tx.config[ApprovalsConfig].approvals.delay_seconds * SECOND) if at_keyboard else 0
    awaited = [each for each in open_of(tx, row.identity) if each.origin != "parked"]
    if row.origin != "task_limit" and len(awaited) >= MAX_OPEN_EACH:
        raise TooLarge(f"An agent may have {MAX_OPEN_EACH} approvals open. Wait for an answer first.")
    row = save(tx, row._replace(asked_at=tx.now, post_at=tx.now + delay, expires_at=tx.now + lasting))
    tx.next_id("open_approvals")
    # The log is never cleared of an approval, so it gets none of its words.
    tx.emit("approval.asked", row.identity, approval_id=row.id, type=row.kind, tool=row.tool)
    # An answer at the keyboard is noticed late, and a task that needs input cannot be ended meanwhile.
    if row.task_id is not None and not at_keyboard:
        await_input(tx, row.task_id)
    return post_if_due(tx, row)


def post_if_due(tx: Tx, row: ApprovalRow) -> ApprovalRow:
    if row.post_at is None or row.post_at > tx.now:
        return row
    row = save(tx, row._replace(post_at=None, posted_to=json.dumps(notices.places_for(tx, row))))
    notices.show(tx, row)
    return row


def close(tx: Tx, row: ApprovalRow, state: State) -> ApprovalRow:
    row = save(tx, row._replace(state=state, post_at=None, expires_at=tx.now + TEXT_KEPT_FOR))
    tx.emit(f"approval.{state}", row.identity, approval_id=row.id, type=row.kind, tool=row.tool)
    tx.set_counter("open_approvals", tx.counter("open_approvals") - 1)
    tx.wake(topic(row.id))
    notices.show(tx, row)
    if row.task_id is None:
        return row
    if row.origin == "task_limit":
        if state in ("allowed", "denied"):
            limit_answered(tx, row.task_id, allowed=state == "allowed")
    elif row.origin == "parked":
        _tell_parked_task(tx, row, row.task_id)
    elif all(other.task_id != row.task_id for other in open_of(tx, row.identity)):
        input_arrived(tx, row.task_id)
    return row


def _tell_parked_task(tx: Tx, row: ApprovalRow, task_id: int) -> None:
    if _is_moot(tx, row):
        return
    if row.state in ("allowed", "denied", "answered"):
        answer = {
            "approval_id": row.id,
            "state": row.state,
            "text": row.answer,
            "answered_by": row.answered_by,
        }
        unpark(tx, task_id, TaskAnswer.model_validate(answer))
    elif row.state == "lapsed":
        stop_task(tx, task_id, "nobody answered for a week.")


def _is_moot(tx: Tx, row: ApprovalRow) -> bool:
    """Whether it was asked for a task that has since moved on without it."""
    task = find_task(tx, row.task_id) if row.task_id is not None and row.origin != "program" else None
    return task is not None and (task.state != "needs_input" or task.taken_by != row.identity)


@periodic(every_seconds=2)
def post_and_forget(tx: Tx) -> None:
    for row in tx.all(_OPEN_FOR_TASKS):
        if _is_moot(tx, row):
            close(tx, row, "withdrawn")
    for row in tx.all(_TO_POST, now=tx.now):
        post_if_due(tx, row)
    for row in tx.all(_EXPIRED, now=tx.now):
        if row.state == "open":
            close(tx, row, "lapsed")
            if row.origin == "model":
                notify(tx, row.identity, f"Nobody answered your question (approval {row.id}).")
        else:
            notices.show(tx, save(tx, row._replace(text=None, options="[]", expires_at=tx.now)))
    tx.sweep(_FORGET_OUTCOMES, before=tx.trusted_now - OUTCOME_KEPT_FOR)
