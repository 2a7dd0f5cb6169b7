"""What would keep `towline serve` from starting here. It takes no lock and changes no data."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import click
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from towline.adapters.http.guard import is_loopback
from towline.cli.doctor.finding import Finding
from towline.cli.options import load_config, load_settings
from towline.cli.remote import local_server
from towline.core.base.errors import CannotStart
from towline.core.base.settings import Settings
from towline.core.store import migrate
from towline.core.store.database import Database, choose
from towline.core.store.sqlite import Sqlite

_RESTORE = "Load a backup into a new data folder with `towline restore`."
_MAY_CREATE = "SELECT has_schema_privilege(current_schema(), 'CREATE')"


def check(url: str, data_dir: Path | None, config_path: Path | None) -> Iterator[Finding]:
    if not (data_dir or config_path or _is_local(url)):
        yield Finding("database", "note", "Run `towline doctor` on the server's machine to check it.")
        return
    try:
        load_config(config_path)
        yield Finding("config", "ok", "Nothing in it would stop a server.")
    except CannotStart as error:
        yield Finding("config", "fault", str(error))
    if data_dir is None and not os.environ.get("TOWLINE_DATA_DIR"):
        data_dir = Path(local_server()["data_dir"])
    try:
        yield Finding("database", "ok", _database(load_settings(data_dir)))
    except click.ClickException as error:
        yield Finding("settings", "fault", error.message)
    except CannotStart as error:
        yield Finding("database", "fault", str(error))
    yield Finding("server", "note", "Tokens, Slack and sources are checked once it runs.")


def _is_local(url: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(url).hostname or "")
    return False


def _database(settings: Settings) -> str:
    database = choose(settings)
    return _sqlite(database) if isinstance(database, Sqlite) else _postgres(database)


def _sqlite(database: Sqlite) -> str:
    path = database.path
    folder = next(parent for parent in path.parents if os.access(parent, os.F_OK))
    exists = os.access(path, os.F_OK)
    if not (folder.is_dir() and os.access(folder, os.W_OK) and (not exists or os.access(path, os.W_OK))):
        raise CannotStart(f"This user cannot write {path}. Mend its folder, or choose another --data-dir.")
    if not exists:
        return f"There is none yet. The first start makes {path}."
    try:
        with database.engine(writable=False).begin() as connection:
            if (verdict := connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()) != "ok":
                raise CannotStart(f"{path} is damaged ({' '.join(str(verdict).split())}). {_RESTORE}")
            return f"{path} is sound. {_schema(connection)}"
    except DBAPIError as error:
        raise CannotStart(f"{path} cannot be read ({error.orig}). {_RESTORE}") from None


def _postgres(database: Database) -> str:
    try:
        with database.engine(writable=False).begin() as connection:
            is_current = migrate.stored_revision(connection) == migrate.revisions()[-1]
            if not (is_current or connection.exec_driver_sql(_MAY_CREATE).scalar()):
                raise CannotStart("This role may not create tables. Make it the database's owner.")
            return f"PostgreSQL answers. {_schema(connection)}"
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise CannotStart(
            f"PostgreSQL cannot be used ({cause}). Start it, or correct TOWLINE_DATABASE_URL."
        ) from None


def _schema(connection: Connection) -> str:
    if migrate.stored_revision(connection) == migrate.revisions()[-1]:
        return "Its schema is current."
    return "The next start brings its schema up to date."
