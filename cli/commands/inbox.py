import click

from towline.cli.acting import Duration, as_this_user
from towline.cli.options import json_option
from towline.cli.output import print_json, print_table


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Read and acknowledge this agent's inbox. TOWLINE_AGENT chooses the identity."""
    if context.invoked_subcommand is None:
        context.invoke(list_items)


@command.command("list")
@click.option("--wait", "wait_seconds", type=Duration(), default="0", help="How long to wait if it is empty.")
@json_option
def list_items(wait_seconds: float, as_json: bool) -> None:
    """List the unread items. They stay until they are acknowledged."""
    answer = as_this_user().call("inbox.list", wait_seconds=wait_seconds)
    if as_json:
        return print_json(answer)
    rows = ((item["id"], item["speaker"], item["thread"], item["text"]) for item in answer["items"])
    return print_table(("Id", "From", "Thread", "Text"), rows, "Nothing is unread.")


@command.command()
@click.argument("ids", nargs=-1, type=int, required=True)
def ack(ids: tuple[int, ...]) -> None:
    """Mark items as read."""
    answer = as_this_user().call("inbox.ack", ids=ids)
    click.echo(f"Acknowledged {answer['acknowledged']} of {len(ids)}.")
