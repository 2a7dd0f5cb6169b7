from pathlib import Path

import click

from towline.cli.commands.query import local_options, put_question, reading_option, settle
from towline.cli.output import plain


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="[FILE] QUESTION")
@reading_option
@local_options
def command(
    words: tuple[str, ...],
    readings: tuple[str, ...],
    config: Path | None,
    settings: tuple[str, ...],
    as_json: bool,
) -> None:
    """Check a question and say what it would do, without running it."""
    _, answer = put_question("query.explain", words, config, settings, readings)
    if settle(answer, as_json):
        click.echo(plain(answer["explanation"]))
