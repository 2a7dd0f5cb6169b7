"""Copies a whole database, of either kind, into an empty one: backups, restores and moves."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, MetaData, Table, insert, inspect, select
from sqlalchemy.exc import DBAPIError

from towline.core.base.errors import Conflict, Invalid, Unavailable
from towline.core.store import migrate
from towline.core.store.database import Database
from towline.core.store.schema import is_full_text_index
from towline.core.store.sqlite import Sqlite

ROWS_AT_A_TIME = 1_000


def copy(source: Database, target: Database) -> int:
    """Copy one snapshot in one transaction, at the source's own schema. Return the number of rows."""
    _require_file(source)
    try:
        with source.engine(writable=False).begin() as reader:
            if (revision := migrate.stored_revision(reader)) is None:
                raise Invalid("The source is not a Towline database. Nothing was copied.")
            with _locked(target), target.engine().begin() as writer:
                tables = create_tables(writer, revision)
                return sum(fill(writer, table, rows_of(reader, table)) for table in tables)
    except DBAPIError as error:
        raise Unavailable(f"Nothing was copied: {error.orig}") from None


def move(source: Sqlite, target: Database) -> int:
    """Copy while no server runs on the source, since it would take writes that the copy never sees."""
    _require_file(source)
    with _locked(source):
        return copy(source, target)


def back_up(source: Database, path: Path) -> int:
    """Write a SQLite file that only its owner reads. It appears whole or not at all."""
    try:
        if path.exists():
            raise Conflict(f"{path} already exists. Choose another name.")
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Sqlite(Path(folder) / "backup.db")
            rows = copy(source, draft)
            draft.path.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from None
    return rows


def create_tables(writer: Connection, revision: str) -> list[Table]:
    """Give an unused database the schema of a revision. Return its tables, in an order to fill them in."""
    if migrate.stored_revision(writer) is not None:
        raise Conflict(
            "The target already holds a Towline database. Use an empty database or a new data folder. "
            "Nothing was copied."
        )
    not_ours = {*inspect(writer).get_table_names(), "alembic_version"}
    migrate.run_up_to(revision, writer)
    schema = MetaData()
    schema.reflect(writer, only=lambda name, _: name not in not_ours and not is_full_text_index(name))
    return schema.sorted_tables


def rows_of(reader: Connection, table: Table) -> Iterator[Mapping[Any, Any]]:
    with reader.execute(select(table), execution_options={"yield_per": ROWS_AT_A_TIME}) as rows:
        yield from rows.mappings()


def fill(writer: Connection, table: Table, rows: Iterable[Mapping[Any, Any]]) -> int:
    count, remaining = 0, iter(rows)
    while some := list(islice(remaining, ROWS_AT_A_TIME)):
        writer.execute(insert(table), some)
        count += len(some)
    return count


def _require_file(source: Database) -> None:
    if isinstance(source, Sqlite) and not os.access(source.path, os.R_OK):
        raise Invalid(f"There is no database that this user can read at {source.path}. Check --data-dir.")


@contextmanager
def _locked(database: Database) -> Iterator[None]:
    try:
        database.lock()
    except OSError as error:
        raise Invalid(f"Cannot use {error.filename}: {error.strerror}.") from None
    try:
        yield
    finally:
        database.unlock()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
