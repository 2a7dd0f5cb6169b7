import click

from towline.cli.acting import as_this_user, local_time, note_left_out, offset_option
from towline.cli.options import json_option
from towline.cli.output import plain, print_json
from towline.cli.remote import call

decision_argument = click.argument("decision_id", type=int, metavar="ID")
project_option = click.option("--project", help="The repository, as owner/name. [default: the whole team]")
thread_option = click.option("--thread", help="Where it was discussed: a thread's id, Slack ts or permalink.")


@click.group()
def command() -> None:
    """List, make, propose and withdraw the decisions that new agents are told."""


@command.command("list")
@click.option("--project", help="Only the team's and this project's.")
@click.option("--limit", type=int, help="Show at most this many. [default: 50]")
@offset_option
@json_option
def list_decisions(project: str | None, limit: int | None, offset: int | None, as_json: bool) -> None:
    """Show each in full, newest first."""
    answer = call("decisions.list", project=project, limit=limit, offset=offset)
    if as_json:
        return print_json(answer)
    for each in answer["decisions"]:
        by = f"{each['state']} by {each['made_by'] or each['proposed_by']}, {local_time(each['at'])}"
        click.secho(plain(f"{each['decision_id']}  for {each['project'] or 'the team'}, {by}"), bold=True)
        for line in each["text"].splitlines():
            click.echo(f"    {plain(line)}")
    if not answer["total"]:
        click.echo("Nothing has been decided.")
    return note_left_out(len(answer["decisions"]), answer["total"])


@command.command()
@click.argument("text", nargs=-1)
@click.option("--message", help="Mark this message: its id, Slack ts or permalink.")
@project_option
@thread_option
def make(text: tuple[str, ...], message: str | None, project: str | None, thread: str | None) -> None:
    """As an operator, record a decision."""
    made = call(
        "decisions.make", text=" ".join(text) or None, message=message, project=project, thread=thread
    )
    click.echo(f"Decision {made['decision_id']} is made.")


@command.command()
@click.argument("text", nargs=-1, required=True)
@project_option
@thread_option
def propose(text: tuple[str, ...], project: str | None, thread: str | None) -> None:
    """Ask in Slack that a person make this decision."""
    found = as_this_user().call("decisions.propose", text=" ".join(text), project=project, thread=thread)
    click.echo(f"Decision {found['decision_id']} is {found['state']}.")


@command.command()
@decision_argument
def accept(decision_id: int) -> None:
    """As an operator, make a decision that was proposed."""
    call("decisions.accept", decision_id=decision_id)
    click.echo(f"Decision {decision_id} is made.")


@command.command()
@decision_argument
def withdraw(decision_id: int) -> None:
    """As an operator, withdraw a decision or decline a proposal."""
    call("decisions.withdraw", decision_id=decision_id)
    click.echo(f"Decision {decision_id} is gone.")
