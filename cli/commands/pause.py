from typing import Any

import click

from towline.cli.books.terms import Seconds, say
from towline.cli.remote import call


@click.command()
@click.argument("agent", required=False)
@click.option("--reason", help="Shown to the team and to the agents.")
@click.option("--for", "duration_seconds", type=Seconds(), help="[default: until `towline resume`]")
def command(**arguments: Any) -> None:
    """Stop new work for the fleet, or for AGENT, a name or an identity. Running work goes on."""
    say(call("fleet.pause", **arguments)["message"])
