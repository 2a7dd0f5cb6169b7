from pathlib import Path

import click

from towline.cli.options import data_dir_option, load_database


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_dir_option
def command(file: Path, data_dir: Path | None) -> None:
    """Write the whole database to FILE. The server may keep running."""
    from towline.core.store.copy import back_up

    click.echo(f"Wrote {back_up(load_database(data_dir), file):,} rows to {file}.")
