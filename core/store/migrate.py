"""Brings a database to this program's schema, with one Alembic history for both databases."""

from pathlib import Path

from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError

from towline.core.base.errors import CannotStart
from towline.core.store.database import Database

FOLDER = Path(__file__).parent / "migrations"


def revisions() -> list[str]:
    """Oldest first. A migration's file name begins with its revision."""
    return sorted(path.name[:4] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def stored_revision(connection: Connection) -> str | None:
    """None for a database that Towline has never used. One from a later release is refused."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    stored: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if stored is not None and stored not in revisions():
        raise CannotStart(
            f"The database has schema {stored}, which is newer than this program's ({revisions()[-1]}). "
            "Upgrade Towline. Nothing was changed."
        )
    return stored


def upgrade(database: Database) -> None:
    """Migrate in one transaction that excludes other writers, so replicas starting together do it once."""
    try:
        with database.engine().begin() as connection:
            if stored_revision(connection) != revisions()[-1]:
                run_up_to(revisions()[-1], connection)
    except DBAPIError as error:
        raise CannotStart(f"Cannot open the database: {error.orig}") from None


def run_up_to(revision: str, connection: Connection) -> None:
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, revision)
