"""The person's side: who may answer, and what an answer does."""

from towline.core.approvals import lifecycle
from towline.core.approvals.asking import outcome_of
from towline.core.approvals.models import Answer, Approvals, Outcome
from towline.core.approvals.notices import outcome_words, view
from towline.core.approvals.rows import ApprovalRow, State
from towline.core.base.caller import PEOPLE
from towline.core.base.errors import Conflict, Forbidden, Invalid, NotFound
from towline.core.base.models import Nothing
from towline.core.conversation.inbox.delivery import notify
from towline.core.conversation.threads.channels import may_use
from towline.core.conversation.threads.threads import get_thread
from towline.core.identity.lookup import find_agent
from towline.core.identity.states import set_state
from towline.core.registry import read, write
from towline.core.store.transaction import Tx

MAX_LISTED = 100


@read("approvals.list", PEOPLE, slow=True)
def list_approvals(tx: Tx, args: Nothing) -> Approvals:
    """List the open approvals that you may answer."""
    rows = [row for row in lifecycle.all_open(tx) if may_answer(tx, row)]
    return Approvals(approvals=[view(row) for row in rows[:MAX_LISTED]], total=len(rows))


@write("approvals.answer", PEOPLE)
def answer(tx: Tx, args: Answer) -> Outcome:
    """Allow or deny a permission, or answer a question. The first answer wins, and a later one is refused."""
    row = lifecycle.find(tx, args.approval_id)
    if row is None:
        raise NotFound(f"There is no approval {args.approval_id}, or it is over.", code="unknown_approval")
    # An operator may stop any agent, and so may also refuse it something.
    may_deny = args.allow is False and tx.caller.is_operator and _is_a_person(tx, row)
    if not (may_deny or may_answer(tx, row)):
        whom = "the agent's owner" if row.owner else "an operator"
        raise Forbidden(f"Only {whom} can answer this, and no agent or its token can. Nothing changed.")
    if row.state != "open":
        raise Conflict(f"{outcome_words(row)} Your answer changed nothing.", code="already_answered")
    state = _state_after(row, args)
    row = row._replace(answer=args.answer, answered_by=tx.caller.label)
    if row.origin == "model":
        notify(tx, row.identity, _for_inbox(row, state), key=lifecycle.topic(row.id))
        row = row._replace(inbox_item=tx.counter("inbox"))
    row = lifecycle.close(tx, row, state)
    if row.origin == "program":
        _unblock(tx, row.identity)
    return outcome_of(row)


def may_answer(tx: Tx, row: ApprovalRow) -> bool:
    caller = tx.caller
    if caller.role not in PEOPLE:
        return False
    if row.owner is not None:
        # No token stands for the owner, since an operator can make one in anyone's name.
        is_theirs = row.owner == caller.slack_user
        allowed = is_theirs or (row.origin == "task_limit" and caller.is_operator)
    elif row.thread_id is not None and (thread := get_thread(tx, row.thread_id)):
        allowed = may_use(caller, thread.channel, thread.name, thread.team)
    else:
        allowed = caller.is_operator
    return allowed and _is_a_person(tx, row)


def _is_a_person(tx: Tx, row: ApprovalRow) -> bool:
    """A model can use its own token without naming its identity."""
    agent = find_agent(tx, row.identity)
    return tx.caller.identity is None and (agent is None or agent.token_id != tx.caller.token_id)


def _state_after(row: ApprovalRow, args: Answer) -> State:
    if args.allow is False:
        return "denied"
    if row.kind == "question":
        if args.answer is None:
            raise Invalid("This is a question. Give an `answer`.")
        return "answered"
    if args.allow is None:
        raise Invalid("This asks for a permission. Set `allow` to true or false.")
    if args.answer is not None:
        raise Invalid("Words reach the agent only with a denial. Allow it without any, or deny it with them.")
    if not row.whole:
        raise Conflict(
            "It could not be shown whole, so it can be allowed only at the agent's keyboard.",
            code="not_shown_whole",
        )
    return "allowed"


def _for_inbox(row: ApprovalRow, state: State) -> str:
    did = "answered" if state == "answered" else "declined to answer"
    return f"{row.answered_by} {did} your question (approval {row.id})" + (
        f": {row.answer}" if row.answer else "."
    )


def _unblock(tx: Tx, identity: str) -> None:
    agent = find_agent(tx, identity)
    waits = any(row.origin == "program" for row in lifecycle.open_of(tx, identity))
    if agent and agent.state == "blocked" and not waits:
        set_state(tx, "working", of=identity)
