"""Decides whether a request to a model may go, and reserves the most that it can cost.

A request goes if the budget would still have room after every request in flight had cost its most. So the
last one to go starts below the limit, and spend ends within that one response of it. Otherwise the request
waits. Only money that is really spent refuses one.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from msgspec.json import decode, encode
from sqlalchemy import bindparam, insert, select

from towline.core.base.units import NANOS_PER_USD
from towline.core.gateway.settling import LIFETIME, Settlement
from towline.core.gateway.tables import reservations
from towline.core.identity.authenticate import confirm
from towline.core.identity.lookup import find_agent
from towline.core.identity.stops import is_stopping
from towline.core.ledger.books import sums
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.scopes import MODEL, Party, split
from towline.core.ledger.spend.calls import Call
from towline.core.ledger.spend.pricing import Pricing
from towline.core.ledger.spend.tariffs import PriceBook
from towline.core.ledger.throttle import gate
from towline.core.ledger.throttle.balance import Balance
from towline.core.store.sql import Query, Sql, total
from towline.core.store.transaction import Tx
from towline.core.tasks.interruptions import check_step, halt_tasks, past_its_max, running_tasks

USUAL_CONTEXT_TOKENS = 1_000_000
"""For a model whose context window is not listed."""
USUAL_OUTPUT_TOKENS = 128_000
"""For a request that sets no limit."""
MAX_RESERVED = 10_000 * NANOS_PER_USD


class _Reserved(NamedTuple):
    scopes: str
    amount: int


_c = reservations.c
_ADD = Sql(insert(reservations))
_RESERVED = Query(
    select(_c.scopes, total(_c.amount).label("amount"))
    .where(_c.expires_at > bindparam("now"))
    .group_by(_c.scopes),
    _Reserved,
)


class Bounds(NamedTuple):
    """What a request says of the most that it can use. None is no limit of its own."""

    input_tokens: int | None
    output_tokens: int | None
    answers: int
    terms: dict[str, Any]
    """The fields of a usage object that would raise its price, such as `speed`."""


@dataclass(frozen=True, slots=True)
class Verdict:
    identity: str | None = None
    refusal: str | None = None
    resumes_at: int | None = None
    waits_for: str | None = None
    """The scope of the budget whose room the requests in flight may need."""
    reserved: bool = False


def admit(tx: Tx, request: Settlement, bounds: Bounds, queued: Container[str]) -> Verdict:
    """`request` is what to book if it is lost. It does not overtake those who wait for `queued` scopes."""
    party = _party_of(tx, request)
    if reason := _reason_to_stop(tx, party) or _reason_to_halt(tx, party):
        return Verdict(party.identity, reason)
    admission, scopes, balances = gate.decide_by_spend(tx, party)
    if not admission.allowed:
        if not admission.paused:
            # Or a worker would report the task as failed when its agent ends.
            halt_tasks(tx)
        return _refusal(party, admission)
    in_flight = tx.all(_RESERVED, now=tx.now) if balances else []
    for balance in balances:
        if balance.budget.scope in queued or _may_be_used_up(balance, in_flight):
            return Verdict(party.identity, waits_for=balance.budget.scope)
    is_counted = not party.notional or tx.config[LedgerConfig].spend.count_flat_rate
    tx.send(
        _ADD,
        id=request.reservation,
        scopes=encode(scopes).decode(),
        amount=_worst_case(tx, request, bounds) if is_counted else 0,
        expires_at=tx.now + LIFETIME,
        if_lost=request.model_dump_json(),
    )
    return Verdict(party.identity, reserved=True)


def admit_unreserved(tx: Tx, request: Settlement) -> Verdict:
    """The refusals alone, from a read: for a route that is not metered, or when nothing can be written."""
    party = _party_of(tx, request)
    if reason := _reason_to_stop(tx, party):
        return Verdict(party.identity, reason)
    admission, _, _ = gate.decide_by_spend(tx, party)
    return Verdict(party.identity) if admission.allowed else _refusal(party, admission)


def _party_of(tx: Tx, request: Settlement) -> Party:
    confirm(tx)
    party = request.sender.find_party(tx)
    if party.identity:
        tx.caller = replace(tx.caller, id=party.identity, identity=party.identity)
    return party._replace(model=request.model)


def _refusal(party: Party, admission: gate.Admission) -> Verdict:
    return Verdict(party.identity, admission.explained(to_a_person=False), admission.resumes_at)


def _reason_to_stop(tx: Tx, party: Party) -> str | None:
    agent = find_agent(tx, party.identity) if party.identity else None
    return agent.stop_reason if agent and is_stopping(agent) else None


def _reason_to_halt(tx: Tx, party: Party) -> str | None:
    """A task may have a limit of its own. At that, its maker is asked whether it goes on."""
    for task in running_tasks(tx, party.identity) if party.identity else ():
        if past_its_max(tx, task):
            return check_step(tx, may_warn=False).reason
    return None


def _may_be_used_up(balance: Balance, in_flight: list[_Reserved]) -> bool:
    reserved = sum(row.amount for row in in_flight if _covers(balance, decode(row.scopes)))
    return balance.spent + reserved >= balance.budget.limit_nanos


def _covers(balance: Balance, scopes: list[str]) -> bool:
    kind, key = split(balance.budget.scope)
    if kind != MODEL:
        return balance.budget.scope in scopes
    models = [model for of, model in map(split, scopes) if of == MODEL]
    return bool(sums.model_names(balance.tx, models).covered_by(key))


def _worst_case(tx: Tx, request: Settlement, bounds: Bounds) -> int:
    """All input is priced as the dearest kind, which is a write to the cache for an hour."""
    prices = tx.services[PriceBook]
    listing = prices.catalog.find(request.provider, request.model)
    context = (listing and listing.model.context_window) or USUAL_CONTEXT_TOKENS
    # Some models take a longer context than is listed, if the request asks for it.
    prompt = context if bounds.input_tokens is None else min(bounds.input_tokens, USUAL_CONTEXT_TOKENS)
    usage = bounds.terms | {
        "input_tokens": 0,
        "cache_creation_input_tokens": prompt,
        "cache_creation": {"ephemeral_1h_input_tokens": prompt},
        "output_tokens": bounds.answers * min(bounds.output_tokens or USUAL_OUTPUT_TOKENS, context),
    }
    call = Call(0, request.provider, request.model, (request.reservation,), tx.now, usage)
    charges = Pricing(prices, [call], tx.now, 2).run().charges
    return min(charges[0].amount, MAX_RESERVED) if charges else MAX_RESERVED
