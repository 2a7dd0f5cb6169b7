"""Books a response in the commit that ends its reservation, so that its cost is always counted in one."""

from typing import Any

import structlog
from pydantic import BaseModel
from sqlalchemy import bindparam, delete, select, update

from towline.core.base.clock import SECOND
from towline.core.gateway.tables import reservations
from towline.core.identity.lookup import project_of, quiet_before
from towline.core.identity.session_ids import identity_of_session, only_one_at_work
from towline.core.ledger.scopes import Party, digest
from towline.core.ledger.spend import responses
from towline.core.ledger.spend.booking import book, follow_up
from towline.core.ledger.spend.calls import Call, PlanWindow
from towline.core.ledger.spend.charges import Charge
from towline.core.ledger.spend.namesakes import FIND
from towline.core.ledger.spend.plans import note_reading
from towline.core.ledger.spend.pricing import Pricing
from towline.core.ledger.spend.record import MAX_CHARGES
from towline.core.ledger.spend.tariffs import PriceBook
from towline.core.ledger.spend.twins import expect_twin
from towline.core.ledger.spend.whole_sessions import vouch_for_sessions
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx

log = structlog.get_logger()

LIFETIME = 30 * SECOND
"""How long a reservation outlasts the last sign of its server."""
SETTLED = "gateway:settled"
UNSEEN = "a response whose usage the gateway did not see"
LOST_AT_ONCE = 100

_c = reservations.c
_END = Sql(delete(reservations).where(_c.id == bindparam("which")))
_RENEW = Sql(update(reservations).where(one_of(_c.id, "ids")).values(expires_at=bindparam("later")))
_LOST = Query(select(_c.if_lost).where(_c.expires_at <= bindparam("now")).limit(LOST_AT_ONCE), str)


class Sender(BaseModel):
    """Who made a request, as far as its token and headers tell."""

    party: Party
    session: str | None = None
    """The id that an agent CLI also gives to its hooks."""
    is_claude_code: bool = False
    is_gemini_cli: bool = False

    def find_party(self, tx: Tx) -> Party:
        party, identity = self.party, self.party.identity
        if identity is None and self.session:
            identity = identity_of_session(tx, party.token_id, self.session)
        elif identity is None and self.is_gemini_cli:
            identity = only_one_at_work(tx, party.token_id, quiet_before(tx))
        return party._replace(identity=identity, project=project_of(tx, identity))


class Settlement(BaseModel):
    """What is to be booked for one request. It holds counts and ids, and nothing of the prompt or answer."""

    reservation: str
    sender: Sender
    provider: str
    model: str
    at: int
    ids: list[str]
    estimate: dict[str, Any] | None
    """Usage for when the provider's is missing or cannot be read. None if the provider did no work."""
    usage: dict[str, Any] | None = None
    service_tier: str | None = None
    plan_windows: list[PlanWindow] = []


def settle(tx: Tx, settlement: Settlement) -> None:
    """Running this again changes nothing."""
    if not tx.run(_END, which=settlement.reservation):
        _void(tx, _lost_name(settlement))
    _book(tx, settlement)
    # A refusal at a plan's limit costs nothing, and has the reading that matters most.
    if settlement.plan_windows:
        note_reading(tx, settlement.sender.party, settlement.plan_windows, min(settlement.at, tx.now))
    tx.wake(SETTLED)


def renew(tx: Tx, ids: list[str]) -> None:
    tx.send(_RENEW, ids=ids, later=tx.now + LIFETIME)


@periodic(every_seconds=5)
def book_lost_requests(tx: Tx) -> None:
    """Their server died, or cannot reach the database. If it comes back, its booking replaces this one."""
    lost = tx.all(_LOST, now=tx.now)
    for settlement in map(Settlement.model_validate_json, lost):
        tx.send(_END, which=settlement.reservation)
        _book(tx, settlement.model_copy(update={"ids": [_lost_name(settlement)]}))
        tx.wake(SETTLED)
    tx.unfinished = len(lost) == LOST_AT_ONCE


def _lost_name(settlement: Settlement) -> str:
    return f"gateway-lost:{settlement.reservation}"


def _void(tx: Tx, name: str) -> None:
    found = responses.load(tx, [entry for _, entry in tx.all(FIND, ids=[digest(name)])])
    for response in found.values():
        if not response.voided:
            response.voided = True
            follow_up(tx, responses.settle(tx, [response], "void"))


def _book(tx: Tx, settlement: Settlement) -> None:
    if settlement.estimate is None:
        return
    sender, party = settlement.sender, settlement.sender.find_party(tx)
    charges = _price(tx, settlement, settlement.usage, None) if settlement.usage else []
    charges = charges or _price(tx, settlement, settlement.estimate, UNSEEN)
    booking = book(tx, charges, party)
    if sender.is_claude_code and sender.session:
        vouch_for_sessions(tx, [sender.session], party.owner)
    if sender.is_gemini_cli and booking.entered:
        expect_twin(tx, party.token_id, charges[0])


def _price(tx: Tx, of: Settlement, usage: dict[str, Any], doubt: str | None) -> list[Charge]:
    at = min(of.at, tx.now)
    call = Call(0, of.provider, of.model, tuple(of.ids), at, usage, service_tier=of.service_tier, doubt=doubt)
    priced = Pricing(tx.services[PriceBook], [call], tx.now, MAX_CHARGES).run()
    for problem in priced.problems:
        log.warning("A provider's usage cannot be priced", provider=of.provider, cause=problem.message)
    return priced.charges
