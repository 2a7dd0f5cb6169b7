"""Tells whether the sums agree with the journal, without sorting the journal into their slots.

Each slot gets a random weight, and a series' checksum is the total of its slots' measures times their
weights. An entry adds to it what it adds to its slots, so the journal gives the same checksum unless the two
differ. The weights and the prime modulus are drawn anew each time.

One wrong slot escapes if the prime divides its error. At most 2 of the 13 million primes divide a 64-bit
number, and the slot's value or weight is zero more rarely still, so that chance is under one in a million.
That several wrong slots cancel out as rarely is not proved. The tests try the likely patterns.
"""

import random
from functools import cache
from math import isqrt
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, bindparam, case, func, select, union_all

from towline.core.base.clock import SECOND
from towline.core.ledger.books import sums
from towline.core.ledger.scopes import FLEET
from towline.core.ledger.tables import entries, parties
from towline.core.ledger.tables import sums as sums_table
from towline.core.store.schema import Int
from towline.core.store.sql import Query, total
from towline.core.store.transaction import Tx

_LEAST_PRIME = 2**28
"""The prime is under 2**29 and a weight under five times that, so an entry's five weights times its value
fit in 64 bits."""
_FACTORS = ("level", "start", *sums.MEASURES)


def _drawn(name: str) -> ColumnElement[int]:
    return bindparam(f"drawn_{name}", type_=Int)


_PRIME = _drawn("prime")


def sums_agree(tx: Tx) -> bool:
    drawn = {f"drawn_{name}": random.randrange(1, _LEAST_PRIME) for name in _FACTORS}
    drawn |= {"drawn_prime": _random_prime(), "drawn_dividend": random.getrandbits(63)}
    return not tx.all(_series_that_differ(), **drawn, **sums.all_kept_since(tx))


def _random_prime() -> int:
    while True:
        number = random.randrange(_LEAST_PRIME, 2 * _LEAST_PRIME)
        if all(number % divisor for divisor in range(2, isqrt(number) + 1)):
            return number


def _value(rows: FromClause) -> ColumnElement[int]:
    """A row's measures as one number."""
    first, *others = (func.coalesce(rows.c[name], 0) % _PRIME * _drawn(name) for name in sums.MEASURES)
    return sum(others, first) % _PRIME


def _weight(level: ColumnElement[int] | int, start: ColumnElement[int]) -> ColumnElement[int]:
    """Evenly spaced slots get evenly spaced numbers, against which a regular pattern of errors cancels out.

    Each division scatters them. After only one, numbers that are close together still lie on a smooth curve.
    """
    number = (start + _drawn("level") * level) % _PRIME * _drawn("start") % _PRIME
    scattered = _drawn("dividend") % (number + 2 * _PRIME)
    return _drawn("dividend") % (scattered + 2 * _PRIME)


def _of_entries(rows: FromClause, dimension: str) -> ColumnElement[int]:
    """What an entry adds to a checksum: its value times the weights of the slots that still hold it."""
    weights = []
    for size in sums.sizes(dimension):
        start = rows.c.start - rows.c.start % size
        is_kept = rows.c.start >= sums.kept_parameter(dimension, size)
        weights.append(case((is_kept, _weight(size // SECOND, start)), else_=0))
    return sum(weights[1:], weights[0]) * rows.c.value % _PRIME


def _of_slots(dimension: str) -> Select[Any, int]:
    """Each series' checksum by its stored slots. It is negated, so that adding the journal's gives zero."""
    slots = sums_table.c
    since = {size // SECOND: sums.kept_parameter(dimension, size) for size in sums.sizes(dimension)}
    checksum = total(_weight(slots.level, slots.start) * _value(sums_table) % _PRIME)
    return (
        select(slots.key, -checksum)
        .where(slots.dimension == dimension, slots.start >= case(since, value=slots.level))
        .group_by(slots.key)
    )


@cache
def _series_that_differ() -> Query[str]:
    """One pass over the journal gives each party's checksums, and each series' follow from those."""
    money = sums.in_journal(entries.c.party_id, by_time=False).subquery()
    # An offset keeps a planner from working out a subquery's columns again wherever they are used.
    valued = select(money.c.key, money.c.start, _value(money).label("value")).offset(0).subquery()
    # Dimensions that keep the same slots share a checksum.
    like = {name: FLEET if name in sums.WINDOWED else sums.PARTY for name in sums.DIMENSIONS}
    shared = sorted(set(like.values()))
    weighed = select(valued.c.key, *(_of_entries(valued, name).label(name) for name in shared))
    rows = weighed.offset(0).subquery()
    by_party = select(rows.c.key, *(total(rows.c[name]).label(name) for name in shared))
    party = by_party.group_by(rows.c.key).cte()

    differing = []
    for dimension in sums.DIMENSIONS:
        key = sums.key_of(dimension)
        of_journal = (
            select(key.label("key"), party.c[like[dimension]].label("checksum"))
            .join_from(party, parties, parties.c.id == party.c.key)
            .where(key.is_not(None))
        )
        both = union_all(of_journal, _of_slots(dimension)).subquery()
        differing.append(select(both.c.key).group_by(both.c.key).having(total(both.c.checksum) % _PRIME != 0))
    return Query(union_all(*differing).limit(1), str)
