from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from towline.core.base.caller import TEAM, Role
from towline.core.base.errors import describe
from towline.core.hooks import waking
from towline.core.hooks.config import HooksConfig
from towline.core.hooks.context import confirm
from towline.core.hooks.expected_reads import expect_reads
from towline.core.hooks.models import Decision, HookAnswer, HookEvent
from towline.core.hooks.moments import Turn
from towline.core.identity.registration import identify, known_identity
from towline.core.ledger.spend.calls import SpendRecord
from towline.core.ledger.spend.record import record_many
from towline.core.registry import write
from towline.core.store.transaction import Tx

_NOT_PROOF_OF_READING = ("check", "halt", "idle", "background", "end", "usage")
"""After these the model may never get the turn in which it would have read what it was last shown."""


def _look_if_idle(args: HookEvent) -> Callable[[Tx, HookEvent], HookAnswer | None] | None:
    return _look if args.moment == "idle" and not args.usage else None


def _look(tx: Tx, args: HookEvent) -> HookAnswer | None:
    if (identity := tx.caller.identity or known_identity(tx, args)) is None:
        return None
    with _as_agent(tx, identity):
        decision = waking.look(tx, args.waker)
        return decision and _answer_of(tx, Turn(tx, args), decision, args.cursor)


def _refuse_unstored(tx: Tx, args: HookEvent) -> HookAnswer | None:
    """A hook that took this answer for an ordinary one would count its usage as booked."""
    if args.usage and not args.resends_usage:
        return None
    with _as_agent(tx, tx.caller.identity or known_identity(tx, args)):
        turn = Turn(tx, args)
        decision = turn.refuse_from_a_read()
        return decision and _answer_of(tx, turn, decision, args.cursor).model_copy(update={"recorded": False})


@write(
    "hooks.event",
    TEAM - {Role.MEMBER},
    remember=False,
    look_first=_look_if_idle,
    when_unwritable=_refuse_unstored,
)
def event(tx: Tx, args: HookEvent) -> HookAnswer:
    """Do all that one moment of an agent CLI's turn needs: identity, usage, gate, leases, state and inbox.

    Send `host`, `session` and the `moment`: the first event registers the session. Give the answer's
    `context` to the model, obey its `decision`, and send its `cursor` with the next event. The session has
    an agent's rights, whatever its token's.
    """
    with _as_agent(tx, tx.caller.identity or identify(tx, args)):
        cursor = args.cursor
        if cursor and args.moment not in _NOT_PROOF_OF_READING:
            confirm(tx, cursor)
            cursor = None
        expect_reads(tx, args)
        turn = Turn(tx, args)
        turn.warnings += _book(tx, args.usage)
        return _answer_of(tx, turn, turn.decide(), None if args.moment == "end" else cursor)


@contextmanager
def _as_agent(tx: Tx, identity: str | None) -> Iterator[None]:
    original = tx.caller
    if (original.role, original.identity) != (Role.AGENT, identity):
        tx.caller = replace(original, role=Role.AGENT, id=identity or original.id, identity=identity)
    try:
        yield
    finally:
        tx.caller = original


def _answer_of(tx: Tx, turn: Turn, decision: Decision, cursor: str | None) -> HookAnswer:
    return HookAnswer(
        identity=tx.caller.identity or "",
        decision=decision,
        stopped=turn.stopped,
        near_cap=turn.near_cap,
        context=turn.context.text.rstrip(),
        cursor=turn.context.cursor or cursor,
        commands=tx.config[HooksConfig].hooks.commands,
        warnings=turn.warnings,
    )


def _book(tx: Tx, usage: list[dict[str, Any]]) -> list[str]:
    """A record that refused the whole event would be sent again for ever."""
    records, problems = [], []
    for record in usage:
        try:
            records.append(SpendRecord.model_validate_json(to_json(record)))
        except ValidationError as error:
            problems.append(describe(error))
    if records:
        problems += record_many(tx, records)
    return (
        [f"Towline could not book {len(problems)} of the model's responses: {problems[0]}"]
        if problems
        else []
    )
