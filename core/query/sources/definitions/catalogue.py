"""Drafts the config for a database: a source for each table, and a join for each foreign key."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from towline.core.query.sources.built_in import BUILT_IN
from towline.core.query.sources.config import Reading
from towline.core.query.sources.databases.connect import connect, engine_of
from towline.core.query.sources.databases.database import ForeignKey
from towline.core.query.sources.duckdb_file import DuckdbReader
from towline.core.query.sources.engine import Engine
from towline.core.query.sources.files import file_status, unreadable
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.sqlite import SqliteReader

TIMEOUT_SECONDS = 300

Json = dict[str, Any]
Tables = dict[str, list[ForeignKey]]


def draft(url: str, place: Json, patterns: Sequence[str] = ()) -> tuple[Json, list[str]]:
    """The config, and what it leaves out. `place` is the `url` or `url_env` that each source is to have."""

    def is_wanted(table: str) -> bool:
        spellings = table.lower(), table.rpartition(".")[2].lower()
        return any(fnmatch(name, pattern.lower()) for pattern in patterns or ["*"] for name in spellings)

    left_out: list[str] = []
    tables = _of_a_server(url, is_wanted, left_out) if engine_of(url) else _of_a_file(url, is_wanted)
    if not tables:
        raise SourceError(
            f"The database has no {'such table' if patterns else 'tables'} that its user may read."
        )
    names = _source_names(list(tables))
    sources = {names[table]: place | {"table": table} for table in tables}
    joins: dict[str, Json] = {}
    for table, keys in tables.items():
        for key in keys:
            if key.to in names:
                own = joins.setdefault(names[table], {})
                own[_unused(_join_name(key, names[key.to]), own)] = {"to": names[key.to], "on": key.on}
            else:
                left_out.append(f"{table} has a foreign key to {key.to}, which is not among the sources.")
    return {"sources": sources, "joins": joins}, left_out


def _of_a_server(url: str, is_wanted: Callable[[str], bool], left_out: list[str]) -> Tables:
    """A table that cannot be read, such as a broken view, is named in `left_out`."""
    found = {}
    with ExitStack() as connections:
        database = connections.enter_context(connect(url, TIMEOUT_SECONDS))
        for table in filter(is_wanted, database.tables()):
            try:
                found[table] = database.foreign_keys(database.describe(table))
            except SourceError as error:
                if error.retryable:
                    raise
                left_out.append(f"{table} is left out, because it cannot be read.")
                # The failure has ended the transaction.
                connections.close()
                database = connections.enter_context(connect(url, TIMEOUT_SECONDS))
    return found


def _of_a_file(url: str, is_wanted: Callable[[str], bool]) -> Tables:
    kind, _, path = url.partition(":///")
    if kind not in ("sqlite", "duckdb"):
        raise SourceError(
            "Give a SQLite or DuckDB file, or a URL that starts with postgresql://, mariadb:// or trino://."
        )
    try:
        file_status(Path(path))
    except OSError as error:
        raise unreadable(error) from None
    if kind == "sqlite":
        with closing(SqliteReader(Reading(), Path(path))) as reader:
            found = reader.catalogue()
    else:
        with closing(Engine(TIMEOUT_SECONDS, 256)) as engine:
            found = DuckdbReader(Reading(), Path(path), engine).catalogue()
    return {table: [ForeignKey(*key) for key in keys] for table, keys in found.items() if is_wanted(table)}


def _word(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_").lower() or "table"


def _unused(name: str, taken: Collection[str]) -> str:
    return next(
        each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if each not in taken
    )


def _source_names(tables: list[str]) -> dict[str, str]:
    """A table's own name, unless another table or a source of Towline's own has it."""
    short = {table: _word(table.rpartition(".")[2]) for table in tables}
    uses = Counter([*short.values(), *BUILT_IN])
    names, taken = {}, set(BUILT_IN)
    for table in tables:
        is_clear = uses[short[table]] == 1 and not short[table].isdecimal()
        names[table] = _unused(short[table] if is_clear else _word(table), taken)
        taken.add(names[table])
    return names


def _join_name(key: ForeignKey, source: str) -> str:
    """`customer` for a column `customer_id`, which also tells two keys to one table apart."""
    [first, *others] = key.on
    role = re.fullmatch(r"(.+?)(?:_[iI][dD]|Id|ID|_key|_code)", first)
    return _word(role[1]) if role and not others else source
