import click

from towline.cli.commands.query import settle
from towline.cli.options import json_option
from towline.cli.output import plain
from towline.cli.remote import call

_VERDICTS = {
    "match": "The same plan on the same data gives the same result.",
    "data_changed": "The data has changed since that answer.",
    "reading_changed": "The data is the same, but it is no longer read as it was for that answer. Ask again.",
    "mismatch": "The data is the same, but the result is not. Do not rely on that answer.",
}


@click.command()
@click.argument("replay_hash", metavar="HASH")
@json_option
def command(replay_hash: str, as_json: bool) -> None:
    """Run one of the server's answers again. Exits with 1 unless it matches."""
    answer = call("query.replay", hash=replay_hash.strip().lower())
    if settle(answer, as_json):
        click.echo(f"{answer['replay']}: {_VERDICTS[answer['replay']]}\n{plain(answer['explanation'])}")
    if answer["replay"] != "match":
        raise click.exceptions.Exit(1)
