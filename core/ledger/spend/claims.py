"""A claim is what one report says that one call of one model used and cost."""

from dataclasses import dataclass
from typing import Self

from pydantic_core import from_json, to_json

from towline.core.ledger.scopes import digests
from towline.core.ledger.spend.calls import Calls
from towline.core.ledger.spend.columns import Columns
from towline.core.ledger.spend.formats import CountColumns, Counts
from towline.core.ledger.spend.tariffs import Tariff, Terms


@dataclass(slots=True)
class Claim:
    provider: str | None
    model: str | None
    counts: Counts
    terms: Terms
    amount: int
    tariff: Tariff | None


@dataclass
class Claims(Columns):
    calls: Calls
    counts: CountColumns
    terms: Terms
    amounts: list[int]
    tariff: Tariff | None
    """None where the reporter stated the cost."""
    keys: tuple[list[int], ...]
    """The digests of the calls' ids."""
    texts: list[str]

    @classmethod
    def of(
        cls, calls: Calls, counts: CountColumns, terms: Terms, amounts: list[int], tariff: Tariff | None
    ) -> Self:
        """What the journal needs is worked out here, and not while the writer is held."""
        keys = tuple(map(digests, calls.ids))
        return cls(calls, counts, terms, amounts, tariff, keys, to_journal(amounts, counts, terms))

    def __len__(self) -> int:
        return len(self.amounts)

    def __getitem__(self, row: int) -> Claim:
        counts = {unit: column[row] for unit, column in self.counts.items() if column[row]}
        return Claim(
            self.calls.provider, self.calls.model, counts, self.terms, self.amounts[row], self.tariff
        )


def to_journal(amounts: list[int], counts: CountColumns, terms: Terms) -> list[str]:
    """The JSON of each claim."""
    usage = ",".join(f'"{unit}":%d' for unit in counts)
    rest = f',"terms":{to_json(dict(terms)).decode()}' if terms else ""
    form = f'{{"nanos":%d,"usage":{{{usage}}}{rest.replace("%", "%%")}}}'
    return [form % numbers for numbers in zip(amounts, *counts.values(), strict=True)]


def from_journal(text: str) -> tuple[int, Counts, Terms]:
    claim = from_json(text)
    counts = {unit: n for unit, n in claim["usage"].items() if n}
    return claim["nanos"], counts, tuple(claim.get("terms", {}).items())
