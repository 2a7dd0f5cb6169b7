"""Booking claims: which response each is of, whose it is, and what follows from it."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from sqlalchemy import bindparam, select

from towline.core.conversation.outbox.notices import announce
from towline.core.ledger import promises
from towline.core.ledger.books.journal import Postings
from towline.core.ledger.scopes import NO_TOKEN, Party
from towline.core.ledger.spend import responses
from towline.core.ledger.spend.claims import Claims
from towline.core.ledger.spend.directory import Directory
from towline.core.ledger.spend.responses import Response
from towline.core.ledger.tables import announced
from towline.core.ledger.tables import promises as promises_table
from towline.core.ledger.throttle import alerts
from towline.core.store.sql import Sql, upsert
from towline.core.store.transaction import Tx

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
    entered: list[Postings]
    """The first entries of new responses."""
    known: list[Response]
    """The responses that were reported again, unless word for word."""
    copied: list[int]
    """The first entries of those that were."""
    corrections: list[Postings]
    estimated_models: list[str]

    @property
    def postings(self) -> list[Postings]:
        return self.entered + self.corrections


def book(tx: Tx, batch: list[Claims], payer: Party) -> Booking:
    if not batch:
        return Booking([], [], [], [], [])
    attribute = _Attribution(tx, payer, batch)
    directory = Directory(tx, payer.token_id, [part for claims in batch for part in attribute(claims)])
    # Spend may have left the window since anyone looked, and that is a change of its own.
    reviewed = _scopes(party for party, _ in directory.new)
    alerts.review_scopes(tx, sorted(reviewed), only_alerted=True)
    entered = responses.enter(tx, directory.new)
    directory.name_new(some.ids for some in entered)

    known = directory.take_repeats()
    shares = [share for response in known for share in response.shares.values()]
    alerts.review_scopes(tx, sorted(_scopes(share.party for share in shares) - reviewed), only_alerted=True)
    corrections = responses.settle(tx, directory.merged, "merge") + responses.settle(tx, known)

    guessed = [party for party, claims in directory.new if claims.tariff and claims.tariff.estimated]
    changed = {some.corrects for some in corrections}
    guessed += (s.party for r in known if r.entry_id in changed for s in r.shares.values() if s.estimated)
    models = sorted({party.model for party in guessed if party.model})
    booking = Booking(entered, known, directory.copied, corrections, models)
    if postings := booking.postings:
        _draw_down(tx, postings)
        _announce_estimates(tx, booking.estimated_models)
        follow_up(tx, postings)
    return booking


def follow_up(tx: Tx, postings: list[Postings]) -> None:
    """Alert on the budgets that the entries count toward, in the same commit."""
    alerts.review_scopes(tx, sorted(_scopes(some.party for some in postings)))
    tx.wake("spend")
    if any(min(some.amounts) < 0 for some in postings):
        tx.wake("budget")


def _scopes(parties: Iterable[Party]) -> set[str]:
    return {scope for party in set(parties) for scope in party.scopes}


class _Attribution:
    """Adds the model and the task to the payer. Only the token that holds a task spends on it."""

    def __init__(self, tx: Tx, payer: Party, batch: list[Claims]) -> None:
        self._tx, self._payer = tx, payer
        self._task_at = _tasks_held(tx, payer.identity, batch) if payer.identity else {}
        self._party = cache(self._find_party)

    def __call__(self, claims: Claims) -> list[tuple[Party, Claims]]:
        calls = claims.calls
        parts = [(None if calls.task_id is None else str(calls.task_id), claims)]
        if calls.task_id is None and self._task_at:
            parts = claims.split(map(self._task_at.get, calls.at))
        return [(self._party(task, calls.provider, calls.model), part) for task, part in parts]

    def _find_party(self, task: str | None, provider: str | None, model: str | None) -> Party:
        party = self._payer._replace(provider=provider, model=model)
        promise = promises.find(self._tx, task) if task else None
        if promise and (promise.token_id in (party.token_id, NO_TOKEN) or self._tx.caller.is_operator):
            return party._replace(task=task, project=promises.holder(promise).project or party.project)
        return party


def _tasks_held(tx: Tx, identity: str, batch: list[Claims]) -> dict[int, str]:
    """At the times of the batch. Where holds overlap, the latest decides."""
    holds = tx.all(_HELD_SINCE, identity=identity, since=min(min(claims.calls.at) for claims in batch))
    times = sorted({at for claims in batch for at in claims.calls.at}) if holds else []
    task_at: dict[int, str] = {}
    for hold in reversed(holds):
        during = times[bisect_left(times, hold.held_since) : bisect_right(times, hold.held_until)]
        task_at.update(dict.fromkeys(during, hold.task))
    return task_at


def _draw_down(tx: Tx, postings: list[Postings]) -> None:
    """Only by spend since the hold was placed: older spend may not even be in the window."""
    find = cache(lambda task: promises.find(tx, task))
    drawn = Counter[str]()
    for some in postings:
        if task := some.party.task:
            promise = find(task)
            if promise.token_id == some.party.token_id or tx.caller.is_operator:
                for at, amount in zip(some.at, some.amounts, strict=True):
                    if at >= promise.held_since:
                        drawn[task] += amount
    for task, nanos in drawn.items():
        promises.draw(tx, task, nanos)


def _announce_estimates(tx: Tx, models: list[str]) -> None:
    if new := [model for model in models if tx.run(_ANNOUNCE_ONCE, key=f"model:{model}")]:
        more = f" and {len(new) - MAX_MODELS_NAMED} more" if len(new) > MAX_MODELS_NAMED else ""
        text = (
            f"There is no known price for {', '.join(new[:MAX_MODELS_NAMED])}{more}, so its usage is booked "
            "at a cautious estimate. An operator can add it to [prices] in the config, and reprice it."
        )
        announce(tx, "spend.estimated", text, data={"model": new[0]})
