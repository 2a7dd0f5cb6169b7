"""A response as the journal knows it, and the entries that a further report of it calls for.

Reports are merged field by field. The first token to report a response is charged all that it reports. If a
second token reports the same response with higher counts or at a higher price, it is charged the difference.
So the response is booked once, and no agent can change what another was charged. An operator reports on
behalf of the first.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import select, union_all

from towline.core.base.errors import Invalid
from towline.core.ledger.books import journal
from towline.core.ledger.books.journal import Posting
from towline.core.ledger.scopes import Party
from towline.core.ledger.spend.charges import Charge, from_journal, to_journal
from towline.core.ledger.spend.formats import Counts
from towline.core.ledger.spend.tariffs import PriceBook, Tariff, Terms
from towline.core.ledger.tables import entries, parties
from towline.core.ledger.tables import tariffs as tariffs_table
from towline.core.store.sql import Query, one_of, upsert
from towline.core.store.transaction import Tx


class _Entry(NamedTuple):
    """An entry of the money book, with its party."""

    id: int
    at: int
    kind: str
    amount: int
    corrects: int | None
    tariff_id: int | None
    response: str
    input_tokens: int
    output_tokens: int
    claim: str
    token_id: int
    agent: str | None
    identity: str | None
    owner: str | None
    project: str | None
    task: str | None
    provider: str | None
    model: str | None
    notional: bool
    estimated: bool | None


_WHOLE = (
    select(*(entries.c[name] for name in _Entry._fields if name in entries.c))
    .add_columns(*(parties.c[name] for name in Party._fields), tariffs_table.c.estimated)
    .join_from(entries, parties, parties.c.id == entries.c.party_id)
    .outerjoin(tariffs_table, tariffs_table.c.id == entries.c.tariff_id)
)
_HISTORY = Query(
    union_all(
        _WHOLE.where(one_of(entries.c.id, "ids")),
        _WHOLE.where(one_of(entries.c.corrects, "ids"), entries.c.corrects.is_not(None)),
    ),
    _Entry,
)
_PARTY_OF = attrgetter(*Party._fields)
_ADD_TARIFF = upsert(tariffs_table)

Amounts = tuple[int, int, int]
"""Nano-dollars, input tokens and output tokens."""
NOTHING: Amounts = (0, 0, 0)


@dataclass(slots=True)
class Share:
    """One token's part in a response: all that it reports, and what is booked to it."""

    party: Party
    counts: Counts
    terms: Terms
    amount: int
    tariff_id: int | None
    estimated: bool
    booked: Amounts
    recorded: tuple[int, Counts, Terms] | None
    """The report as the journal has it."""
    new_tariff: Tariff | None = None

    def price(self, amount: int, tariff: Tariff | None) -> None:
        self.amount, self.new_tariff = amount, tariff
        self.tariff_id, self.estimated = (tariff.id, tariff.estimated) if tariff else (None, False)


@dataclass(slots=True, eq=False)
class Response:
    name: str
    at: int
    shares: dict[int, Share]
    entry_id: int
    voided: bool = False

    @property
    def first(self) -> Share:
        return next(iter(self.shares.values()))

    @property
    def amount(self) -> int:
        return 0 if self.voided else max(share.amount for share in self.shares.values())

    @property
    def mark(self) -> tuple[str, int]:
        """What two bookings of one response have in common: the size of the prompt, or else the cost."""
        prompt = self.first.counts.get("input_tokens")
        return ("cost", self.amount) if prompt is None else ("prompt", prompt)

    def take(self, tx: Tx, charge: Charge, party: Party) -> None:
        """Merge a report into its token's share, which never shrinks."""
        share = self._share_of(tx, party)
        # Or a token could hide another's spend, by reporting it first at a discount.
        is_dearer = charge.amount > share.amount and not (charge.tariff and charge.tariff.estimated)
        if is_dearer and share is not self.first:
            share.terms = charge.terms
            share.price(charge.amount, charge.tariff)
        larger = {unit: n for unit, n in charge.counts.items() if n > share.counts.get(unit, 0)}
        terms = share.terms + tuple(term for term in charge.terms if term[0] not in dict(share.terms))
        # The same usage at another price, such as under another name for the model, is not a larger report.
        if not larger and terms == share.terms and (charge.tariff or charge.amount <= share.amount):
            return
        counts, amount, tariff = share.counts | larger, charge.amount, charge.tariff
        provider, model = share.party.provider or charge.call.provider, share.party.model or charge.call.model
        if tariff and provider and model:
            merged = tx.services[PriceBook].schedule(provider, model, terms).tariff(self.at, counts)
            try:
                amount, tariff = merged.cost(counts), merged
            except Invalid:
                # The two reports split the same tokens differently, so the dearer one stands.
                counts = charge.counts if charge.amount > share.amount else share.counts
        share.counts = counts
        if amount > share.amount:
            share.terms = terms
            share.price(amount, tariff)

    def _share_of(self, tx: Tx, party: Party) -> Share:
        """A token that comes later starts from all that is known of the response."""
        if party.token_id not in self.shares:
            if tx.caller.is_operator:
                return self.first
            known = max(self.shares.values(), key=lambda share: share.amount)
            if known.party.model:
                party = party._replace(provider=known.party.provider, model=known.party.model)
            self.shares[party.token_id] = replace(known, party=party, booked=NOTHING, recorded=None)
        return self.shares[party.token_id]


