from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from towline.core.base.caller import TEAM, Role
from towline.core.base.errors import describe
from towline.core.hooks.config import HooksConfig
from towline.core.hooks.context import confirm
from towline.core.hooks.models import HookAnswer, HookEvent
from towline.core.hooks.moments import Turn
from towline.core.identity.registration import identify
from towline.core.ledger.spend.calls import SpendRecord
from towline.core.ledger.spend.record import record_many
from towline.core.registry import write
from towline.core.store.transaction import Tx

_NOT_PROOF_OF_READING = ("halt", "idle", "end", "usage")
"""After these the model may never get the turn in which it would have read what it was last shown."""


@write("hooks.event", TEAM - {Role.MEMBER}, remember=False)
def event(tx: Tx, args: HookEvent) -> HookAnswer:
    """Do all that one moment of an agent CLI's turn needs: identity, usage, gate, leases, state and inbox.

    Send `host`, `session` and the `moment`: the first event registers the session. Give the answer's
    `context` to the model, obey its `decision`, and send its `cursor` with the next event. The session has
    an agent's rights, whatever its token's.
    """
    identity, original = tx.caller.identity or identify(tx, args), tx.caller
    tx.caller = replace(original, role=Role.AGENT, id=identity, identity=identity)
    try:
        return _answer(tx, args)
    finally:
        tx.caller = original


def _answer(tx: Tx, args: HookEvent) -> HookAnswer:
    cursor = args.cursor
    if cursor and args.moment not in _NOT_PROOF_OF_READING:
        confirm(tx, cursor)
        cursor = None
    warnings = _book(tx, args.usage)
    turn = Turn(tx, args)
    decision = turn.decide()
    return HookAnswer(
        identity=tx.caller.id,
        decision=decision,
        stopped=turn.stopped,
        context=turn.context.text.rstrip(),
        cursor=turn.context.cursor or (None if args.moment == "end" else cursor),
        commands=tx.config[HooksConfig].hooks.commands,
        warnings=warnings + turn.warnings,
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
        problems += [refused.message for refused in record_many(tx, records).refused]
    return (
        [f"Towline could not book {len(problems)} of the model's responses: {problems[0]}"]
        if problems
        else []
    )
