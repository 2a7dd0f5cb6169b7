"""Keeps Claude Code's own calls of the model from being booked twice.

A transcript gives those calls only as a sum, with no ids. Where telemetry reports each of them, the sum is
left out. One person's tokens cannot have another's sum left out.
"""

from collections.abc import Iterable

from sqlalchemy import select

from towline.core.ledger.scopes import digest
from towline.core.ledger.spend.charges import Charge
from towline.core.ledger.spend.tables import whole_sessions
from towline.core.store.sql import Query, one_of, upsert
from towline.core.store.transaction import Tx

UNLISTED = "claude-unlisted:"
"""The id of such a sum begins with this, and then names its session."""

_ADD = upsert(whole_sessions)
_AMONG = Query(select(whole_sessions.c.id).where(one_of(whole_sessions.c.id, "ids")), int)


def note_whole_sessions(tx: Tx, sessions: Iterable[str]) -> None:
    vouch_for_sessions(tx, sessions, None if tx.caller.is_operator else tx.caller.owner)


def vouch_for_sessions(tx: Tx, sessions: Iterable[str], owner: str | None) -> None:
    keys = [digest(key) for session in sessions for key in (session, [session, owner])]
    if keys:
        tx.run_many(_ADD, [{"id": key} for key in keys])


def _vouching_keys(tx: Tx, session: str) -> list[int]:
    """An operator imports for anyone. A token with no owner, such as a collector's, reports for anyone."""
    if tx.caller.is_operator:
        return [digest(session)]
    return [digest([session, None]), digest([session, tx.caller.owner])]


def without_covered_sums(tx: Tx, charges: list[Charge]) -> list[Charge]:
    sums = {
        one: _vouching_keys(tx, one.call.ids[0].split(":")[1])
        for one in charges
        if one.call.ids[0].startswith(UNLISTED)
    }
    if not sums:
        return charges
    whole = set(tx.all(_AMONG, ids=[key for keys in sums.values() for key in keys]))
    return [charge for charge in charges if whole.isdisjoint(sums.get(charge, ()))]
