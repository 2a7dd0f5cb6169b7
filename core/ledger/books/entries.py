"""The journal, a page at a time, for drill-down and export, and how an entry comes to its amount."""

import json
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import Field
from sqlalchemy import bindparam, or_, select

from towline.core.base.caller import PEOPLE
from towline.core.base.clock import DAY, HOUR, MINUTE, to_datetime
from towline.core.base.errors import NotFound
from towline.core.base.models import MAX_LIST_ITEMS, Id, Input, Output, Usd
from towline.core.base.units import to_usd
from towline.core.ledger.books import sums
from towline.core.ledger.books.breakdown import matching
from towline.core.ledger.books.periods import Selection
from towline.core.ledger.rows import Book
from towline.core.ledger.scopes import split
from towline.core.ledger.spend.charges import from_journal
from towline.core.ledger.spend.tariffs import PriceBook, Tariff
from towline.core.ledger.tables import entries, parties, tariffs
from towline.core.registry import read
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

_NAMED = ("agent", "identity", "owner", "project", "provider", "model")


class ListEntries(Selection):
    """Without a period, all of time."""

    book: Book = "money"
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,18}-[0-9]{1,18}$")
    """The last page's, to go on from it."""
    limit: int = Field(default=100, ge=1, le=MAX_LIST_ITEMS)


class LedgerEntry(Output):
    entry_id: int
    at: datetime
    book: Book
    kind: str
    debit: str
    credit: str
    amount: Usd
    """Dollars, or in the labour book units."""
    agent: str | None
    identity: str | None
    owner: str | None
    project: str | None
    task_id: int | None
    provider: str | None
    model: str | None
    notional: bool
    estimated: bool
    response: str | None
    corrects: int | None
    """The first entry of the same response."""
    input_tokens: int | None
    """What this entry adds, cached ones included."""
    output_tokens: int | None
    usage: dict[str, int] | None
    """The response's whole usage as of this entry, by unit."""
    rates: dict[str, str] | None
    """Dollars per million tokens, or per thousand for `kcount`. Null where the reporter stated the cost."""


class LedgerEntries(Output):
    entries: list[LedgerEntry]
    """The latest first."""
    cursor: str | None
    """Null on the last page."""


class _Entry(NamedTuple):
    id: int
    at: int
    book: Book
    kind: str
    debit: str
    credit: str
    amount: int
    party_id: int
    response: str | None
    corrects: int | None
    tariff_id: int | None
    input_tokens: int | None
    output_tokens: int | None
    claim: str | None
    agent: str | None
    identity: str | None
    owner: str | None
    project: str | None
    provider: str | None
    model: str | None
    task: str | None
    notional: bool
    rates: str | None
    estimated: bool | None


@lru_cache(maxsize=64)
def _page(narrowed: tuple[str, ...]) -> Query[_Entry]:
    c = entries.c
    return Query(
        select(entries, *(parties.c[name] for name in (*_NAMED, "task", "notional")))
        .add_columns(tariffs.c.rates, tariffs.c.estimated)
        .join_from(entries, parties, parties.c.id == c.party_id)
        .outerjoin(tariffs, tariffs.c.id == c.tariff_id)
        .where(c.book == bindparam("book"), c.at >= bindparam("since"), c.at < bindparam("until"))
        .where(or_(c.at < bindparam("seen_at"), c.id < bindparam("seen_id")), *matching(narrowed))
        .order_by(c.at.desc(), c.id.desc())
        .limit(bindparam("most")),
        _Entry,
    )


