"""Writing the journal. Every entry has two accounts, so each book balances by construction."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, bindparam

from towline.core.base.errors import TooLarge
from towline.core.ledger.books import sums
from towline.core.ledger.books.last_models import note_models
from towline.core.ledger.rows import Book, EntryRow, VolumeRow
from towline.core.ledger.scopes import Party, party_id
from towline.core.ledger.tables import entries, parties, volumes
from towline.core.store.sql import Query, total, upsert
from towline.core.store.transaction import Tx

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
class Posting:
    """An entry of the money book."""

    id: int
    at: int
    kind: str
    amount: int
    party: Party
    response: str
    corrects: int | None
    tariff_id: int | None
    input_tokens: int
    output_tokens: int
    charge_text: str


def amount_of(postings: Iterable[Posting]) -> int:
    return sum(posting.amount for posting in postings)


_ADD_PARTY = upsert(parties)
_ADD_VOLUME = upsert(volumes, lambda new: {"volume": volumes.c.volume + new.volume})
_VOLUME = Query(volumes.select().where(volumes.c.token_id == bindparam("token_id")), VolumeRow)


def new_ids(tx: Tx, count: int) -> range:
    last = tx.counter("ledger_entry")
    tx.set_counter("ledger_entry", last + count)
    return range(last + 1, last + 1 + count)


def post(tx: Tx, kind: str, amount: int, party: Party) -> None:
    """Enter a move in the promises or labour book."""
    if amount:
        _enrol(tx, [party])
        book, debit, credit = MOVES[kind]
        tx.insert(
            entries, [EntryRow(new_ids(tx, 1)[0], tx.now, book, kind, debit, credit, amount, party_id(party))]
        )


def post_money(tx: Tx, postings: Sequence[Posting]) -> None:
    rows = []
    by_party: dict[Party, list[Posting]] = defaultdict(list)
    volume = 0
    for p in postings:
        book, debit, credit = MOVES[p.kind]
        move = p.id, p.at, book, p.kind, debit, credit, p.amount, party_id(p.party)
        usage = p.response, p.corrects, p.tariff_id, p.input_tokens, p.output_tokens, p.charge_text
        rows.append(move + usage)
        by_party[p.party].append(p)
        volume += abs(p.amount) + abs(p.input_tokens) + abs(p.output_tokens)
    _count_volume(tx, volume)
    _enrol(tx, by_party)
    tx.insert(entries, rows)
    sums.add(tx, by_party)
    note_models(tx, (posting for posting in postings if posting.kind == "spend"))


def _enrol(tx: Tx, named: Iterable[Party]) -> None:
    tx.run_many(_ADD_PARTY, [party._asdict() | {"id": party_id(party)} for party in named])


def _count_volume(tx: Tx, volume: int) -> None:
    token_id = tx.caller.token_id or 0
    everyone = tx.counter("ledger_volume") + volume
    # No token has booked more than all have, so its own total is seldom needed.
    so_far = tx.first(_VOLUME, token_id=token_id) if everyone > MAX_TOKEN_VOLUME else None
    if (so_far.volume if so_far else 0) + volume > MAX_TOKEN_VOLUME or everyone > MAX_VOLUME:
        raise TooLarge(
            f"This is past the limit of ${MAX_TOKEN_VOLUME // 10**9:,} booked by one token, or "
            f"${MAX_VOLUME // 10**9:,} by all. Check what the token reports, and replace it."
        )
    tx.send(_ADD_VOLUME, token_id=token_id, volume=volume)
    tx.set_counter("ledger_volume", everyone)


def wide_total(column: ColumnElement[Any]) -> tuple[ColumnElement[int], ColumnElement[int]]:
    """A sum in two halves that cannot overflow, for estimates, whose volume has no limit. See `widen`."""
    return total(column.op(">>")(26)).label("high"), total(column.op("&")(2**26 - 1)).label("low")


def widen(high: int, low: int) -> int:
    return (high << 26) + low
