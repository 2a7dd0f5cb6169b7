"""Totals of the promises and labour books."""

from functools import cache
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator
from sqlalchemy import bindparam, func, select

from towline.core.base.caller import TEAM
from towline.core.base.models import MAX_LIST_ITEMS, Input, Output, Usd, UsdAmount
from towline.core.base.units import to_nanos, to_usd
from towline.core.ledger.books.journal import wide_total, widen
from towline.core.ledger.books.names import names_of
from towline.core.ledger.books.periods import MAX_PERIOD_SECONDS, Moment, Selection, check_period
from towline.core.ledger.books.views import LABOUR, PROMISES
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
    since: Moment | None = None
    until: Moment | None = None
    """For labour, instead: from `since` up to but not including this time."""
    limit: int = Field(default=50, ge=1, le=MAX_LIST_ITEMS)

    @model_validator(mode="after")
    def _one_period(self) -> Self:
        check_period(self.period_seconds, self.since, self.until)
        return self

    @property
    def period(self) -> Selection:
        return Selection(period_seconds=self.period_seconds, since=self.since, until=self.until)


class BookRow(Output):
    key: str | None
    """Null for what has none, such as a promise that nobody has taken or been assigned."""
    name: str | None
    """What to show: for a person their name, for a task its number and title, and otherwise the key."""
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
    at = LABOUR.selected_columns.at
    view = PROMISES if book == "promises" else LABOUR.where(at >= bindparam("since"), at < bindparam("until"))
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
    since, until = args.period.stretch(tx)
    groups = [
        (widen(row.high, row.low), row)
        for row in tx.all(_grouped(args.book, args.by), since=since, until=until)
    ]
    least = -1 if args.over is None else to_nanos(args.over)
    large = sorted((group for group in groups if group[0] > least), key=lambda g: (-g[0], str(g[1].key)))
    shown = [
        (None if row.key is None else str(row.key), amount, row.tasks) for amount, row in large[: args.limit]
    ]
    names = names_of(tx, args.by, [key for key, _, _ in shown if key])
    return BookTotals(
        book=args.book,
        by=args.by,
        total=to_usd(sum(amount for amount, _ in groups)),
        rows=[
            BookRow(key=key, name=key and names[key], amount=to_usd(amount), tasks=tasks)
            for key, amount, tasks in shown
        ],
        truncated=len(large) > args.limit,
    )
