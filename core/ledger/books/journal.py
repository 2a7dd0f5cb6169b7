"""Writing the journal. Every entry has two accounts, so each book balances by construction."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, Literal

from sqlalchemy import ColumnElement, bindparam, insert

from towline.core.base.errors import TooLarge
from towline.core.ledger.books import sums
from towline.core.ledger.scopes import Party, party_id
from towline.core.ledger.tables import entries, parties, volumes
from towline.core.store.sql import Sql, total, upsert
from towline.core.store.transaction import Row, Tx

Book = Literal["money", "promises", "labour"]

SPEND, PAYABLE = "spend", "payable"
PROMISED, WAITING, HELD = "promised", "waiting", "held"
DONE, CAPACITY = "done", "capacity"

MOVES: dict[str, tuple[Book, str, str]] = {
    "spend": ("money", SPEND, PAYABLE),
    "top_up": ("money", SPEND, PAYABLE),
    "reprice": ("money", SPEND, PAYABLE),
    "merge": ("money", SPEND, PAYABLE),
    "void": ("money", SPEND, PAYABLE),
    "open": ("promises", PROMISED, WAITING),
    "hold": ("promises", WAITING, HELD),
    "draw": ("promises", HELD, PROMISED),
    "release": ("promises", HELD, WAITING),
    "close": ("promises", WAITING, PROMISED),
    "labour": ("labour", DONE, CAPACITY),
}
"""Each kind of entry: its book, its debit account and its credit account."""

MAX_TOKEN_VOLUME = 10**17
MAX_VOLUME = 4 * 10**18
"""Nano-dollars plus tokens ever booked, by one token and by all. Sums of money then fit in 64 bits."""


@dataclass(slots=True)
class Postings:
    """Entries of the money book. Each list has an item for each, and the rest is common to all."""

    kind: str
    party: Party
    corrects: int | None
    tariff_id: int | None
    ids: Sequence[int]
    at: list[int]
    amounts: list[int]
    responses: list[str]
    input_tokens: list[int]
    output_tokens: list[int]
    claims: list[str]

    def rows(self) -> Iterable[tuple[Any, ...]]:
        """In the order of `_MONEY_COLUMNS`."""
        party, corrects, tariff = map(repeat, (party_id(self.party), self.corrects, self.tariff_id))
        what = self.responses, corrects, tariff, self.input_tokens, self.output_tokens, self.claims
        return zip(self.ids, self.at, self.amounts, party, *what, strict=False)


def amount_of(postings: Iterable[Postings]) -> int:
    return sum(sum(some.amounts) for some in postings)


def _insert(kind: str, columns: Iterable[str]) -> Sql:
    book, debit, credit = MOVES[kind]
    given: dict[str, Any] = {name: bindparam(name) for name in columns}
    return Sql(insert(entries).values(book=book, kind=kind, debit=debit, credit=credit, **given))


_COLUMNS = ("id", "at", "amount", "party_id")
_MONEY_COLUMNS = (*_COLUMNS, "response", "corrects", "tariff_id", "input_tokens", "output_tokens", "claim")
_POST = {
    kind: _insert(kind, _MONEY_COLUMNS if move[0] == "money" else _COLUMNS) for kind, move in MOVES.items()
}
_party_fields = attrgetter(*Party._fields)
_ADD_PARTY = upsert(parties)
_ADD_VOLUME = upsert(volumes, lambda new: {"volume": volumes.c.volume + new.volume})
_VOLUME = Sql(volumes.select().where(volumes.c.token_id == bindparam("token_id")))


def party_of(row: Row) -> Party:
    *names, notional = _party_fields(row)
    return Party._make((*names, bool(notional)))


def new_ids(tx: Tx, count: int) -> range:
    last = tx.next_id("ledger_entry", tx.counter("ledger_entry") + count)
    return range(last - count + 1, last + 1)


def post(tx: Tx, kind: str, amount: int, party: Party) -> None:
    """Enter a move in the promises or labour book."""
    if amount:
        _enrol(tx, [party])
        tx.run(_POST[kind], id=new_ids(tx, 1)[0], at=tx.now, amount=amount, party_id=party_id(party))


def post_money(tx: Tx, postings: Sequence[Postings]) -> None:
    measures = (column for p in postings for column in (p.amounts, p.input_tokens, p.output_tokens))
    _count_volume(tx, sum(map(abs, chain.from_iterable(measures))))
    by_party: dict[Party, list[Postings]] = defaultdict(list)
    by_kind: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    for some in postings:
        by_party[some.party].append(some)
        by_kind[some.kind] += some.rows()
    _enrol(tx, by_party)
    for kind, rows in by_kind.items():
        tx.insert(_POST[kind], rows)
    sums.add(tx, by_party)


def _enrol(tx: Tx, named: Iterable[Party]) -> None:
    tx.run_many(_ADD_PARTY, [party._asdict() | {"id": party_id(party)} for party in named])


def _count_volume(tx: Tx, volume: int) -> None:
    token_id = tx.caller.token_id or 0
    so_far = tx.one(_VOLUME, token_id=token_id)
    everyone = tx.counter("ledger_volume") + volume
    if (so_far.volume if so_far else 0) + volume > MAX_TOKEN_VOLUME or everyone > MAX_VOLUME:
        raise TooLarge(
            f"This is past the limit of ${MAX_TOKEN_VOLUME // 10**9:,} booked by one token, or "
            f"${MAX_VOLUME // 10**9:,} by all. Check what the token reports, and replace it."
        )
    tx.run(_ADD_VOLUME, token_id=token_id, volume=volume)
    tx.set_counter("ledger_volume", everyone)


def wide_total(column: ColumnElement[Any]) -> tuple[ColumnElement[int], ColumnElement[int]]:
    """A sum in two halves that cannot overflow, for estimates, whose volume has no limit. See `widen`."""
    return total(column.op(">>")(26)).label("high"), total(column.op("&")(2**26 - 1)).label("low")


def widen(row: Row) -> int:
    return int((row.high << 26) + row.low)
