"""Booking charges: which response each is of, whose it is, and what follows from it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.ledger import promises
from towline.core.ledger.books.journal import Posting
from towline.core.ledger.rows import PromiseRow
from towline.core.ledger.scopes import NO_TOKEN, Party
from towline.core.ledger.spend import responses
from towline.core.ledger.spend.charges import Charge
from towline.core.ledger.spend.estimates import announce_estimates
from towline.core.ledger.spend.matching import Matcher
from towline.core.ledger.spend.namesakes import booked_keys
from towline.core.ledger.spend.responses import Response
from towline.core.ledger.tables import promises as promises_table
from towline.core.ledger.throttle import alerts
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

MAX_HOLDS_SEARCHED = 1_000

_HELD_SINCE = Query(
    select(promises_table)
    .where(
        promises_table.c.identity == bindparam("identity"), promises_table.c.held_until >= bindparam("since")
    )
    .order_by(promises_table.c.held_since.desc())
    .limit(MAX_HOLDS_SEARCHED),
    PromiseRow,
)


class Booking(NamedTuple):
    entered: list[Posting]
    """The first entries of new responses."""
    known: list[Response]
    """The responses that were reported again, unless word for word."""
    copied: list[int]
    """The first entries of those that were."""
    corrections: list[Posting]
    estimated_models: list[str]

    @property
    def postings(self) -> list[Posting]:
        return self.entered + self.corrections


def book(tx: Tx, charges: list[Charge], payer: Party) -> Booking:
    if not charges:
        return Booking([], [], [], [], [])
    matcher = Matcher(tx, payer.token_id, _attribute(tx, payer, charges))
    # Spend may have left the window since anyone looked, and that is a change of its own.
    scopes = _scopes(party for party, _ in matcher.new)
    alerts.review_scopes(tx, sorted(scopes), only_alerted=True)
    entered = responses.enter(tx, matcher.new)
    matcher.name_new(entered)

    corrections = []
    if known := matcher.take_repeats():
        theirs = _scopes(share.party for response in known for share in response.shares.values())
        alerts.review_scopes(tx, sorted(theirs - scopes), only_alerted=True)
        corrections = responses.settle(tx, matcher.merged, "merge") + responses.settle(tx, known)

    guessed = {
        (party.provider, party.model, charge.terms)
        for party, charge in matcher.new
        if charge.tariff and charge.tariff.estimated
    }
    changed = {posting.corrects for posting in corrections}
    for response in known:
        if response.entry_id in changed:
            guessed |= {
                (s.party.provider, s.party.model, s.terms) for s in response.shares.values() if s.estimated
            }
    models = sorted({model for _, model, _ in guessed if model})
    booking = Booking(entered, known, matcher.copied, corrections, models)
    if postings := booking.postings:
        _draw_down(tx, postings)
        announce_estimates(tx, guessed)
        follow_up(tx, postings)
    return booking


def expect_booking(tx: Tx, charges: list[Charge]) -> None:
    """Name the reads that `book` will make for the caller."""
    if charges and (identity := tx.caller.identity):
        keys = [key for charge in charges for key in charge.keys]
        tx.expect(partial(_tasks_held, tx, identity, charges), partial(booked_keys, tx, keys))


def follow_up(tx: Tx, postings: list[Posting]) -> None:
    """Alert on the budgets that the entries count toward, in the same commit."""
    alerts.review_scopes(tx, sorted(_scopes(posting.party for posting in postings)))
    tx.wake("spend")
    if any(posting.amount < 0 for posting in postings):
        tx.wake("budget")


def _scopes(parties: Iterable[Party]) -> set[str]:
    return {scope for party in set(parties) for scope in party.scopes}


def _attribute(tx: Tx, payer: Party, charges: list[Charge]) -> list[tuple[Party, Charge]]:
    """Add each charge's model and task to the payer. Only the token that holds a task spends on it."""

    def party_for(task: str | None, provider: str | None, model: str | None) -> Party:
        party = payer._replace(provider=provider, model=model)
        promise = promises.find(tx, task) if task else None
        if promise and (promise.token_id in (party.token_id, NO_TOKEN) or tx.caller.is_operator):
            project = promises.holder(promise).project or party.project
            return party._replace(task=promise.booked_to or task, project=project)
        return party

    task_at = _tasks_held(tx, payer.identity, charges) if payer.identity else {}
    parties: dict[tuple[str | None, str | None, str | None], Party] = {}
    attributed = []
    for charge in charges:
        call = charge.call
        task = task_at.get(call.at) if call.task_id is None else str(call.task_id)
        purpose = task, call.provider, call.model
        if purpose not in parties:
            parties[purpose] = party_for(*purpose)
        attributed.append((parties[purpose], charge))
    return attributed


def _tasks_held(tx: Tx, identity: str, charges: list[Charge]) -> dict[int, str]:
    """The task that the identity held at the time of each charge. Where holds overlap, the latest decides."""
    times = sorted(charge.call.at for charge in charges)
    task_at: dict[int, str] = {}
    for hold in reversed(tx.all(_HELD_SINCE, identity=identity, since=times[0])):
        during = times[bisect_left(times, hold.held_since) : bisect_right(times, hold.held_until)]
        task_at.update(dict.fromkeys(during, hold.task))
    return task_at


def _draw_down(tx: Tx, postings: list[Posting]) -> None:
    """Only by spend since the hold was placed: older spend may not even be in the window."""
    by_task = defaultdict(list)
    for posting in postings:
        if posting.party.task:
            by_task[posting.party.task].append(posting)
    for task, its_postings in by_task.items():
        promise, drawn = promises.spending_for(tx, task), 0
        for posting in its_postings:
            by_its_holder = promise.token_id == posting.party.token_id or tx.caller.is_operator
            if by_its_holder and posting.at >= promise.held_since:
                drawn += posting.amount
        promises.draw(tx, promise.task, drawn)
