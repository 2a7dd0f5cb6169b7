from pathlib import Path

import click

from towline.cli.options import data_dir_option, load_settings


@click.command()
@click.argument("url", envvar="TOWLINE_DATABASE_URL")
@data_dir_option
def command(url: str, data_dir: Path | None) -> None:
    """Copy a stopped server's SQLite database, whole, into the empty PostgreSQL database at URL."""
    from towline.core.store.copy import move
    from towline.core.store.postgres import Postgres
    from towline.core.store.sqlite import FILE_NAME, Sqlite

    source = Sqlite(load_settings(data_dir).data_dir / FILE_NAME)
    rows = move(source, Postgres(url))
    click.echo(f"Copied {rows:,} rows. Set TOWLINE_DATABASE_URL and start the server.")
    click.echo(f"{source.path} is unchanged, and no longer needed.")
