"""The agent's side: asking, waiting, and no longer needing an answer."""

import hashlib
import json
import re

from towline.core.approvals import lifecycle
from towline.core.approvals.models import MAX_SHOWN_CHARS, Ask, Outcome, Relay, WhichApproval, Withdraw
from towline.core.approvals.notices import visibly
from towline.core.approvals.rows import ApprovalRow
from towline.core.base.caller import TEAM, Role
from towline.core.base.clock import MINUTE, SECOND
from towline.core.base.errors import Conflict, Forbidden, Invalid, NotFound
from towline.core.base.models import Ok
from towline.core.base.redaction import HIDDEN, could_conceal, hide_secrets
from towline.core.conversation.inbox import delivery
from towline.core.identity.lookup import find_agent
from towline.core.identity.states import set_state
from towline.core.registry import read, write
from towline.core.store.transaction import Tx
from towline.core.tasks.lifecycle import task_in_hand
from towline.core.tasks.rights import current
from towline.core.tasks.rows import TaskRow

TOKENS = TEAM - {Role.MEMBER}
ABSENT_FOR = 10 * MINUTE
"""A program that has not asked again for this long is taken to be gone."""

_HIDDEN_COMMAND = re.compile(rf"[;&|(]{re.escape(HIDDEN)}")
"""What was hidden as a password stands where a shell would run it."""


@write("approvals.ask", TOKENS, needs_identity=True, remember=False, tool="askPerson")
def ask(tx: Tx, args: Ask) -> Outcome:
    """Ask your person a question in Slack. If it is still `open`, the answer will come to your inbox."""
    me, task = _asker(tx), _task_of(tx, args.task_id)
    question = json.dumps([args.text, args.options, args.task_id])
    key = f"question:{hashlib.sha256(question.encode()).hexdigest()}"
    row = lifecycle.with_key(tx, me, key)
    if row and row.state != "open" and not _is_awaited(tx, row):
        # The same words are now a new question.
        lifecycle.save(tx, row._replace(key=f"closed:{row.id}"))
        row = None
    if row is None:
        row = ApprovalRow(tx.serial(), me, key, "model", "question", tx.caller.owner, args.text)
        row = row._replace(options=json.dumps(args.options), task_id=task and task.id)
        if task and row.owner is None:
            row = row._replace(thread_id=task.thread_id)
        row = lifecycle.begin(tx, row)
    if row.state == "open":
        if tx.wait and row.tool_call != tx.wait.ticket:
            lifecycle.save(tx, row._replace(tool_call=tx.wait.ticket))
        tx.wait_for(lifecycle.topic(row.id))
    else:
        delivery.withdraw(tx, lifecycle.topic(row.id))
    return outcome_of(row)


def _is_awaited(tx: Tx, row: ApprovalRow) -> bool:
    """Whether this call was waiting for a closed question, or its answer is still unread."""
    if tx.wait and row.tool_call == tx.wait.ticket:
        return True
    return any(item.id == row.inbox_item for item in delivery.unread(tx, row.identity))


