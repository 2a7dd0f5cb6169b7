"""Decisions: an agent may propose one, and only a person makes it."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import bindparam, delete, func, select, update

from towline.core.base.caller import PEOPLE, TEAM, Role
from towline.core.base.clock import to_datetime
from towline.core.base.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from towline.core.base.models import MAX_LIST_ITEMS, Id, Input, Line, Name, Ok, Output, Text
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.rows import Thread
from towline.core.conversation.threads.lookup import readable_channels, readable_message
from towline.core.conversation.threads.retention import kept_since
from towline.core.conversation.threads.threads import ThreadRef, find_thread, get_thread
from towline.core.identity.trust import NOBODYS, authority_of
from towline.core.memory.rows import DecisionRow
from towline.core.memory.tables import decisions
from towline.core.registry import periodic, read, write
from towline.core.search import index
from towline.core.store.sql import Query, Sql, one_of, upsert
from towline.core.store.transaction import Tx

MAX_DECISION_CHARS = 3_000
MAX_DECISIONS = 1_000
MAX_PROPOSALS_EACH = 20

DecisionText = Annotated[Text, Field(max_length=MAX_DECISION_CHARS)]

_AROUND_A_PROJECT = re.compile(r"(?i)^(?:repo:|<?https?://[^/]+/|git@[^:]+:)|(?:\.git)?/*(?:\|.*)?>?$")
"""People also write a repository as a lease names it, or paste its address, which Slack makes a link of."""

_c = decisions.c
_newest_first = select(decisions).order_by(_c.at.desc(), _c.id.desc())
_ALL = Query(_newest_first, DecisionRow)
_SOME = Query(select(decisions).where(one_of(_c.id, "ids")), DecisionRow)
_SAME_TEXT = Query(select(decisions).where(_c.text == bindparam("words")), DecisionRow)
_MADE = Query(select(func.count()).where(_c.maker.is_not(None)), int)
_PROPOSED = Query(
    select(func.count()).where(_c.maker.is_(None), _c.proposer_token_id == bindparam("by")), int
)
_SAVE = upsert(decisions, lambda new: {name: new[name] for name in DecisionRow._fields[1:]})
_DELETE = Sql(delete(decisions).where(_c.id == bindparam("decision_id")))
_LAPSE = Sql(delete(decisions).where(_c.maker.is_(None), _c.at < bindparam("before")))
_MOVE = Query(
    update(decisions).where(_c.channel == bindparam("old")).values(channel=bindparam("new")).returning(_c.id),
    int,
)


class ProposeDecision(Input):
    text: DecisionText
    project: Name | None = None
    """The repository, as `owner/name`. Without one, it is for the whole team."""
    thread: ThreadRef | None = None
    """Where it was discussed. Only those who may read that channel learn of it."""


class MakeDecision(Input):
    text: DecisionText | None = None
    """What was decided. The default is the whole of `message`."""
    message: Id | Line | None = None
    """The message to mark: its id, its Slack `ts` or its permalink."""
    project: Name | None = None
    """The repository, as `owner/name`. Without one, it is for the whole team."""
    thread: ThreadRef | None = None
    """Where it was discussed, if no `message` shows that. Only that channel's readers learn of it."""


class WhichDecision(Input):
    decision_id: Id


class ListDecisions(Input):
    project: Name | None = None
    """Only the team's and this project's."""
    limit: int = Field(default=50, ge=1, le=MAX_LIST_ITEMS)
    offset: Id = 0


class Decision(Output):
    decision_id: int
    state: Literal["proposed", "made"]
    text: str
    project: str | None
    channel: str | None
    """If it is set, only those who may read this channel learn of it."""
    thread: int | None
    made_by: str | None
    proposed_by: str | None
    at: datetime


class Decisions(Output):
    decisions: list[Decision]
    total: int
    """How many match, shown or not."""


