"""A charge is what one report says that one call of a model used and cost."""

from msgspec.json import decode, encode

from towline.core.ledger.scopes import digest
from towline.core.ledger.spend.calls import Call
from towline.core.ledger.spend.formats import Counts
from towline.core.ledger.spend.tariffs import Tariff, Terms


class Charge:
    __slots__ = ("amount", "call", "counts", "keys", "tariff", "terms", "text")

    def __init__(self, call: Call, counts: Counts, terms: Terms, amount: int, tariff: Tariff | None) -> None:
        """`tariff` is None where the reporter stated the cost."""
        self.call, self.counts, self.terms, self.amount, self.tariff = call, counts, terms, amount, tariff
        # What the journal needs is worked out here, and not while the writer is held.
        self.keys = tuple(map(digest, call.ids))
        self.text = to_journal(amount, counts, terms)


def to_journal(amount: int, counts: Counts, terms: Terms) -> str:
    """The JSON that an entry keeps in its `claim` column."""
    document: dict[str, object] = {"nanos": amount, "usage": counts}
    if terms:
        document["terms"] = dict(terms)
    return encode(document).decode()


def from_journal(text: str) -> tuple[int, Counts, Terms]:
    document = decode(text)
    counts = {unit: count for unit, count in document["usage"].items() if count}
    return document["nanos"], counts, tuple(document.get("terms", {}).items())
