"""Booking claims: which response each is of, whose it is, and what follows from it."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.ledger import promises
from towline.core.ledger.books.journal import Posting
from towline.core.ledger.scopes import NO_TOKEN, Party
from towline.core.ledger.spend import responses
from towline.core.ledger.spend.pricing import Claim
from towline.core.ledger.spend.responses import Response
from towline.core.ledger.tables import announced, response_keys
from towline.core.ledger.tables import promises as promises_table
from towline.core.ledger.throttle import alerts
from towline.core.outbox.notices import announce
from towline.core.store.sql import Sql, one_of, upsert
from towline.core.store.transaction import Row, Tx

MAX_HOLDS_SEARCHED = 1_000
MAX_MODELS_NAMED = 5

_KEYS = Sql(
    select(response_keys).where(one_of(response_keys.c.key, "keys")).order_by(response_keys.c.entry_id)
)
_ADD_KEY = upsert(response_keys)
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
    token, trusted = payer.token_id, tx.caller.is_operator
    rows = tx.all(_KEYS, keys=[key for claim in claims for key in claim.keys])
    stored = responses.load(tx, list({row.entry_id for row in rows}))
    own = {row.key: stored[row.entry_id] for row in rows if row.token_id == token}
    others: dict[str, list[Response]] = {}
    for row in rows:
        if row.token_id != token:
            others.setdefault(row.key, []).append(stored[row.entry_id])

    party_for = _Attribution(tx, payer, min(claim.at for claim in claims))
    found, new_keys = [], []
    for claim in claims:
        response = next(filter(None, map(own.get, claim.keys)), None)
        if response is None and others:
            named = (other for key in claim.keys for other in others.get(key, ()))
            response = next((other for other in named if other.is_same(claim, trusted=trusted)), None)
        response = response or Response(claim.keys[0], claim.at, {})
        response.take(tx, claim, party_for(claim, response.at))
        found.append(response)
        for key in claim.keys:
            if key not in own:
                own[key] = response
                new_keys.append(key)

    touched = list({id(response): response for response in found}.values())
    scopes = sorted(
        {scope for party in {s.party for r in touched for s in r.shares.values()} for scope in party.scopes}
    )
    # Spend may have left the window since anyone looked, and that is a change of its own.
    alerts.review_scopes(tx, scopes, only_alerted=True)
    postings = responses.settle(tx, touched)
    if new_keys:
        tx.run_many(
            _ADD_KEY, [{"key": key, "token_id": token, "entry_id": own[key].entry_id} for key in new_keys]
        )
    if postings:
        _draw_down(tx, postings)
        _announce_estimates(tx, claims)
        alerts.review_scopes(tx, scopes)
        tx.wake("spend")
    return Booking(found, postings)


class _Attribution:
    """Adds the model and the task to the payer. Only the token that holds a task spends on it."""

    def __init__(self, tx: Tx, payer: Party, since: int) -> None:
        self._tx, self._payer = tx, payer
        self._holds = tx.all(_HELD_SINCE, identity=payer.identity, since=since) if payer.identity else []
        self._party = cache(self._find_party)

    def __call__(self, claim: Claim, at: int) -> Party:
        task = None if claim.task_id is None else str(claim.task_id)
        if task is None and self._holds:
            task = next((hold.task for hold in self._holds if _was_running(hold, at)), None)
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
        tx.wake("budget")


def _announce_estimates(tx: Tx, claims: list[Claim]) -> None:
    models = {claim.model for claim in claims if claim.tariff and claim.tariff.estimated and claim.model}
    if new := [model for model in sorted(models) if tx.run(_ANNOUNCE_ONCE, key=f"model:{model}")]:
        more = f" and {len(new) - MAX_MODELS_NAMED} more" if len(new) > MAX_MODELS_NAMED else ""
        text = (
            f"There is no known price for {', '.join(new[:MAX_MODELS_NAMED])}{more}, so its usage is booked "
            "at a cautious estimate. An operator can add it to [prices] in the config, and reprice it."
        )
        announce(tx, "spend.estimated", text, data={"model": new[0]})
