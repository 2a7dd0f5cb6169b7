"""Totals of the promises and labour books."""

from functools import cache
from typing import Literal, NamedTuple

from pydantic import Field
from sqlalchemy import bindparam, func, select

from towline.core.base.caller import TEAM
from towline.core.base.models import MAX_LIST_ITEMS, Input, Output, Usd, UsdAmount
from towline.core.base.units import to_nanos, to_usd
from towline.core.ledger.books.journal import wide_total, widen
from towline.core.ledger.books.periods import MAX_PERIOD_SECONDS
from towline.core.ledger.books.views import LABOUR, PROMISES
from towline.core.ledger.throttle.windows import window_start
from towline.core.registry import read
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx


class TotalBook(Input):
    book: Literal["promises", "labour"] = "promises"
    by: Literal["agent", "identity", "owner", "project", "task"] = "agent"
    over: UsdAmount | None = None
    """Only groups that total more than this."""
    period_seconds: int | None = Field(default=None, ge=1, le=MAX_PERIOD_SECONDS)
    """For labour: only this far back. Promises are always those open now."""
    limit: int = Field(default=50, ge=1, le=MAX_LIST_ITEMS)


class BookRow(Output):
    key: str | None
    """Null for what has none, such as a promise that nobody has taken or been assigned."""
    amount: Usd
    """Dollars for promises, and units for labour."""
    tasks: int


class BookTotals(Output):
    book: Literal["promises", "labour"]
    by: str
    total: Usd
    """Of the whole book, and not only of the rows."""
    rows: list[BookRow]
    truncated: bool


class _Group(NamedTuple):
    key: str | int | None
    high: int
    low: int
    tasks: int


@cache
def _grouped(book: str, by: str) -> Query[_Group]:
    view = PROMISES if book == "promises" else LABOUR.where(LABOUR.selected_columns.at >= bindparam("since"))
    rows = view.subquery().c
    key, amount = (
        rows["task_id" if by == "task" else by],
        rows["usd_nanos" if book == "promises" else "units_nanos"],
    )
    return Query(
        select(key.label("key"), *wide_total(amount), func.count().label("tasks")).group_by(key), _Group
    )


@read("ledger.totals", TEAM, slow=True)
def totals(tx: Tx, args: TotalBook) -> BookTotals:
    """Open promises or finished labour by agent, project or task, such as promises over $100 by agent."""
    since = window_start(tx.now, args.period_seconds or MAX_PERIOD_SECONDS)
    groups = [(widen(row.high, row.low), row) for row in tx.all(_grouped(args.book, args.by), since=since)]
    least = -1 if args.over is None else to_nanos(args.over)
    large = sorted((group for group in groups if group[0] > least), key=lambda g: (-g[0], str(g[1].key)))
    return BookTotals(
        book=args.book,
        by=args.by,
        total=to_usd(sum(amount for amount, _ in groups)),
        rows=[
            BookRow(key=None if row.key is None else str(row.key), amount=to_usd(amount), tasks=row.tasks)
            for amount, row in large[: args.limit]
        ],
        truncated=len(large) > args.limit,
    )
