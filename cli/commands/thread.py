import click

from towline.cli.acting import as_this_user
from towline.cli.options import json_option
from towline.cli.output import plain, print_json


@click.command()
@click.argument("thread", required=False)
@click.option("--channel", help="A channel's id or name. [default: the team channel]")
@click.option("--max-tokens", type=int, default=8_000, show_default=True, help="How much to show.")
@json_option
def command(thread: str | None, channel: str | None, max_tokens: int, as_json: bool) -> None:
    """Print a THREAD, by id, Slack ts or permalink, or without one the channel's recent talk."""
    answer = as_this_user().call("threads.context", thread=thread, channel=channel, max_tokens=max_tokens)
    if as_json:
        return print_json(answer)
    return click.echo(plain(answer["prompt"]).rstrip() or "No messages yet.")
