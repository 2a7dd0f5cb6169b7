import click

from towline.cli.output import plain
from towline.cli.remote import call


@click.command()
@click.argument("target", metavar="AGENT | task ID | fleet")
@click.argument("task_id", type=int, required=False, metavar="")
@click.option("--reason", help="Shown to the team and to the agents.")
def command(target: str, task_id: int | None, reason: str | None) -> None:
    """End running turns at their next step. AGENT is a name or an identity."""
    if (target == "task") != (task_id is not None):
        raise click.UsageError("Name one agent, `task ID` or `fleet`.")
    agent = None if target in ("task", "fleet") else target
    done = call("agents.stop", agent=agent, task_id=task_id, reason=reason)
    for each in done["tasks"]:
        click.echo(f"Stopped task {each}.")
    for identity in done["stopping"]:
        click.echo(plain(f"Stopping {identity} at its next step."))
    if not done["stopping"]:
        click.echo("No turn is running. To keep new ones from starting, use `towline pause`.")
