"""Copies a whole database, of either kind, into an empty one: backups, restores and moves."""

import tempfile
from pathlib import Path

from sqlalchemy import Connection, MetaData, insert, select
from sqlalchemy.exc import DBAPIError

from towline.core.errors import Conflict, Invalid, Unavailable
from towline.core.store import migrate
from towline.core.store.database import Database
from towline.core.store.sqlite import Sqlite

ROWS_AT_A_TIME = 5_000


def copy(source: Database, target: Database) -> int:
    """Copy one snapshot in one transaction, at the source's own schema. Return the number of rows."""
    if isinstance(source, Sqlite) and not source.path.is_file():
        raise Invalid(f"There is no database at {source.path}.")
    target.claim()
    try:
        with source.engine(writable=False).begin() as reader, target.engine().begin() as writer:
            return _copy_rows(reader, writer)
    except DBAPIError as error:
        raise Unavailable(f"Nothing was copied: {error.orig}") from None
    finally:
        target.release()


def back_up(source: Database, path: Path) -> int:
    """Write a SQLite file that only its owner reads. It appears whole or not at all."""
    if path.exists():
        raise Conflict(f"{path} already exists. Choose another name.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Sqlite(Path(folder) / "backup.db")
            rows = copy(source, draft)
            draft.path.replace(path)
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from None
    return rows


def _copy_rows(reader: Connection, writer: Connection) -> int:
    revision = migrate.stored_revision(reader)
    if revision is None:
        raise Invalid("That is not a Towline database. Nothing was copied.")
    if migrate.stored_revision(writer) is not None:
        raise Conflict(
            "The target already holds a Towline database. Use an empty database or a new data folder. "
            "Nothing was copied."
        )
    migrate.run_up_to(revision, writer)
    # Only Towline's tables exist in a SQLite file; PostgreSQL's schema may hold somebody else's too.
    schema = MetaData()
    schema.reflect(reader if reader.dialect.name == "sqlite" else writer)
    copied = 0
    for table in schema.sorted_tables:
        if table.name != "alembic_version":
            rows = reader.execute(select(table), execution_options={"yield_per": ROWS_AT_A_TIME})
            for some in rows.partitions():
                writer.execute(insert(table), [row._asdict() for row in some])
                copied += len(some)
    return copied
