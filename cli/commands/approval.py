from typing import Any

import click

from towline.cli.options import json_option
from towline.cli.output import plain, print_json
from towline.cli.remote import call

approval_argument = click.argument("approval_id", type=int, metavar="ID")


@click.group()
def command() -> None:
    """See and answer the permissions and questions that wait for you."""


@command.command("list")
@json_option
def list_approvals(as_json: bool) -> None:
    """Show each in full, oldest first."""
    answer = call("approvals.list")
    if as_json:
        return print_json(answer)
    for each in answer["approvals"]:
        tool = f" to use {each['tool']}" if each["tool"] and each["kind"] == "permission" else ""
        click.secho(plain(f"{each['approval_id']}  {each['identity']}: {each['kind']}{tool}"), bold=True)
        lines = [*each["text"].split("\n"), *(f"- {option}" for option in each["options"])]
        if not each["whole"]:
            lines.append("(This is not all of it, so it can only be denied.)")
        for line in lines:
            click.echo(f"    {plain(line)}")
    if not answer["approvals"]:
        click.echo("No permission or question waits for you.")
    return None


@command.command()
@approval_argument
def allow(approval_id: int) -> None:
    """Allow a permission."""
    _answer(approval_id=approval_id, allow=True)


@command.command()
@approval_argument
@click.argument("reason", nargs=-1)
def deny(approval_id: int, reason: tuple[str, ...]) -> None:
    """Deny a permission, or decline a question. The agent reads the REASON."""
    _answer(approval_id=approval_id, allow=False, answer=" ".join(reason) or None)


@command.command()
@approval_argument
@click.argument("text", nargs=-1, required=True)
def answer(approval_id: int, text: tuple[str, ...]) -> None:
    """Answer a question."""
    _answer(approval_id=approval_id, answer=" ".join(text))


def _answer(**arguments: Any) -> None:
    click.echo(f"You {call('approvals.answer', **arguments)['state']} it.")
