import click

from towline.cli.options import json_option
from towline.cli.output import print_json
from towline.cli.remote import call


@click.command()
@click.argument("agent")
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
@click.option("--thread", help="Write in this thread: its id, a Slack ts or a permalink.")
@json_option
def command(agent: str, words: tuple[str, ...], thread: str | None, as_json: bool) -> None:
    """As an operator, send a message to an AGENT, by name or identity. Agents use `towline post --to`."""
    answer = call("messages.tell", to=agent, text=" ".join(words), thread=thread)
    if as_json:
        return print_json(answer)
    return click.echo(
        f"Sent to {', '.join(answer['recipients'])}. Read replies with: towline thread {answer['thread']}"
    )
