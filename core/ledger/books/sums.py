"""Exact totals of the money book over any stretch of time, at a cost that does not grow with it.

Spend is added up by moment, second, minute, hour and day. A stretch is the few whole slots that fit in it,
and, where fine slots are not kept, the journal's own entries at its ragged ends. Nothing is rounded to a
slot, and nothing has to expire.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Select,
    Subquery,
    Text,
    bindparam,
    case,
    cast,
    delete,
    literal,
    select,
    tuple_,
    union_all,
)

from towline.core.base.clock import DAY, HOUR, MINUTE, SECOND
from towline.core.ledger.scopes import FLEET, MODEL, SCOPE_KINDS, Party, party_id, split
from towline.core.ledger.spend.catalog import ModelNames
from towline.core.ledger.spend.tariffs import PriceBook
from towline.core.ledger.tables import entries, parties, sums
from towline.core.registry import periodic
from towline.core.store.schema import Int
from towline.core.store.sql import Query, Sql, bulk_upsert, one_of, total
from towline.core.store.transaction import Tx

if TYPE_CHECKING:
    from towline.core.ledger.books.journal import Posting

MOMENT = 1
"""One microsecond. A whole batch may share it."""
LEVELS = (MOMENT, SECOND, MINUTE, HOUR, DAY)
FOREVER = 2_000_000 * DAY

WINDOWED = (FLEET, *SCOPE_KINDS)
"""What most budgets cover. A budget for models reads the ragged end of its window from the journal."""
PARTY = "party"
"""Every combination of the other dimensions, for reports that cross them."""
MODELS = "models"
"""The series `models:opus` adds up every model that `opus` covers."""
KEPT_FOR = {
    **{dimension: {MOMENT: DAY, SECOND: DAY, MINUTE: 32 * DAY} for dimension in WINDOWED},
    "identity": {SECOND: DAY, MINUTE: 2 * DAY},
    **{dimension: {MINUTE: 2 * DAY} for dimension in ("model", "task", PARTY)},
}
"""Fine slots serve where a window, a turn or a recent report begins. Further back, ragged ends are longer."""
DIMENSIONS = tuple(KEPT_FOR)
RESPONSES = {"spend": 1, "merge": -1}
"""How each kind of entry changes the number of responses."""


class Measures(NamedTuple):
    """What is added up. `notional` is the part of `amount` that flat-rate plans cover."""

    amount: int
    notional: int
    input_tokens: int
    output_tokens: int
    responses: int


MEASURES = Measures._fields


class Slot(NamedTuple):
    start: int
    amount: int
    notional: int
    input_tokens: int
    output_tokens: int
    responses: int


class Group(NamedTuple):
    key: str
    amount: int
    notional: int
    input_tokens: int
    output_tokens: int
    responses: int


_ADD = bulk_upsert(sums, lambda new: {name: sums.c[name] + new[name] for name in MEASURES})
_KEY = tuple(sums.primary_key)
_MODELS_USED = Query(
    select(sums.c.key)
    .where(sums.c.level == DAY // SECOND, sums.c.dimension == MODEL, sums.c.start >= bindparam("since"))
    .distinct(),
    str,
)
_FORGET = Sql(
    delete(sums).where(
        tuple_(*_KEY).in_(
            select(*_KEY)
            .where(sums.c.level == bindparam("level"), sums.c.dimension == bindparam("dimension"))
            .where(sums.c.start < bindparam("before"))
            .limit(2_000)
        )
    )
)


class Span(NamedTuple):
    """Whole slots of one size from `since` up to `until`. Size 0 stands for the journal's entries."""

    size: int
    since: int
    until: int