@write("approvals.relay", TOKENS, needs_identity=True, remember=False)
def relay(tx: Tx, args: Relay) -> Outcome:
    """Pass a permission prompt or a question of the agent that you run to its person, and wait.

    Call it again with the same input for as long as it is `open`. Act on the answer once.
    """
    me, shown, whole = _asker(tx), hide_secrets(args.text), args.whole
    if args.kind == "permission":
        whole = whole and not (could_conceal(args.text, shown) or _HIDDEN_COMMAND.search(shown))
        shown = visibly(shown)
    whole = whole and len(shown) <= MAX_SHOWN_CHARS
    shown = shown[:MAX_SHOWN_CHARS]
    asked = (args.kind, args.tool, shown, json.dumps(args.options), whole)
    lasting = ABSENT_FOR + round(args.wait_seconds * SECOND)
    row = lifecycle.with_key(tx, me, key := f"request:{args.key}")
    if row and (row.state == "lapsed" or row.text is None):
        # An answer is good for minutes, so a program that has been away for longer asks anew.
        lifecycle.save(tx, row._replace(key=f"closed:{row.id}"))
        row = None
    if row is None:
        _supersede(tx, args)
        row = ApprovalRow(tx.serial(), me, key, "program", args.kind, tx.caller.owner, shown, args.tool)
        row = row._replace(options=json.dumps(args.options), whole=whole, task_id=task_in_hand(tx, None))
        row = row._replace(subagent=args.subagent, tool_call=args.tool_call)
        row = lifecycle.begin(tx, row, at_keyboard=args.at_keyboard, lasting=lasting)
        _report_waiting(tx, args)
    elif (row.kind, row.tool, row.text, row.options, row.whole) != asked:
        raise Conflict("This key was used for a different request. Use a new key.", code="key_reused")
    if row.state == "open":
        row = lifecycle.post_if_due(tx, row)
        if row.expires_at < tx.now + lasting - ABSENT_FOR // 2:
            lifecycle.save(tx, row._replace(expires_at=tx.now + lasting))
        tx.wait_for(lifecycle.topic(row.id), retry_at=row.post_at)
    elif row.state == "allowed" and (agent := find_agent(tx, me)) and agent.stop_reason:
        # The agent was stopped before it fetched the answer.
        row = row._replace(state="withdrawn")
    return outcome_of(row)


def _supersede(tx: Tx, args: Relay) -> None:
    """A program that was restarted asks for the same call under a new key."""
    for row in lifecycle.open_of(tx, tx.caller.id) if args.tool_call else ():
        if (row.origin, row.subagent, row.tool_call) == ("program", args.subagent, args.tool_call):
            lifecycle.close(tx, row, "withdrawn")


def _report_waiting(tx: Tx, args: Relay) -> None:
    agent = find_agent(tx, tx.caller.id)
    if agent and agent.state == "working":
        need = "an answer" if args.kind == "question" else f"permission to use {args.tool or 'a tool'}"
        set_state(tx, "blocked", f"Waiting for {need}")


@read("approvals.get", TOKENS, needs_identity=True)
def get(tx: Tx, args: WhichApproval) -> Outcome:
    """See how one of your own approvals stands, or wait for its answer."""
    row = lifecycle.find(tx, args.approval_id)
    if row is None or row.identity != tx.caller.id:
        raise NotFound(f"You have no approval {args.approval_id}.", code="unknown_approval")
    if row.state == "open":
        tx.wait_for(lifecycle.topic(row.id))
    return outcome_of(row)


@write("approvals.withdraw", TOKENS, needs_identity=True)
def withdraw(tx: Tx, args: Withdraw) -> Ok:
    """Say that a request of yours needs no answer any more, so that Slack stops offering one."""
    row = lifecycle.with_key(tx, _asker(tx), f"request:{args.key}")
    if row and row.state == "open":
        lifecycle.close(tx, row, "at_keyboard" if args.at_keyboard else "withdrawn")
    return Ok()


def outcome_of(row: ApprovalRow) -> Outcome:
    return Outcome(approval_id=row.id, state=row.state, answer=row.answer, answered_by=row.answered_by)


def _asker(tx: Tx) -> str:
    if tx.caller.identity is None:
        raise Invalid("Only an agent can ask. Call agents.register first.", code="identity_required")
    return tx.caller.identity


def _task_of(tx: Tx, task_id: int | None) -> TaskRow | None:
    if task_id is None:
        in_hand = task_in_hand(tx, None)
        task = None if in_hand is None else current(tx, in_hand)
        return task if task and task.state != "halted" else None
    task = current(tx, task_id)
    if task.taken_by != tx.caller.id or task.state not in ("taken", "needs_input"):
        raise Forbidden(f"Task {task_id} is not one that you are working on.", code="not_your_task")
    return task
