"""Booking claims: which response each is of, whose it is, and what follows from it."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.ledger import promises
from towline.core.ledger.books.journal import Posting
from towline.core.ledger.scopes import NO_TOKEN, Party
from towline.core.ledger.spend import responses
from towline.core.ledger.spend.directory import Directory
from towline.core.ledger.spend.pricing import Claim
from towline.core.ledger.spend.responses import Response
from towline.core.ledger.tables import announced
from towline.core.ledger.tables import promises as promises_table
from towline.core.ledger.throttle import alerts
from towline.core.outbox.notices import announce
from towline.core.store.sql import Sql, upsert
from towline.core.store.transaction import Row, Tx

MAX_HOLDS_SEARCHED = 1_000
MAX_MODELS_NAMED = 5

_ANNOUNCE_ONCE = upsert(announced)
_HELD_SINCE = Sql(
    select(promises_table)
    .where(
        promises_table.c.identity == bindparam("identity"), promises_table.c.held_until >= bindparam("since")
    )
    .order_by(promises_table.c.held_since.desc())
    .limit(MAX_HOLDS_SEARCHED)
)


class Booking(NamedTuple):
    responses: list[Response]
    """One for each claim."""
    postings: list[Posting]


def book(tx: Tx, claims: list[Claim], payer: Party) -> Booking:
    if not claims:
        return Booking([], [])
    known = Directory(tx, payer.token_id, [key for claim in claims for key in claim.keys])
    party_for = _Attribution(tx, payer, min(claim.at for claim in claims))
    for claim in claims:
        response = known.response_to(claim)
        response.take(tx, claim, party_for(claim))
    found = [known.named[claim.keys[0]] for claim in claims]
    touched = list(dict.fromkeys(found))
    scopes = _scopes(share.party for response in touched for share in response.shares.values())
    # Spend may have left the window since anyone looked, and that is a change of its own.
    alerts.review_scopes(tx, scopes, only_alerted=True)
    postings = responses.settle(tx, known.merged, "merge") + responses.settle(tx, touched)
    known.save()
    if postings:
        _draw_down(tx, postings)
        _announce_estimates(tx, estimated_models(touched))
        follow_up(tx, postings)
    return Booking(found, postings)


def follow_up(tx: Tx, postings: list[Posting]) -> None:
    """Alert on the budgets that the entries count toward, in the same commit."""
    alerts.review_scopes(tx, _scopes(posting.party for posting in postings))
    tx.wake("spend")
    if any(posting.amount < 0 for posting in postings):
        tx.wake("budget")


def _scopes(parties: Iterable[Party]) -> list[str]:
    return sorted({scope for party in set(parties) for scope in party.scopes})


class _Attribution:
    """Adds the model and the task to the payer. Only the token that holds a task spends on it."""

    def __init__(self, tx: Tx, payer: Party, since: int) -> None:
        self._tx, self._payer = tx, payer
        self._holds = tx.all(_HELD_SINCE, identity=payer.identity, since=since) if payer.identity else []
        self._party = cache(self._find_party)

    def __call__(self, claim: Claim) -> Party:
        task = None if claim.task_id is None else str(claim.task_id)
        if task is None and self._holds:
            task = next((hold.task for hold in self._holds if _was_running(hold, claim.at)), None)
        return self._party(task, claim.provider, claim.model)

    def _find_party(self, task: str | None, provider: str | None, model: str | None) -> Party:
        party = self._payer._replace(provider=provider, model=model)
        promise = promises.find(self._tx, task) if task else None
        if promise and (promise.token_id in (party.token_id, NO_TOKEN) or self._tx.caller.is_operator):
            return party._replace(task=task, project=promises.holder(promise).project or party.project)
        return party


def _was_running(hold: Row, at: int) -> bool:
    return bool(hold.held_since <= at <= hold.held_until)


def _draw_down(tx: Tx, postings: list[Posting]) -> None:
    """Only by spend since the hold was placed: older spend may not even be in the window."""
    find = cache(lambda task: promises.find(tx, task))
    drawn = Counter[str]()
    for posting in postings:
        if task := posting.party.task:
            promise = find(task)
            may_draw = promise.token_id == posting.party.token_id or tx.caller.is_operator
            if may_draw and posting.at >= promise.held_since:
                drawn[task] += posting.amount
    for task, nanos in drawn.items():
        promises.draw(tx, task, nanos)


def estimated_models(found: list[Response]) -> list[str]:
    shares = (share for response in found for share in response.shares.values() if share.estimated)
    return sorted({share.party.model for share in shares if share.party.model})


def _announce_estimates(tx: Tx, models: list[str]) -> None:
    if new := [model for model in models if tx.run(_ANNOUNCE_ONCE, key=f"model:{model}")]:
        more = f" and {len(new) - MAX_MODELS_NAMED} more" if len(new) > MAX_MODELS_NAMED else ""
        text = (
            f"There is no known price for {', '.join(new[:MAX_MODELS_NAMED])}{more}, so its usage is booked "
            "at a cautious estimate. An operator can add it to [prices] in the config, and reprice it."
        )
        announce(tx, "spend.estimated", text, data={"model": new[0]})
