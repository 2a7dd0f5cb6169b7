"""Which things hold some terms: FTS5 answers on SQLite, and a GIN index on PostgreSQL.

Both would read every match of a common word before giving the newest. So things are indexed in blocks of
consecutive ids, each term begins with its block's name, and a search goes through the blocks from the newest.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import bindparam, column, delete, func, select, table, text, update
from sqlalchemy.sql import ClauseElement

from towline.core.base.clock import DAY
from towline.core.registry import periodic
from towline.core.search.tables import search_entries
from towline.core.search.words import Term, terms_in
from towline.core.store.schema import FULL_TEXT_INDEX, Int, Str
from towline.core.store.sql import DialectName, Query, Sql, upsert
from towline.core.store.transaction import Tx

BLOCK_SIZE = 2**15
IDS_OF_A_KIND = 2**40
MERGE_PAGES = 100
MAX_ENTRY_BYTES = 900_000
"""PostgreSQL indexes up to a megabyte of terms for one row."""


class Kind(IntEnum):
    MESSAGE = 0
    TASK = 1
    DECISION = 2


class Places(NamedTuple):
    """Where to search, or where not to. The shorter list of things is the quicker to go through."""

    names: Collection[str]
    are_left_out: bool


class _Syntax(NamedTuple):
    term: str
    prefix: str
    both: str
    either: str
    but_not: str


_SYNTAX = {
    "sqlite": _Syntax('"{}"', '"{}"*', " AND ", " OR ", " NOT "),
    "postgresql": _Syntax("'{}'", "'{}':*", " & ", " | ", " & !"),
}

_c = search_entries.c
_this = _c.id == bindparam("entry_id")
_of_a_kind = _c.id.between(bindparam("first"), bindparam("last"))
_fts = table(FULL_TEXT_INDEX, column("rowid", Int), column("rank", Int), column(FULL_TEXT_INDEX, Str))


def _matching(dialect: DialectName) -> ClauseElement:
    if dialect == "sqlite":
        entry_id = _fts.c.rowid
        matches = _fts.c[FULL_TEXT_INDEX].op("MATCH")(bindparam("query"))
        return select(entry_id).where(matches).order_by(entry_id.desc()).limit(bindparam("most"))
    holds = text("array_to_tsvector(string_to_array(terms, ' ')) @@ CAST(:query AS tsquery)")
    # Ordered by the bare id, PostgreSQL might walk the primary key and test every row.
    return select(_c.id).where(holds).order_by((_c.id + 0).desc()).limit(bindparam("most"))


_MARK = upsert(search_entries, lambda new: {"terms": new.terms})
_FILL = Sql(update(search_entries).where(_this).values(terms=bindparam("found")))
_REMOVE = Sql(delete(search_entries).where(_this))
_WAITING = Query(select(_c.id).where(_c.terms.is_(None)).order_by(_c.id.desc()).limit(bindparam("most")), int)
_OLDEST = Query(select(func.min(_c.id)).where(_of_a_kind), int)
_NEWEST = Query(select(func.max(_c.id)).where(_of_a_kind), int)
_MATCHING = Query(_matching, int)
# PostgreSQL cannot guess how many rows a prefix matches, and might scan the table for it.
_INSIST_ON_THE_INDEX = Query(select(func.set_config("enable_seqscan", "off", True)), str)
_MERGE = Sql(_fts.insert().values({FULL_TEXT_INDEX: "merge", "rank": bindparam("pages")}))
_CHANGES = Query(select(func.total_changes()), int)


def mark_changed(tx: Tx, kind: Kind, item_id: int) -> None:
    """Forget a thing's words, and have it indexed soon. The write that changed it does not wait for that."""
    tx.run(_MARK, id=_entry_id(kind, item_id), terms=None)


def remove(tx: Tx, kind: Kind, item_id: int) -> None:
    tx.send(_REMOVE, entry_id=_entry_id(kind, item_id))


def waiting(tx: Tx, most: int) -> list[tuple[Kind, int]]:
    """Things that have yet to be indexed: decisions, then tasks, then messages, and the newest first."""
    return [(Kind(entry // IDS_OF_A_KIND), entry % IDS_OF_A_KIND) for entry in tx.all(_WAITING, most=most)]


def fill(tx: Tx, kind: Kind, item_id: int, place: str, words: str) -> None:
    """Index a thing that was waiting. A search can be kept to some places."""
    entry_id = _entry_id(kind, item_id)
    block = _name_of(entry_id // BLOCK_SIZE)
    terms = " ".join(block + term for term in (_place_term(place), *terms_in(words)))
    found = terms.encode()[:MAX_ENTRY_BYTES].decode(errors="ignore").rstrip()
    tx.send(_FILL, entry_id=entry_id, found=found)


def find(tx: Tx, kind: Kind, terms: Sequence[Term], places: Places, most: int) -> Iterator[list[int]]:
    """The ids of things that hold all the terms, newest first, a block at a time and `most` in all."""
    ids = {"first": _entry_id(kind, 0), "last": _entry_id(kind, IDS_OF_A_KIND - 1)}
    oldest, newest = tx.first(_OLDEST, **ids), tx.first(_NEWEST, **ids)
    if oldest is None or newest is None:
        return
    if tx.dialect == "postgresql":
        tx.one(_INSIST_ON_THE_INDEX)
    for block in range(newest // BLOCK_SIZE, oldest // BLOCK_SIZE - 1, -1):
        if found := tx.all(_MATCHING, query=_query(tx.dialect, _name_of(block), terms, places), most=most):
            yield [entry_id % IDS_OF_A_KIND for entry_id in found]
        if (most := most - len(found)) == 0:
            return


@periodic(every_seconds=600)
def erase_removed_terms(tx: Tx) -> None:
    """FTS5 keeps the terms of a deleted message in the file until it rewrites them. Have it do so daily."""
    if tx.dialect != "sqlite":
        return
    today = tx.now // DAY
    is_beginning = tx.counter("search_merged_on") != today
    if is_beginning:
        tx.set_counter("search_merged_on", today)
    before = tx.one(_CHANGES)
    # A negative number begins a merge of everything, and a positive one goes on with it.
    tx.run(_MERGE, pages=-MERGE_PAGES if is_beginning else MERGE_PAGES)
    tx.unfinished = tx.one(_CHANGES) - before > 1


def _query(dialect: DialectName, block: str, terms: Sequence[Term], places: Places) -> str:
    """A term holds only letters, digits and symbols outside ASCII, so none can end its quotes."""
    syntax = _SYNTAX[dialect]
    words = [(syntax.prefix if term.is_prefix else syntax.term).format(block + term.text) for term in terms]
    query = syntax.both.join(words)
    if places.names:
        named = syntax.either.join(syntax.term.format(block + _place_term(name)) for name in places.names)
        query = f"({query}){syntax.but_not if places.are_left_out else syntax.both}({named})"
    return query


def _entry_id(kind: Kind, item_id: int) -> int:
    return kind * IDS_OF_A_KIND + item_id


def _name_of(block: int) -> str:
    return f"{block:x}_"


def _place_term(place: str) -> str:
    return f"_{hashlib.sha256(place.encode()).hexdigest()[:8]}"
