"""A response as the journal knows it, and the entries that a further report of it calls for.

Reports are merged field by field. The first token to report a response bears all that it claims, and a later
one only what it claims beyond those before it. So the response is booked once, and nothing that one agent
sends changes what an earlier one bears. An operator reports on behalf of the first.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from sqlalchemy import select, union_all

from towline.core.base.errors import Invalid
from towline.core.ledger.books import journal
from towline.core.ledger.books.journal import Postings
from towline.core.ledger.scopes import Party
from towline.core.ledger.spend.claims import Claim, Claims, from_journal, to_journal
from towline.core.ledger.spend.formats import Counts, as_columns, column
from towline.core.ledger.spend.tariffs import PriceBook, Tariff, Terms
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
    booked: Measures
    recorded: tuple[int, Counts, Terms] | None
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

    def take(self, tx: Tx, claim: Claim, party: Party) -> None:
        """Merge a report into its token's claim, which never shrinks."""
        share = self._share_of(tx, party)
        larger = {unit: n for unit, n in claim.counts.items() if n > share.counts.get(unit, 0)}
        terms = share.terms + tuple(term for term in claim.terms if term[0] not in dict(share.terms))
        # The same usage at another price, such as under another name for the model, is not a larger report.
        if not larger and terms == share.terms and (claim.tariff or claim.amount <= share.amount):
            return
        counts, amount, tariff = share.counts | larger, claim.amount, claim.tariff
        provider, model = share.party.provider or claim.provider, share.party.model or claim.model
        if tariff and provider and model:
            merged = tx.services[PriceBook].schedule(provider, model, terms).tariff(self.at, counts)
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
        amount, counts, terms = claim = from_journal(row.claim)
        response.shares[row.token_id] = Share(
            journal.party_of(row), counts, terms, amount, row.tariff_id, bool(row.estimated), booked, claim
        )
    return found


def enter(tx: Tx, new: list[tuple[Party, Claims]]) -> list[Postings]:
    """Post the first entry of each response, which is all of its first claim."""
    postings = [
        Postings(
            "spend",
            party,
            None,
            claims.tariff.id if claims.tariff else None,
            journal.new_ids(tx, len(claims)),
            claims.calls.at,
            claims.amounts,
            claims.calls.ids[0],
            column(claims.counts, "input_tokens", len(claims)),
            column(claims.counts, "output_tokens", len(claims)),
            claims.texts,
        )
        for party, claims in new
    ]
    return _post(tx, postings, (claims.tariff for _, claims in new))


def settle(tx: Tx, responses: list[Response], kind: str = "top_up") -> list[Postings]:
    """Post whatever further entries make the journal agree with the claims."""
    postings = []
    for response in responses:
        borne = NOTHING
        for share in response.shares.values():
            counts, booked = share.counts, share.booked
            due = share.amount, counts.get("input_tokens", 0), counts.get("output_tokens", 0)
            if response.voided:
                due = NOTHING
            elif borne != NOTHING:
                due = max(0, due[0] - borne[0]), max(0, due[1] - borne[1]), max(0, due[2] - borne[2])
            borne = borne[0] + due[0], borne[1] + due[1], borne[2] + due[2]
            no_news = due == NOTHING or share.recorded == (share.amount, counts, share.terms)
            if kind == "top_up" and due == booked and no_news:
                continue
            postings.append(
                Postings(
                    kind,
                    share.party,
                    response.entry_id,
                    share.tariff_id,
                    journal.new_ids(tx, 1),
                    [response.at],
                    [due[0] - booked[0]],
                    [response.name],
                    [due[1] - booked[1]],
                    [due[2] - booked[2]],
                    to_journal([share.amount], as_columns(counts), share.terms),
                )
            )
    return _post(tx, postings, (s.new_tariff for response in responses for s in response.shares.values()))


def _post(tx: Tx, postings: list[Postings], used: Iterable[Tariff | None]) -> list[Postings]:
    if postings:
        rows = [{"id": t.id, "rates": t.rates, "estimated": t.estimated} for t in set(used) if t]
        tx.run_many(_ADD_TARIFF, rows)
        journal.post_money(tx, postings)
    return postings