@write("decisions.make", PEOPLE, remember=False)
def make(tx: Tx, args: MakeDecision) -> Decision:
    """Record a decision, or mark a message as one. New agents are told of it until it is withdrawn."""
    _require_a_person(tx)
    if args.message is None:
        thread = None if args.thread is None else find_thread(tx, args.thread)
        return _decide(tx, _draft(tx, args.text or "", args.project, thread))
    if args.thread is not None:
        raise Invalid("Give a message or a thread, not both.")
    message = readable_message(tx, args.message)
    if args.text is None and len(message.text) > MAX_DECISION_CHARS:
        raise TooLarge(
            f"A decision may have {MAX_DECISION_CHARS:,} characters, and that message is longer. "
            "Say in fewer words what was decided."
        )
    return _decide(tx, _draft(tx, args.text or message.text, args.project, get_thread(tx, message.thread_id)))


@write("decisions.propose", TEAM, needs_identity=True, remember=False, tool="proposeDecision")
def propose(tx: Tx, args: ProposeDecision) -> Decision:
    """Ask in Slack that something be recorded as a decision. It counts only once a person accepts it."""
    row = _draft(tx, args.text, args.project, None if args.thread is None else find_thread(tx, args.thread))
    if row.proposer or row.maker:
        return view(row)
    if tx.one(_PROPOSED, by=tx.caller.token_id or 0) >= MAX_PROPOSALS_EACH:
        raise TooLarge(f"This token already has {MAX_PROPOSALS_EACH} proposals that wait for a person.")
    row = row._replace(proposer=tx.caller.label, proposer_token_id=tx.caller.token_id or 0)
    return _publish(tx, row, "proposed")


@write("decisions.accept", PEOPLE, remember=False)
def accept(tx: Tx, args: WhichDecision) -> Decision:
    """Make the decision that an agent proposed."""
    _require_a_person(tx)
    row = _readable(tx, args.decision_id)
    if row.maker:
        raise Conflict(f"{row.maker_label} has already made decision {row.id}.", code="already_made")
    return _decide(tx, row)


@write("decisions.withdraw", PEOPLE)
def withdraw(tx: Tx, args: WhichDecision) -> Ok:
    """Delete a decision, which its maker and operators may, or decline a proposal, which any person may."""
    _require_a_person(tx)
    row = _readable(tx, args.decision_id)
    if row.maker not in (None, tx.caller.id) and not tx.caller.is_operator:
        raise Forbidden(f"Decision {row.id} is not yours to withdraw. Ask {row.maker_label}, or an operator.")
    tx.run(_DELETE, decision_id=row.id)
    index.remove(tx, index.Kind.DECISION, row.id)
    did, state = ("withdrew", "withdrawn") if row.maker else ("declined", "declined")
    _announce(tx, row, state, f"{tx.caller.label} {did} decision {row.id}.")
    return Ok()


@read("decisions.list", TEAM, slow=True, tool="listDecisions")
def list_decisions(tx: Tx, args: ListDecisions) -> Decisions:
    """List the decisions that are in force and those that are proposed, newest first."""
    rows = [row for row in all_readable(tx) if args.project is None or is_for(row, args.project)]
    return Decisions(decisions=[view(row) for row in rows[args.offset :][: args.limit]], total=len(rows))


@periodic(every_seconds=3_600)
def forget_old_proposals(tx: Tx) -> None:
    tx.run(_LAPSE, before=kept_since(tx))


def all_readable(tx: Tx) -> list[DecisionRow]:
    """Newest first. The counter spares each new session a statement until the team has had a decision."""
    return _those_readable(tx, tx.all(_ALL)) if tx.counter("decisions") else []


def find_decisions(tx: Tx, decision_ids: Collection[int]) -> list[DecisionRow]:
    """Checks no access."""
    return tx.all(_SOME, ids=list(decision_ids))


def is_for(row: DecisionRow, project: str | None) -> bool:
    """A decision for `api` is for `acme/api` too."""
    name = (_project_name(project) or "").casefold()
    return row.project is None or row.project.casefold() in (name, name.rpartition("/")[2])


