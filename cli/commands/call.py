import json
import re

import click

from towline.cli.output import print_json
from towline.cli.remote import call


@click.command()
@click.argument("operation")
@click.argument("body", default="{}")
def command(operation: str, body: str) -> None:
    """Call any OPERATION with a JSON object, and print its answer."""
    if not re.fullmatch(r"[\w.-]+", operation):
        raise click.BadParameter("must be a name such as agents.list", param_hint="OPERATION")
    try:
        arguments = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON: {error}", param_hint="BODY") from None
    if not isinstance(arguments, dict):
        raise click.BadParameter("must be a JSON object", param_hint="BODY")
    print_json(call(operation, **arguments))