@read("ledger.entries", PEOPLE, slow=True)
def list_entries(tx: Tx, args: ListEntries) -> LedgerEntries:
    """The entries of one book, latest first, with the tokens and rates behind each amount."""
    since, until = args.stretch(tx)
    seen_at, seen_id = map(int, args.cursor.split("-")) if args.cursor else (until, 0)
    until, chosen = min(until, seen_at + 1), args.chosen()
    stretches = (
        _busy(tx, args.series(), since, until) if chosen and args.book == "money" else [(since, until)]
    )
    rows: list[_Entry] = []
    for start, end in stretches:
        within = {"since": start, "until": end, "seen_at": seen_at, "seen_id": seen_id}
        rows += tx.all(
            _page(tuple(chosen)), book=args.book, most=args.limit + 1 - len(rows), **within, **chosen
        )
        if len(rows) > args.limit:
            last = rows[args.limit - 1]
            return LedgerEntries(entries=list(map(_entry, rows[:-1])), cursor=f"{last.at}-{last.id}")
    return LedgerEntries(entries=list(map(_entry, rows)), cursor=None)


def _busy(tx: Tx, series: str, since: int, until: int, size: int = DAY) -> Iterator[tuple[int, int]]:
    """The stretches in which a series has entries, latest first, so that a rare one is found at once."""
    for slot in reversed(sums.slots(tx, series, sums.Span(size, since - since % size, until))):
        start, end = max(since, slot.start), min(until, slot.start + size)
        if size == DAY or (size == HOUR and slot.start >= sums.kept_since(tx, split(series)[0], MINUTE)):
            yield from _busy(tx, series, start, end, HOUR if size == DAY else MINUTE)
        else:
            yield start, end


class WhichEntry(Input):
    entry_id: Id


class ChargedUnit(Output):
    unit: str
    """In words, such as `cache read tokens`."""
    count: int
    """Without those that another line charges for: cached tokens are not counted as input too."""
    rate_usd: Usd
    per: int
    """How many the rate is for, such as a million."""
    usd: Usd


class EntryExplanation(Output):
    lines: list[ChargedUnit]
    """The whole response's. Empty where the reporter stated the cost."""
    response_usd: Usd
    """The sum of the lines to the nearest billionth of a dollar, or the stated cost."""
    adjustment_usd: Usd
    """What makes that the entry's amount. A correction leaves out what other entries have booked."""
    amount_usd: Usd


class _Priced(NamedTuple):
    amount: int
    claim: str | None
    rates: str | None


_PRICED = Query(
    select(entries.c.amount, entries.c.claim, tariffs.c.rates)
    .outerjoin_from(entries, tariffs, tariffs.c.id == entries.c.tariff_id)
    .where(entries.c.id == bindparam("id"), entries.c.book == "money"),
    _Priced,
)


@read("ledger.explain", PEOPLE, slow=True)
def explain_entry(tx: Tx, args: WhichEntry) -> EntryExplanation:
    """Show how an entry of the money book comes to its amount: each kind of token times its rate."""
    entry = tx.first(_PRICED, id=args.entry_id)
    if entry is None or entry.claim is None:
        raise NotFound(f"The money book has no entry {args.entry_id}.")
    cost, counts, _ = from_journal(entry.claim)
    lines = []
    if entry.rates:
        registry = tx.services[PriceBook].catalog.units
        rates = {key: Decimal(rate) for key, rate in json.loads(entry.rates).items()}
        tariff = Tariff(rates, registry, estimated=False)
        for key, count, attos_each in sorted(tariff.charged(counts)):
            unit = registry.units[key]
            lines.append(
                ChargedUnit(
                    unit=key.replace("_", " "),
                    count=count,
                    rate_usd=rates[unit.price_key],
                    per=unit.per,
                    usd=Decimal(count * attos_each).scaleb(-18),
                )
            )
        cost = tariff.cost(counts)
    return EntryExplanation(
        lines=lines,
        response_usd=to_usd(cost),
        adjustment_usd=to_usd(entry.amount - cost),
        amount_usd=to_usd(entry.amount),
    )


def _entry(row: _Entry) -> LedgerEntry:
    fields: dict[str, Any] = row._asdict() | {
        "entry_id": row.id,
        "at": to_datetime(row.at),
        "amount": to_usd(row.amount),
        "task_id": row.task,
        "estimated": bool(row.estimated),
        "usage": row.claim and from_journal(row.claim)[1],
        "rates": row.rates and json.loads(row.rates),
    }
    return LedgerEntry.model_validate(fields)
