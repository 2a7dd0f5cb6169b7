"""Brings a database to this program's schema, with one Alembic history for both databases."""

from pathlib import Path

from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError

from towline.core.errors import CannotStart
from towline.core.store.database import Database

FOLDER = Path(__file__).parent / "migrations"


def revisions() -> list[str]:
    """Oldest first. A migration's file name begins with its revision."""
    return sorted(path.name[:4] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def stored_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    return revision


def upgrade(database: Database) -> None:
    """Migrate in one transaction that excludes other writers, so replicas starting together do it once."""
    try:
        with database.engine().begin() as connection:
            stored = stored_revision(connection)
            if stored is not None and stored not in revisions():
                raise CannotStart(
                    f"The database has schema {stored}, which is newer than this program's "
                    f"({revisions()[-1]}). Upgrade Towline. Nothing was changed."
                )
            if stored != revisions()[-1]:
                _run_alembic(connection)
    except DBAPIError as error:
        raise CannotStart(f"Cannot open the database: {error.orig}") from None


def _run_alembic(connection: Connection) -> None:
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
