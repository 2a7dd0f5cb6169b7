"""Works everything out again from the journal, and compares it with what the gate and the reports read."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Literal

from sqlalchemy import ColumnElement, case, func, or_, select, union_all

from towline.core.caller import OPERATORS
from towline.core.clock import SECOND, to_datetime
from towline.core.ledger.books import sums
from towline.core.ledger.books.journal import HELD, MOVES, WAITING, Book, wide_total, widen
from towline.core.ledger.scopes import FLEET, scope_words, split
from towline.core.ledger.tables import budgets, entries, parties, promises
from towline.core.ledger.throttle.standing import DEFAULT_WINDOW_SECONDS, counted, spent_in, window_start
from towline.core.models import Nothing, Output, Usd, format_usd, to_usd
from towline.core.registry import read
from towline.core.store.sql import Sql, total
from towline.core.store.transaction import Tx

SHOWN = 5
"""Faults of each kind."""

_e = entries.c
_move = _e.book, _e.kind, _e.debit, _e.credit
_MOVED = Sql(select(*_move, *wide_total(_e.amount), func.count().label("entries")).group_by(*_move))
_BUDGETS = Sql(select(budgets.c.scope, budgets.c.window_seconds))
_first = func.coalesce(_e.corrects, _e.id)
_OVERDRAWN = Sql(
    select(_first.label("id"))
    .where(_e.book == "money")
    .group_by(_first)
    .having(func.sum(_e.amount) < 0)
    .limit(SHOWN)
)


def _owed(account: str) -> ColumnElement[int]:
    return case((_e.credit == account, _e.amount), (_e.debit == account, -_e.amount), else_=0).label(account)


_both = union_all(
    select(parties.c.task, _owed(WAITING), _owed(HELD))
    .join_from(entries, parties, parties.c.id == _e.party_id)
    .where(_e.book == "promises"),
    select(promises.c.task, -promises.c.waiting, -promises.c.held),
).subquery()
_WRONG_PROMISES = Sql(
    select(_both.c.task)
    .group_by(_both.c.task)
    .having(or_(func.sum(_both.c[WAITING]) != 0, func.sum(_both.c[HELD]) != 0))
    .limit(SHOWN)
)


@cache
def _wrong_slots(dimension: str, size: int) -> Sql:
    raw = sums.piece(dimension, 0, 0, one_key=False).subquery().c
    kept = sums.piece(dimension, size, 0, one_key=False).subquery().c
    both = union_all(
        select(
            raw.key, (raw.start - raw.start % size).label("start"), *(raw[name] for name in sums.MEASURES)
        ),
        select(kept.key, kept.start, *(-kept[name] for name in sums.MEASURES)),
    ).subquery()
    differ = or_(*(total(both.c[name]) != 0 for name in sums.MEASURES))
    return Sql(
        select(both.c.key, both.c.start).group_by(both.c.key, both.c.start).having(differ).limit(SHOWN)
    )


@cache
def _plain_sum(dimension: str) -> Sql:
    return Sql(select(*sums.added_up(sums.piece(dimension, 0, 0, one_key=True).subquery())))


class AccountBalance(Output):
    book: Book
    account: str
    balance: Usd
    """Debits less credits."""


class LedgerCheck(Output):
    status: Literal["ok", "broken"]
    entries: int
    accounts: list[AccountBalance]
    problems: list[str]


@read("ledger.check", OPERATORS, slow=True)
def check(tx: Tx, args: Nothing) -> LedgerCheck:
    """Prove that the books balance and that the gate's totals equal the journal's. It reads every entry."""
    home: dict[str, Book] = {account: book for book, *accounts in MOVES.values() for account in accounts}
    balances = Counter(dict.fromkeys(home, 0))
    moved, problems = tx.all(_MOVED), []
    for row in moved:
        balances[row.debit] += widen(row)
        balances[row.credit] -= widen(row)
        if MOVES.get(row.kind) != (row.book, row.debit, row.credit):
            problems.append(
                f"{row.entries} entries of the kind {row.kind} are in the wrong book or accounts."
            )
    for book in dict.fromkeys(home.values()):
        if off := sum(balances[account] for account in home if home[account] == book):
            problems.append(f"The {book} book is out of balance by {format_usd(to_usd(off))}.")
    problems += _disagreements(tx)
    return LedgerCheck(
        status="broken" if problems else "ok",
        entries=sum(row.entries for row in moved),
        accounts=[
            AccountBalance(book=book, account=name, balance=to_usd(balances[name]))
            for name, book in home.items()
        ],
        problems=problems,
    )


def _disagreements(tx: Tx) -> Iterator[str]:
    for row in tx.all(_OVERDRAWN):
        yield f"The corrections of entry {row.id} take off more than was booked."
    for row in tx.all(_WRONG_PROMISES):
        yield f"The promise or hold of task {row.task} differs from the journal."
    for dimension in sums.DIMENSIONS:
        for size in sums.sizes(dimension):
            complete = sums.bounds([sums.Span(size, sums.kept_since(tx, dimension, size), sums.FOREVER)])
            for row in tx.all(_wrong_slots(dimension, size), **complete):
                whose = f"{dimension} {row.key}".strip()
                slot = f"{size / SECOND:g} seconds from {to_datetime(row.start)}"
                yield f"The sum for {whose} over the {slot} differs from the journal."
    for scope, window in ({FLEET: DEFAULT_WINDOW_SECONDS} | dict(tx.all(_BUDGETS))).items():
        dimension, key = split(scope)
        within = sums.bounds([sums.Span(0, window_start(tx.now, window), sums.FOREVER)])
        journal, gate = (
            counted(tx, tx.one(_plain_sum(dimension), key=key, **within)),
            spent_in(tx, scope, window),
        )
        if journal != gate:
            yield (
                f"For {scope_words(scope)} the gate counts ${format_usd(to_usd(gate))}, "
                f"and the journal ${format_usd(to_usd(journal))}."
            )
