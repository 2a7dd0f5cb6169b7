"""Works everything out again from the journal, and compares it with what the gate and the reports read."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    CTE,
    ColumnElement,
    FromClause,
    Select,
    bindparam,
    case,
    func,
    literal,
    or_,
    select,
    union_all,
)

from towline.core.base.caller import OPERATORS
from towline.core.base.clock import DAY, HOUR, MINUTE, SECOND, to_datetime
from towline.core.base.models import Nothing, Output, Usd
from towline.core.base.units import format_usd, to_usd
from towline.core.ledger.books import sums
from towline.core.ledger.books.journal import HELD, MOVES, WAITING, wide_total, widen
from towline.core.ledger.rows import Book, BudgetRow
from towline.core.ledger.scopes import FLEET, split
from towline.core.ledger.tables import budgets, entries, parties, promises
from towline.core.ledger.tables import sums as sums_table
from towline.core.ledger.throttle.balance import counted, spent_in, window_of
from towline.core.ledger.throttle.windows import Window
from towline.core.ledger.wording import scope_words
from towline.core.registry import read
from towline.core.store.schema import Int
from towline.core.store.sql import Query, total
from towline.core.store.transaction import Tx

SHOWN = 5
"""Faults of each kind."""

_PASSES = (sums.MOMENT, SECOND), (MINUTE, HOUR, DAY)
"""The first needs only the last day of the journal."""


class _Moved(NamedTuple):
    kind: str
    book: Book
    debit: str
    credit: str
    high: int
    low: int
    entries: int


class _WrongSlot(NamedTuple):
    dimension: str
    size: int
    key: str
    start: int


_e = entries.c
# With `book` first, SQLite would read the entries by time, and so out of their order.
_move = _e.kind, _e.book, _e.debit, _e.credit
_MOVED = Query(select(*_move, *wide_total(_e.amount), func.count().label("entries")).group_by(*_move), _Moved)
_BUDGETS = Query(select(budgets), BudgetRow)
_first = func.coalesce(_e.corrects, _e.id)
_REDUCED = select(_first).where(_e.amount < 0).correlate(None)
_OVERDRAWN = Query(
    select(_first.label("id"))
    .where(_first.in_(_REDUCED), _e.book.concat("") == "money")
    .group_by(_first)
    .having(func.sum(_e.amount) < 0)
    .limit(SHOWN),
    int,
)


def _owed(account: str) -> ColumnElement[int]:
    return case((_e.credit == account, _e.amount), (_e.debit == account, -_e.amount), else_=0).label(account)


_both = union_all(
    select(parties.c.task, _owed(WAITING), _owed(HELD))
    .join_from(entries, parties, parties.c.id == _e.party_id)
    .where(_e.book == "promises"),
    select(promises.c.task, -promises.c.waiting, -promises.c.held),
).subquery()
_WRONG_PROMISES = Query(
    select(_both.c.task)
    .group_by(_both.c.task)
    .having(or_(func.sum(_both.c[WAITING]) != 0, func.sum(_both.c[HELD]) != 0))
    .limit(SHOWN),
    str,
)


def _in_slots(rows: FromClause, size: int) -> CTE:
    start = (rows.c.start - rows.c.start % size).label("start")
    return select(rows.c.key, start, *sums.added_up(rows)).group_by(rows.c.key, start).cte()


def _differences(by_party: CTE, dimension: str, size: int) -> Select[Any]:
    since, key, kept = sums.kept_parameter(dimension, size), sums.key_of(dimension), sums_table.c
    both = union_all(
        select(key.label("key"), by_party.c.start, *(by_party.c[name] for name in sums.MEASURES))
        .join_from(by_party, parties, parties.c.id == by_party.c.key)
        .where(key.is_not(None), by_party.c.start >= since),
        select(kept.key, kept.start, *(-kept[name] for name in sums.MEASURES)).where(
            kept.dimension == dimension, kept.level == size // SECOND, kept.start >= since
        ),
    ).subquery()
    differ = or_(*(total(both.c[name]) != 0 for name in sums.MEASURES))
    wrong = select(both.c.key, both.c.start).group_by(both.c.key, both.c.start).having(differ).limit(SHOWN)
    return select(literal(dimension).label("dimension"), literal(size).label("size"), wrong.subquery())


@cache
def _wrong_slots(sizes: tuple[int, ...]) -> Query[_WrongSlot]:
    """One pass over the journal adds it up by party. Coarser slots and each dimension follow from that."""
    rows: FromClause = sums.in_journal(_e.party_id).where(_e.at >= bindparam("since", type_=Int)).subquery()
    checks: list[Select[Any]] = []
    for size in sizes:
        rows = _in_slots(rows, size)
        checks += (_differences(rows, name, size) for name in sums.DIMENSIONS if size in sums.sizes(name))
    return Query(union_all(*checks), _WrongSlot)


@cache
def _plain_sum(dimension: str) -> Query[sums.Measures]:
    """A window may hold most of the journal, so it is read in the order of its ids."""
    # The `+ 0` keeps a planner from searching for it among all the ids.
    first = select(func.min(_e.id + 0)).where(_e.book == "money", _e.at >= bindparam("since0", type_=Int))
    rows = sums.piece(dimension, 0, 0, one_key=True, by_time=False)
    rows = rows.where(_e.id >= first.correlate(None).scalar_subquery())
    return Query(select(*sums.added_up(rows.subquery())), sums.Measures)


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
        balances[row.debit] += widen(row.high, row.low)
        balances[row.credit] -= widen(row.high, row.low)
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
    for entry_id in tx.all(_OVERDRAWN):
        yield f"The corrections of entry {entry_id} take off more than was booked."
    for task in tx.all(_WRONG_PROMISES):
        yield f"The promise or hold of task {task} differs from the journal."
    for sizes in _PASSES:
        since = sums.kept_since(tx, FLEET, sizes[-1])
        for row in tx.all(_wrong_slots(sizes), since=since, **sums.all_kept_since(tx)):
            whose = f"{row.dimension} {row.key}".strip()
            slot = f"{row.size / SECOND:g} seconds from {to_datetime(row.start)}"
            yield f"The sum for {whose} over the {slot} differs from the journal."
    windows = {(FLEET, Window()), *((budget.scope, window_of(budget)) for budget in tx.all(_BUDGETS))}
    for scope, window in windows:
        series = sums.series_of(scope)
        plain_sum, chosen = _plain_sum(split(series)[0]), sums.choice(tx, series, 0)
        spans = (sums.bounds([sums.Span(0, *each)]) for each in window.stretches(tx, tx.now))
        journal = sum(counted(tx, tx.one(plain_sum, **chosen, **span)) for span in spans)
        gate = spent_in(tx, scope, window)
        if journal != gate:
            yield (
                f"For {scope_words(scope)} the gate counts ${format_usd(to_usd(gate))}, "
                f"and the journal ${format_usd(to_usd(journal))}."
            )
