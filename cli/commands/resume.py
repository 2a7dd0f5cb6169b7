import click

from towline.cli.books.terms import say
from towline.cli.remote import call


@click.command()
@click.argument("agent", required=False)
def command(agent: str | None) -> None:
    """End the pause of the fleet, or of AGENT."""
    say(call("fleet.resume", agent=agent)["message"])