def load(tx: Tx, entry_ids: list[int]) -> dict[int, Response]:
    """Responses by their first entries."""
    found: dict[int, Response] = {}
    for row in sorted(tx.all(_HISTORY, ids=entry_ids), key=lambda row: row.id) if entry_ids else ():
        first = row.corrects or row.id
        response = found.setdefault(first, Response(row.response, row.at, {}, first))
        response.voided |= row.kind in ("void", "merge")
        earlier = response.shares.get(row.token_id)
        nanos, inputs, outputs = earlier.booked if earlier else NOTHING
        booked = nanos + row.amount, inputs + row.input_tokens, outputs + row.output_tokens
        party = Party(*_PARTY_OF(row))
        amount, counts, terms = charge = from_journal(row.claim)
        response.shares[row.token_id] = Share(
            party, counts, terms, amount, row.tariff_id, bool(row.estimated), booked, charge
        )
    return found


def enter(tx: Tx, new: list[tuple[Party, Charge]]) -> list[Posting]:
    """Post the first entry of each response, which is all of its first charge."""
    if not new:
        return []
    postings = [
        Posting(
            id=entry_id,
            at=charge.call.at,
            kind="spend",
            amount=charge.amount,
            party=party,
            response=charge.call.ids[0],
            corrects=None,
            tariff_id=charge.tariff.id if charge.tariff else None,
            input_tokens=charge.counts.get("input_tokens", 0),
            output_tokens=charge.counts.get("output_tokens", 0),
            charge_text=charge.text,
        )
        for entry_id, (party, charge) in zip(journal.new_ids(tx, len(new)), new, strict=True)
    ]
    return _post(tx, postings, (charge.tariff for _, charge in new))


def settle(tx: Tx, responses: list[Response], kind: str = "top_up") -> list[Posting]:
    """Post whatever further entries make the journal agree with the shares."""
    postings = []
    for response in responses:
        charged_to_others = NOTHING
        for share in response.shares.values():
            counts, booked = share.counts, share.booked
            due = share.amount, counts.get("input_tokens", 0), counts.get("output_tokens", 0)
            if response.voided:
                due = NOTHING
            elif charged_to_others != NOTHING:
                due = (
                    max(0, due[0] - charged_to_others[0]),
                    max(0, due[1] - charged_to_others[1]),
                    max(0, due[2] - charged_to_others[2]),
                )
            charged_to_others = (
                charged_to_others[0] + due[0],
                charged_to_others[1] + due[1],
                charged_to_others[2] + due[2],
            )
            no_news = due == NOTHING or share.recorded == (share.amount, counts, share.terms)
            if kind == "top_up" and due == booked and no_news:
                continue
            postings.append(
                Posting(
                    id=journal.new_ids(tx, 1)[0],
                    at=response.at,
                    kind=kind,
                    amount=due[0] - booked[0],
                    party=share.party,
                    response=response.name,
                    corrects=response.entry_id,
                    tariff_id=share.tariff_id,
                    input_tokens=due[1] - booked[1],
                    output_tokens=due[2] - booked[2],
                    charge_text=to_journal(share.amount, counts, share.terms),
                )
            )
    return _post(tx, postings, (s.new_tariff for response in responses for s in response.shares.values()))


def _post(tx: Tx, postings: list[Posting], used: Iterable[Tariff | None]) -> list[Posting]:
    if postings:
        rows = [{"id": t.id, "rates": t.rates, "estimated": t.estimated} for t in set(used) if t]
        tx.run_many(_ADD_TARIFF, rows)
        journal.post_money(tx, postings)
    return postings
