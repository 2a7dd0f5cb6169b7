"""Keeps counts and globs quick among very many leases, at no cost to a lease that soon ends.

Now and then the rows that are still there are settled: counted, and filed under their file's ending. All rows
up to some id are settled and the rest are few, so a reader needs only to go through the rest.
"""

from collections import defaultdict

from sqlalchemy import bindparam, func, select, update

from towline.core.leases.rows import LeaseRow
from towline.core.leases.tables import leases
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx

FEWEST_AT_ONCE = 200
MOST_AT_ONCE = 1_000
"""More than one lease can have rows."""
NOT_A_FILE = ""

_UP_TO = "leases_settled_up_to"
_COUNT = "leases_settled"

_c = leases.c
# With both ends given, PostgreSQL expects few rows and takes the index, whatever its statistics say.
is_unsettled = (_c.id > bindparam("settled_up_to")) & (_c.id < 2**62)
_is_expired = (_c.expires_at > 0) & (_c.expires_at <= bindparam("now"))
_UNSETTLED = Query(select(leases).where(is_unsettled).order_by(_c.id).limit(bindparam("most")), LeaseRow)
_FILE = Sql(
    update(leases)
    .where(one_of(_c.id, "ids"), _c.position == bindparam("row_position"))
    .values(ending=bindparam("file_ending"))
)
_leases = select(func.count()).select_from(leases).where(_c.ticket.is_(None))
_UNSETTLED_LESS_EXPIRED = Query(
    select(_leases.where(is_unsettled).scalar_subquery() - _leases.where(_is_expired).scalar_subquery()),
    int,
)


def ending_of(path: str) -> str:
    """`.py` for `src/a.py`, and a dot alone for a name that has none."""
    _, dot, ending = path.rpartition("/")[2].rpartition(".")
    return f".{ending}" if dot else "."


def settled_up_to(tx: Tx) -> int:
    return tx.counter(_UP_TO)


def has_many(tx: Tx) -> bool:
    return tx.counter(_COUNT) >= FEWEST_AT_ONCE


def count_in_force(tx: Tx) -> int:
    """One for each resource of each lease."""
    return tx.counter(_COUNT) + tx.one(_UNSETTLED_LESS_EXPIRED, settled_up_to=settled_up_to(tx), now=tx.now)


def note_ended(tx: Tx, rows: list[LeaseRow]) -> None:
    for row in rows:
        if row.id <= settled_up_to(tx):
            tx.set_counter(_COUNT, tx.counter(_COUNT) - 1)


@periodic(every_seconds=2)
def settle(tx: Tx) -> None:
    rows = tx.all(_UNSETTLED, settled_up_to=settled_up_to(tx), most=MOST_AT_ONCE)
    if len(rows) < FEWEST_AT_ONCE:
        return
    if len(rows) == MOST_AT_ONCE:
        # The limit may have cut the last lease in two.
        rows, tx.unfinished = [row for row in rows if row.id != rows[-1].id], True
    alike = defaultdict(list)
    for row in rows:
        ending = ending_of(row.anchor.removesuffix("/")) if row.leaf else NOT_A_FILE
        alike[row.position, ending].append(row.id)
    for (position, ending), ids in alike.items():
        tx.send(_FILE, ids=ids, row_position=position, file_ending=ending)
    tx.set_counter(_UP_TO, rows[-1].id)
    tx.set_counter(_COUNT, tx.counter(_COUNT) + sum(row.ticket is None for row in rows))
