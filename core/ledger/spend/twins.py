"""Keeps a response to Gemini CLI from being booked by both the gateway and the CLI's transcript.

The transcript leaves out Google's id of a response. So each of its rows is paired with one response that the
gateway booked at about that time with the same counts, and is given that response's id as an alias.
"""

from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select

from towline.core.base.clock import HOUR
from towline.core.ledger.scopes import digest
from towline.core.ledger.spend.charges import Charge
from towline.core.ledger.spend.namesakes import FIND
from towline.core.ledger.spend.tables import unpaired
from towline.core.store.sql import Query, Sql, one_of, upsert
from towline.core.store.transaction import Tx

FROM_TRANSCRIPT = "gemini:"
NEAR = HOUR


class _Unpaired(NamedTuple):
    response: str
    mark: int
    token_id: int
    at: int


_ADD = upsert(unpaired)
_WITH_MARKS = Query(
    select(unpaired).where(one_of(unpaired.c.mark, "marks")).order_by(unpaired.c.at), _Unpaired
)
_REMOVE = Sql(delete(unpaired).where(unpaired.c.response == bindparam("name")))


def _mark(charge: Charge) -> int:
    return digest([charge.counts.get(unit, 0) for unit in ("input_tokens", "output_tokens")])


def expect_twin(tx: Tx, token_id: int, charge: Charge) -> None:
    tx.send(_ADD, response=charge.call.ids[0], mark=_mark(charge), token_id=token_id, at=charge.call.at)


def with_twins(tx: Tx, charges: list[Charge]) -> list[Charge]:
    marks = {one: _mark(one) for one in charges if one.call.ids[0].startswith(FROM_TRANSCRIPT)}
    rows = tx.all(_WITH_MARKS, marks=list(marks.values())) if marks else []
    if not rows:
        return charges
    waiting: dict[int, list[_Unpaired]] = {}
    for row in rows:
        if row.token_id == tx.caller.token_id or tx.caller.is_operator:
            waiting.setdefault(row.mark, []).append(row)
    seen = {key for key, _ in tx.all(FIND, ids=[one.keys[0] for one in marks])}
    paired = {}
    for one, mark in marks.items():
        twin = next((row for row in waiting.get(mark, ()) if abs(row.at - one.call.at) < NEAR), None)
        if twin and one.keys[0] not in seen:
            seen.add(one.keys[0])
            waiting[mark].remove(twin)
            tx.send(_REMOVE, name=twin.response)
            call = replace(one.call, ids=(*one.call.ids, twin.response))
            paired[one] = Charge(call, one.counts, one.terms, one.amount, one.tariff)
    return [paired.get(one, one) for one in charges]
