from pathlib import Path

import click

from towline.cli.options import data_dir_option, load_database


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_dir_option
def command(file: Path, data_dir: Path | None) -> None:
    """Load a backup into a new data folder, or into the empty database at TOWLINE_DATABASE_URL."""
    from towline.core.store.copy import copy
    from towline.core.store.sqlite import Sqlite

    click.echo(f"Restored {copy(Sqlite(file), load_database(data_dir)):,} rows.")
