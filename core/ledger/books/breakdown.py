"""Spend grouped by one dimension and narrowed by others."""

from functools import lru_cache
from typing import Self

from sqlalchemy import ColumnElement, bindparam, cast, select

from towline.core.base.models import Id, Input, Name
from towline.core.ledger.books import sums
from towline.core.ledger.books.sums import Group, Measures
from towline.core.ledger.scopes import FLEET, split
from towline.core.ledger.tables import parties
from towline.core.store.schema import Int
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx


class Filters(Input):
    agent: Name | None = None
    """An agent's name."""
    identity: Name | None = None
    owner: Name | None = None
    project: Name | None = None
    model: Name | None = None
    task_id: Id | None = None

    @classmethod
    def of_scope(cls, scope: str) -> Self:
        kind, key = split(scope)
        return cls.model_validate({} if scope == FLEET else {kind: key})

    def chosen(self) -> dict[str, str]:
        """By dimension, the narrowest first."""
        given = {"task": None if self.task_id is None else str(self.task_id)}
        given |= {name: getattr(self, name) for name in ("identity", "agent", "owner", "project", "model")}
        return {name: key for name, key in given.items() if key is not None}

    def series(self) -> str:
        """The narrowest series of the sums that holds everything chosen."""
        return next((f"{name}:{key}" for name, key in self.chosen().items()), FLEET)


def matching(names: tuple[str, ...]) -> list[ColumnElement[bool]]:
    return [parties.c[name] == bindparam(name) for name in names]


@lru_cache(maxsize=256)
def _grouped(by: str, narrowed: tuple[str, ...]) -> Query[Group]:
    rows = sums.pieces(sums.PARTY if narrowed else by, one_key=False)
    if narrowed:
        key = sums.key_of(by)
        rows = (
            select(key.label("key"), *(rows.c[name] for name in sums.MEASURES))
            .join_from(rows, parties, parties.c.id == cast(rows.c.key, Int))
            .where(key.is_not(None), *matching(narrowed))
            .subquery()
        )
    amount, *others = sums.added_up(rows)
    grouped = select(rows.c.key, amount, *others).group_by(rows.c.key)
    page = grouped.order_by(amount.desc(), rows.c.key).limit(bindparam("most")).offset(bindparam("offset"))
    return Query(page, Group)


def breakdown(
    tx: Tx, by: str, since: int, until: int, filters: Filters, most: int, offset: int = 0
) -> list[Group]:
    """The largest groups. Spend with no such key is in none of them."""
    chosen = filters.chosen()
    spans = sums.cover(tx, sums.PARTY if chosen else by, since, until)
    return tx.all(_grouped(by, tuple(chosen)), most=most, offset=offset, **chosen, **sums.bounds(spans))


def total_of(tx: Tx, since: int, until: int, filters: Filters) -> Measures:
    if len(filters.chosen()) <= 1:
        return sums.totals(tx, filters.series(), since, until)
    found = breakdown(tx, FLEET, since, until, filters, 1)
    return Measures(*found[0][1:]) if found else sums.totals(tx, FLEET, since, since)
