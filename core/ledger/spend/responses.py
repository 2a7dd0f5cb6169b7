"""A response as the journal knows it, and the entries that a further report of it calls for.

Reports are merged field by field. The first token to report a response bears all that it claims, and a later
one only what it claims beyond those before it. So the response is booked once, and nothing that one agent
sends changes what an earlier one bears. An operator reports on behalf of the first.
"""

from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import select, union_all

from towline.core.errors import Invalid
from towline.core.ledger.books import journal
from towline.core.ledger.books.journal import Posting
from towline.core.ledger.scopes import Party, party_id
from towline.core.ledger.spend import tariffs
from towline.core.ledger.spend.formats import Counts
from towline.core.ledger.spend.pricing import Claim
from towline.core.ledger.spend.tariffs import Tariff, Terms
from towline.core.ledger.tables import entries, parties
from towline.core.ledger.tables import tariffs as tariffs_table
from towline.core.store.sql import Sql, one_of, upsert
from towline.core.store.transaction import Tx

_WHOLE = (
    select(entries, *(parties.c[name] for name in Party._fields), tariffs_table.c.estimated)
    .join_from(entries, parties, parties.c.id == entries.c.party_id)
    .outerjoin(tariffs_table, tariffs_table.c.id == entries.c.tariff_id)
)
_HISTORY = Sql(
    union_all(
        _WHOLE.where(one_of(entries.c.id, "ids")),
        _WHOLE.where(one_of(entries.c.corrects, "ids"), entries.c.corrects.is_not(None)),
    )
)
_ADD_TARIFF = upsert(tariffs_table)

Measures = tuple[int, int, int]
"""Nano-dollars, input tokens and output tokens."""
NOTHING: Measures = (0, 0, 0)


@dataclass(slots=True)
class Share:
    """One token's part in a response: all that it claims, and what is booked to it."""

    party: Party
    counts: Counts
    terms: Terms
    amount: int
    tariff_id: int | None
    estimated: bool
    booked: Measures = NOTHING
    recorded: str | None = None
    """The claim as the journal has it."""
    new_tariff: Tariff | None = None

    def price(self, amount: int, tariff: Tariff | None) -> None:
        self.amount, self.new_tariff = amount, tariff
        self.tariff_id, self.estimated = (tariff.id, tariff.estimated) if tariff else (None, False)


@dataclass(slots=True, eq=False)
class Response:
    name: str
    at: int
    shares: dict[int, Share]
    entry_id: int | None = None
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

    def take(self, tx: Tx, claim: Claim, party: Party) -> None:
        """Merge a report into its token's claim, which never shrinks."""
        if not self.shares:
            share = self.shares[party.token_id] = Share(party, claim.counts, claim.terms, 0, None, False)
            share.price(claim.amount, claim.tariff)
            return
        share = self._share_of(tx, party)
        larger = {unit: n for unit, n in claim.counts.items() if n > share.counts.get(unit, 0)}
        terms = share.terms + tuple(term for term in claim.terms if term[0] not in dict(share.terms))
        # The same usage at another price, such as under another name for the model, is not a larger report.
        if not larger and terms == share.terms and (claim.tariff or claim.amount <= share.amount):
            return
        counts, amount, tariff = share.counts | larger, claim.amount, claim.tariff
        provider, model = share.party.provider or claim.provider, share.party.model or claim.model
        if tariff and provider and model:
            merged = tariffs.schedule(tx.config, provider, model, terms).tariff(self.at, counts)
            try:
                amount, tariff = merged.cost(counts), merged
            except Invalid:
                # The two reports split the same tokens differently, so the dearer one stands.
                counts = claim.counts if claim.amount > share.amount else share.counts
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
        claim = from_json(row.claim)
        terms = tuple(claim.get("terms", {}).items())
        response.shares[row.token_id] = Share(
            journal.party_of(row),
            claim["usage"],
            terms,
            claim["nanos"],
            row.tariff_id,
            bool(row.estimated),
            booked,
            row.claim,
        )
    return found


def settle(tx: Tx, responses: list[Response], kind: str = "top_up") -> list[Posting]:
    """Post whatever makes the journal agree with the claims. A response's later entries are of `kind`."""
    postings: list[Posting] = []
    ids = iter(journal.new_ids(tx, count)) if (count := sum(len(r.shares) for r in responses)) else iter(())
    for response in responses:
        borne = NOTHING
        for share in response.shares.values():
            counts = share.counts
            due = share.amount, counts.get("input_tokens", 0), counts.get("output_tokens", 0)
            if response.voided:
                due = NOTHING
            elif borne != NOTHING:
                due = max(0, due[0] - borne[0]), max(0, due[1] - borne[1]), max(0, due[2] - borne[2])
            borne = borne[0] + due[0], borne[1] + due[1], borne[2] + due[2]
            claim, booked, first = _as_json(share), share.booked, response.entry_id
            if (
                first is not None
                and kind == "top_up"
                and due == booked
                and (due == NOTHING or claim == share.recorded)
            ):
                continue
            postings.append(
                Posting(
                    "spend" if first is None else kind,
                    next(ids),
                    response.at,
                    due[0] - booked[0],
                    share.party,
                    party_id(share.party),
                    response.name,
                    first,
                    share.tariff_id,
                    due[1] - booked[1],
                    due[2] - booked[2],
                    claim,
                )
            )
            response.entry_id = first or postings[-1].id
    if postings:
        used = {s.new_tariff for response in responses for s in response.shares.values() if s.new_tariff}
        tx.run_many(_ADD_TARIFF, [{"id": t.id, "rates": t.rates, "estimated": t.estimated} for t in used])
        journal.post_money(tx, postings)
    return postings


def _as_json(share: Share) -> str:
    claim: dict[str, Any] = {"nanos": share.amount, "usage": share.counts}
    if share.terms:
        claim["terms"] = dict(share.terms)
    return to_json(claim).decode()
