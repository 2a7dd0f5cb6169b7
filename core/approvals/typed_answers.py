"""A person's reply in a thread answers the question that was posted there."""

from towline.core.approvals import lifecycle
from towline.core.approvals.answering import answer, may_answer
from towline.core.approvals.models import MAX_ANSWER_CHARS, Answer
from towline.core.approvals.notices import IN_PUBLIC, notice_key
from towline.core.approvals.rows import ApprovalRow
from towline.core.base.caller import Role, person
from towline.core.conversation.inbox import receipts
from towline.core.conversation.inbox.delivery import acknowledge_message
from towline.core.conversation.inbox.mentions import mentions_in
from towline.core.conversation.outbox.notices import was_shown_before
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.files import files_in
from towline.core.conversation.threads.messages import extras_of
from towline.core.identity.registration import name_of
from towline.core.identity.trust import EVERYONES
from towline.core.store.transaction import Tx


def answer_by_reply(tx: Tx, reply: MessageRow) -> None:
    """Takes a member's new message from Slack, once it is in the inboxes of the thread's agents."""
    questions = [
        row for row in lifecycle.open_in_thread(tx, reply.thread_id) if _is_answered_by(tx, row, reply)
    ]
    if not questions or not reply.text.strip():
        return
    role = Role.OPERATOR if reply.authority == EVERYONES else Role.MEMBER
    system = tx.caller
    tx.caller = person(reply.author.removeprefix("slack:"), reply.speaker, role, reply.channel)
    try:
        _answer_one_of(tx, [row for row in questions if may_answer(tx, row)], reply)
    finally:
        tx.caller = system


def _is_answered_by(tx: Tx, row: ApprovalRow, reply: MessageRow) -> bool:
    """Words never grant a permission. Nor are they an answer if they came first, or are for someone else."""
    if row.kind != "question" or not was_shown_before(tx, notice_key(row, IN_PUBLIC), reply):
        return False
    named = mentions_in(reply.text)
    others = (named.identities | named.names) - {row.identity, name_of(row.identity)}
    return not others and "<@" not in reply.text


def _answer_one_of(tx: Tx, questions: list[ApprovalRow], reply: MessageRow) -> None:
    if len(questions) > 1:
        words = "Several questions are open in that thread, so your reply closed none. Use their buttons."
        receipts.tell_author(tx, reply, words, about="questions")
    elif questions:
        row, text = questions[0], reply.text.strip()
        if len(text) > MAX_ANSWER_CHARS:
            text = "The answer is long, and is a message of its own in the thread."
        elif not files_in(extras_of(reply)):
            # The answer says it all, so the agent need not read it twice.
            acknowledge_message(tx, row.identity, reply.id)
        answer(tx, Answer(approval_id=row.id, answer=text))
