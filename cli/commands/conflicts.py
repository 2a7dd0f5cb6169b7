from typing import Any

import click

from towline.cli.acting import limit_option, offset_option
from towline.cli.options import json_option
from towline.cli.output import print_json, print_table
from towline.cli.remote import call


@click.command()
@click.argument("project", metavar="[REPOSITORY]", required=False)
@limit_option
@offset_option
@json_option
def command(as_json: bool, **filters: Any) -> None:
    """List the unmerged changes that will collide, everywhere or in one repository such as acme/api."""
    answer = call("conflicts.list", **filters)
    if as_json:
        return print_json(answer)
    rows = (
        (each["project"], each["path"], side["branch"], side["identity"], side["task_id"], side["does"])
        for each in answer["conflicts"]
        for side in each["sides"]
    )
    print_table(("Repository", "File", "Branch", "Agent", "Task", "Does"), rows, "No conflict is known.")
    if answer["shared"]:
        click.echo("\nChanged on several branches, without a conflict:")
        shared = ((each["project"], each["path"], ", ".join(each["branches"])) for each in answer["shared"])
        print_table(("Repository", "File", "Branches"), shared)
    if answer["total"] > len(answer["conflicts"]) or answer["total_shared"] > len(answer["shared"]):
        counts = f"Conflicts: {answer['total']:,}. Shared files: {answer['total_shared']:,}."
        click.echo(f"\n{counts} Use --limit or --offset to see the others.")
    return None