def move_to_channel(tx: Tx, old: str, new: str) -> None:
    for decision_id in tx.all(_MOVE, old=old, new=new):
        index.mark_changed(tx, index.Kind.DECISION, decision_id)


def view(row: DecisionRow) -> Decision:
    return Decision(
        decision_id=row.id,
        state="made" if row.maker else "proposed",
        text=row.text,
        project=row.project,
        channel=row.channel,
        thread=row.thread_id,
        made_by=row.maker_label,
        proposed_by=row.proposer,
        at=to_datetime(row.at),
    )


def _require_a_person(tx: Tx) -> None:
    if tx.caller.identity or tx.caller.role is Role.AGENT:
        raise Forbidden("Only a person can make or withdraw a decision. An agent can propose one.")


def _project_name(typed: str | None) -> str | None:
    return typed and (_AROUND_A_PROJECT.sub("", typed) or typed)


def _same_project(one: str | None, other: str | None) -> bool:
    return (one or "").casefold() == (other or "").casefold()


def _those_readable(tx: Tx, rows: list[DecisionRow]) -> list[DecisionRow]:
    channels = readable_channels(tx)
    return [row for row in rows if row.channel is None or row.channel in channels]


def _readable(tx: Tx, decision_id: int) -> DecisionRow:
    if not (rows := _those_readable(tx, find_decisions(tx, [decision_id]))):
        raise NotFound(f"There is no decision {decision_id}, or it was withdrawn.", code="unknown_decision")
    return rows[0]


def _draft(tx: Tx, text: str, project: str | None, thread: Thread | None) -> DecisionRow:
    """A row that is not stored yet, or else the one that already says the same to the same readers."""
    if not (text := text.strip()):
        raise Invalid("Say what was decided, or name the message that says it.")
    channel = thread.channel if thread and not thread.team else None
    project = _project_name(project)
    for row in tx.all(_SAME_TEXT, words=text):
        if row.channel == channel and _same_project(row.project, project):
            return row
    return DecisionRow(
        id=tx.next_id("decisions"),
        text=text,
        project=project,
        channel=channel,
        thread_id=thread.id if thread else None,
        proposer=None,
        proposer_token_id=None,
        maker=None,
        maker_label=None,
        authority=NOBODYS,
        at=tx.now,
    )


def _decide(tx: Tx, row: DecisionRow) -> Decision:
    if row.maker:
        return view(row)
    if tx.one(_MADE) >= MAX_DECISIONS:
        raise TooLarge(f"The limit of {MAX_DECISIONS:,} decisions is reached. Withdraw one that is outdated.")
    caller = tx.caller
    row = row._replace(maker=caller.id, maker_label=caller.label, authority=authority_of(caller), at=tx.now)
    index.mark_changed(tx, index.Kind.DECISION, row.id)
    return _publish(tx, row, "made")


def _publish(tx: Tx, row: DecisionRow, state: Literal["proposed", "made"]) -> Decision:
    tx.run(_SAVE, **row._asdict())
    whom = row.project or "the team"
    _announce(tx, row, state, f"{tx.caller.label} {state} decision {row.id} for {whom}.", row.text)
    return view(row)


def _announce(tx: Tx, row: DecisionRow, state: str, words: str, text: str | None = None) -> None:
    """A decision has one notice, edited in place. Its text goes only into the notice's blocks.

    Agents read a notice's words among the channel's talk, where a proposal must not pass for a decision.
    """
    tx.emit(f"decision.{state}", str(row.id), project=row.project)
    thread = None if row.thread_id is None else get_thread(tx, row.thread_id)
    announce(
        tx,
        "decision",
        words,
        data={"decision_id": row.id, "state": state, "text": text},
        thread_id=thread.id if thread and thread.history != "gone" else None,
        channel=row.channel,
        replace_key=f"decision:{row.id}",
    )