def kept_since(tx: Tx, dimension: str, size: int) -> int:
    """From when on the slots of a size are complete."""
    return _kept_at_size(size, tx.highest_trusted_now // HOUR * HOUR).get(dimension, 0)


def kept_parameter(dimension: str, size: int) -> ColumnElement[int]:
    """The same in a statement, which is run with `all_kept_since`."""
    return bindparam(f"{dimension}_{size}", type_=Int)


def all_kept_since(tx: Tx) -> dict[str, int]:
    return {f"{name}_{size}": kept_since(tx, name, size) for name in DIMENSIONS for size in sizes(name)}


@lru_cache(maxsize=32)
def _kept_at_size(size: int, this_hour: int) -> dict[str, int]:
    """`kept_since` for each dimension that has slots of the size."""
    return {
        dimension: this_hour - KEPT_FOR[dimension][size] if size in KEPT_FOR[dimension] else 0
        for dimension in DIMENSIONS
        if size in sizes(dimension)
    }


def sizes(dimension: str) -> tuple[int, ...]:
    return (*KEPT_FOR[dimension], HOUR, DAY)


def add(tx: Tx, by_party: Mapping[Party, list["Posting"]]) -> None:
    """Add new entries to every slot that they fall in."""
    this_hour = tx.highest_trusted_now // HOUR * HOUR
    changes: dict[tuple[str, str, int, int], list[Sequence[int]]] = defaultdict(list)
    for party, postings in by_party.items():
        slots = [(posting.at, _measures_of(posting)) for posting in postings]
        latest = max(posting.at for posting in postings)
        keys = _keys_of(party)
        for size in LEVELS:
            level, kept = size // SECOND, _kept_at_size(size, this_hour)
            if latest < kept[FLEET]:
                continue
            # Each level is made from the one before it, which is far shorter than the entries.
            slots = _merge_into_slots(slots, size)
            for start, measures in slots:
                for dimension, since in kept.items():
                    if dimension in keys and start >= since:
                        changes[dimension, keys[dimension], level, start].append(measures)
    known = _totals_after(tx.memo(sums), by_party)
    tx.run_in_bulk(_ADD, [(*slot, *_added(parts)) for slot, parts in changes.items()])
    tx.memo(sums).update(known)


def _totals_after(
    known: dict[Any, Measures], by_party: Mapping[Party, list["Posting"]]
) -> dict[Any, Measures]:
    """Add new entries to the totals that this transaction has read, which the budgets will ask for again."""
    after = {stretch: measures for stretch, measures in known.items() if stretch[0] != MODELS}
    for party, postings in by_party.items():
        keys = _keys_of(party)
        for (kind, key, since, until), before in after.items():
            if keys.get(kind) == key:
                new = [_measures_of(posting) for posting in postings if since <= posting.at < until]
                after[kind, key, since, until] = Measures(*_added([before, *new]))
    return after


def _measures_of(posting: "Posting") -> Sequence[int]:
    """In the order of `Measures`."""
    notional = posting.amount if posting.party.notional else 0
    return (
        posting.amount,
        notional,
        posting.input_tokens,
        posting.output_tokens,
        RESPONSES.get(posting.kind, 0),
    )


def _merge_into_slots(finer: list[tuple[int, Sequence[int]]], size: int) -> list[tuple[int, Sequence[int]]]:
    if len(finer) == 1:
        [(at, measures)] = finer
        return [(at - at % size, measures)]
    by_start = defaultdict(list)
    for at, measures in finer:
        by_start[at - at % size].append(measures)
    return [(start, _added(parts)) for start, parts in by_start.items()]


def _added(parts: list[Sequence[int]]) -> Sequence[int]:
    if len(parts) == 1:
        return parts[0]
    return list(map(sum, zip(*parts, strict=True)))


@lru_cache(maxsize=4_096)
def _keys_of(party: Party) -> dict[str, str]:
    """The party's key in each dimension in which it has one."""
    keys = party._asdict() | {FLEET: "", PARTY: str(party_id(party))}
    return {name: keys[name] for name in DIMENSIONS if keys[name] is not None}


def key_of(dimension: str) -> ColumnElement[str]:
    """The same keys in SQL, over `parties`."""
    if dimension == FLEET:
        return literal("")
    return cast(parties.c.id, Text) if dimension == PARTY else parties.c[dimension]


def finest(tx: Tx, dimension: str, at: int) -> int:
    return next(size for size in sizes(dimension) if at >= kept_since(tx, dimension, size))


def cover(tx: Tx, dimension: str, since: int, until: int = FOREVER) -> list[Span]:
    """Spans that make up the stretch exactly, in order of time. Their number and sizes never vary."""
    since = max(since, 0)
    until = max(since, until)
    levels = sizes(dimension)
    rise, fall = finest(tx, dimension, since), finest(tx, dimension, until)
    steps = [(max(size, rise), max(size, fall)) for size in levels]
    rising, falling = [], []
    for size, (up, down) in zip((0, *levels), steps, strict=False):
        first = min(until, since + -since % up)
        last = max(first, until - until % down)
        rising.append(Span(size, since, first))
        falling.append(Span(size, last, until))
        since, until = first, last
    return [*rising, Span(levels[-1], since, until), *reversed(falling)]


def bounds(spans: Iterable[Span]) -> dict[str, int]:
    """The parameters of `pieces`."""
    named = {}
    for index, span in enumerate(spans):
        named[f"since{index}"], named[f"until{index}"] = span.since, span.until
    return named


def series_of(scope: str) -> str:
    kind, key = split(scope)
    return f"{MODELS}:{key}" if kind == MODEL else scope


def _dimension_of(kind: str) -> str:
    return MODEL if kind == MODELS else kind


def model_names(tx: Tx, models: list[str]) -> ModelNames:
    return ModelNames(tx.services[PriceBook].catalog, models)


def models_covered(tx: Tx, text: str, since: int) -> list[str]:
    """Those that the scope `model:TEXT` covers, of the models used from that day on."""
    known, day = tx.memo(sums), max(since, 0) // DAY * DAY
    if (MODELS, day) not in known:
        known[MODELS, day] = model_names(tx, tx.all(_MODELS_USED, since=day))
    if (MODELS, day, text) not in known:
        known[MODELS, day, text] = sorted(known[MODELS, day].covered_by(text))
    covered: list[str] = known[MODELS, day, text]
    return covered


def choice(tx: Tx, series: str, since: int) -> dict[str, object]:
    """The parameter with which `piece` picks a series."""
    kind, key = split(series)
    return {"keys": models_covered(tx, key, since)} if kind == MODELS else {"key": key}


def piece(kind: str, size: int, index: int, *, one_key: bool, by_time: bool = True) -> Select[Any]:
    """The rows of a span, as `key`, `start` and the measures."""
    dimension = _dimension_of(kind)

    def is_chosen(key: ColumnElement[str]) -> ColumnElement[bool]:
        return one_of(key, "keys") if kind == MODELS else key == bindparam("key")

    since, until = bindparam(f"since{index}", type_=Int), bindparam(f"until{index}", type_=Int)
    if size:
        slots = select(sums.c.key, sums.c.start, *(sums.c[name] for name in MEASURES)).where(
            sums.c.dimension == dimension, sums.c.level == size // SECOND
        )
        # Many spans are empty, and the first condition spares looking up each key in them.
        slots = slots.where(since < until, sums.c.start >= since, sums.c.start < until)
        return slots.where(is_chosen(sums.c.key)) if one_key else slots
    key = key_of(dimension)
    raw = in_journal(key, by_time=by_time).where(entries.c.at >= since, entries.c.at < until)
    return raw.where(is_chosen(key) if one_key else key.is_not(None))


def in_journal(key: Any, *, by_time: bool = True) -> Select[Any]:
    """The money book, shaped like the sums. To read most of it, going `by_time` is the slow way."""
    # A planner cannot use the index by time for `book || ''`.
    book = entries.c.book if by_time else entries.c.book.concat("")
    return (
        select(
            key.label("key"),
            entries.c.at.label("start"),
            entries.c.amount,
            case((parties.c.notional, entries.c.amount), else_=0).label("notional"),
            entries.c.input_tokens,
            entries.c.output_tokens,
            case(RESPONSES, value=entries.c.kind, else_=0).label("responses"),
        )
        .join_from(entries, parties, parties.c.id == entries.c.party_id)
        .where(book == "money")
    )


def pieces(dimension: str, *, one_key: bool) -> Subquery:
    """The rows of a whole `cover`."""
    levels = (0, *sizes(_dimension_of(dimension)))
    return union_all(
        *(
            piece(dimension, size, index, one_key=one_key)
            for index, size in enumerate((*levels, *reversed(levels[:-1])))
        )
    ).subquery()


def added_up(rows: FromClause) -> list[ColumnElement[int]]:
    return [total(rows.c[name]).label(name) for name in MEASURES]


@cache
def _totals(dimension: str) -> Query[Measures]:
    return Query(select(*added_up(pieces(dimension, one_key=True))), Measures)


@cache
def _in_order(dimension: str, size: int) -> Query[Slot]:
    rows = piece(dimension, size, 0, one_key=True).subquery()
    found = (
        select(rows.c.start, *(rows.c[name] for name in MEASURES))
        if size and dimension != MODELS
        else select(rows.c.start, *added_up(rows)).group_by(rows.c.start)
    )
    return Query(found.order_by(rows.c.start), Slot)


def totals(tx: Tx, series: str, since: int, until: int = FOREVER) -> Measures:
    """The measures of a scope, or of another series such as `task:7`, from `since` up to `until`."""
    kind, key = split(series)
    known, stretch = tx.memo(sums), (kind, key, since, until)
    if stretch not in known:
        spans = cover(tx, _dimension_of(kind), since, until)
        known[stretch] = tx.one(_totals(kind), **choice(tx, series, since), **bounds(spans))
    measures: Measures = known[stretch]
    return measures


def slots(tx: Tx, series: str, span: Span) -> list[Slot]:
    """A span's slots or moments that have entries, in order."""
    if span.since >= span.until:
        return []
    return tx.all(_in_order(split(series)[0], span.size), **choice(tx, series, span.since), **bounds([span]))


def reached_at(tx: Tx, series: str, since: int, target: int, measure: Callable[[Slot], int]) -> int | None:
    """The time of the entry at which the total from `since` on reaches `target`."""
    dimension = _dimension_of(split(series)[0])
    spans = cover(tx, dimension, since)
    while spans:
        span = spans.pop(0)
        for slot in slots(tx, series, span):
            if measure(slot) < target:
                target -= measure(slot)
            elif span.size <= MOMENT:
                return slot.start
            else:
                kept = [size for size in sizes(dimension) if slot.start >= kept_since(tx, dimension, size)]
                finer = max((size for size in kept if size < span.size), default=0)
                spans = [Span(finer, slot.start, slot.start + span.size)]
                break
    return None


@periodic(every_seconds=10)
def forget_fine_slots(tx: Tx) -> None:
    for dimension, kept in KEPT_FOR.items():
        for size in kept:
            tx.send(
                _FORGET, level=size // SECOND, dimension=dimension, before=kept_since(tx, dimension, size)
            )
