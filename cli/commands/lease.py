import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from towline.cli.acting import (
    Duration,
    as_this_user,
    call_until,
    insist,
    limit_option,
    local_time,
    note,
    note_left_out,
    offset_option,
)
from towline.cli.options import json_option
from towline.cli.output import plain, print_json, print_table
from towline.cli.remote import call

if TYPE_CHECKING:
    from towline.sdk.client import Client

LONGEST_CALL_SECONDS = 3_600


@click.group()
def command() -> None:
    """Hold, list and break leases, or run a command under one."""


def _request_options(function: Callable[..., None]) -> Callable[..., None]:
    shared = click.option("--shared", is_flag=True, help="Let other shared leases be held with it.")
    reason = click.option("--reason", help="Shown to whoever is refused.")
    return shared(reason(function))


def _acquire(
    client: "Client", wait: float, shared: bool, owner: str | None, **request: Any
) -> dict[str, Any]:
    # Two jobs of one user on one host have one identity, and must still keep each other out.
    request |= {"mode": "shared" if shared else "exclusive", "owner": owner or f"job-{secrets.token_hex(6)}"}
    deadline = time.monotonic() + wait
    answer = client.call("leases.acquire", **request)
    if answer["status"] == "held" and wait:
        note(f"Waiting. {answer['message']}")
    while answer["status"] == "held" and (left := deadline - time.monotonic()) > 0:
        request["wait_seconds"] = min(left, LONGEST_CALL_SECONDS)
        answer = call_until(deadline, client, "leases.acquire", **request)
    return answer


@command.command()
@click.argument("resources", nargs=-1, required=True)
@click.option("--ttl", "ttl_seconds", type=Duration(), help="How long it lasts. [default: 10m]")
@click.option("--wait", type=Duration(), default="0", help="How long to queue for it.")
@click.option("--owner", help="Names this job. Asking again with the same owner renews the lease.")
@_request_options
@json_option
def acquire(as_json: bool, **request: Any) -> None:
    """Lease RESOURCES, all or none, and print the lease's id. Exits with 75 if they are held."""
    answer = _acquire(as_this_user(), **request)
    insist(answer, "granted", as_json)
    if not as_json:
        note(f"Held until {local_time(answer['expires_at'])}.")
        click.echo(answer["lease_id"])


@command.command()
@click.argument("lease_id", type=int)
@click.option("--ttl", "ttl_seconds", type=Duration(), help="From now. [default: its last TTL]")
def renew(**request: Any) -> None:
    """Extend a lease of yours."""
    answer = as_this_user().call("leases.renew", **request)
    click.echo(f"Held until {local_time(answer['expires_at'])}.")


@command.command()
@click.argument("lease")
@click.option("--owner", help="With a resource: only this job's lease.")
def release(lease: str, owner: str | None) -> None:
    """Give up a lease of yours. LEASE is its id or its resource."""
    is_id = lease.isascii() and lease.isdigit() and len(lease) == 16
    which = {"lease_id": int(lease)} if is_id else {"resource": lease, "owner": owner, "any_owner": not owner}
    answer = as_this_user().call("leases.release", **which)
    click.echo(plain(answer.get("message") or f"Released {', '.join(answer['resources'])}."))


@command.command()
@click.argument("lease_id", type=int)
@click.argument("fencing_token", type=int)
def check(**request: int) -> None:
    """Exit with 0 if the lease is in force under this fencing token, and with 1 if not."""
    if not call("leases.check", **request)["valid"]:
        raise click.ClickException("The lease is not in force under that fencing token.")
    click.echo("The lease is in force.")


@command.command("list")
@click.argument("search", metavar="[RESOURCE]", required=False)
@click.option("--holder", help="Only this identity's.")
@limit_option
@offset_option
@json_option
def list_leases(as_json: bool, **filters: Any) -> None:
    """List the leases in force and who is waiting, or those that overlap or contain RESOURCE."""
    answer = call("leases.list", **filters)
    if as_json:
        return print_json(answer)

    def shown(row: dict[str, Any], moment: str) -> list[object]:
        return [
            row["resource"],
            row["label"],
            row["owner"],
            row["mode"],
            local_time(row[moment]),
            row["reason"],
        ]

    rows = ([lease["lease_id"], *shown(lease, "expires_at")] for lease in answer["leases"])
    print_table(
        ("Id", "Resource", "Holder", "Owner", "Mode", "Expires", "Reason"), rows, "No leases are held."
    )
    if answer["waiters"]:
        click.echo()
        rows = (shown(waiter, "since") for waiter in answer["waiters"])
        print_table(("Waiting for", "Waiter", "Owner", "Mode", "Since", "Reason"), rows)
    return note_left_out(len(answer["leases"]), answer["total"])


@command.command("break")
@click.argument("lease_id", type=int)
@click.option("--reason", help="Logged, and told to the holder.")
def break_lease(**request: Any) -> None:
    """Take a lease away from its holder. For operators."""
    answer = call("leases.break", **request)
    text = (
        answer.get("message") or f"Broke the lease of {answer['label']} on {', '.join(answer['resources'])}."
    )
    click.echo(plain(text))


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("name", required=False)
@click.argument("value", type=int, required=False)
@json_option
def priority(name: str | None, value: int | None, as_json: bool) -> None:
    """List priorities. With NAME, set its priority to VALUE, or without one leave it to the config."""
    answer = call("leases.set_priority", name=name, priority=value) if name else call("leases.priorities")
    if as_json:
        return print_json(answer)
    return print_table(
        ("Name", "Priority"), sorted(answer["priorities"].items()), "Every name has priority 0."
    )


@command.command()
@click.argument("resource")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--also", multiple=True, help="Another resource to hold with it.")
@click.option(
    "--ttl", type=Duration(), default="60s", show_default=True, help="How long it outlives a crash."
)
@click.option("--wait", type=Duration(), help="Give up after this long. [default: never]")
@_request_options
def run(
    resource: str,
    words: tuple[str, ...],
    also: tuple[str, ...],
    ttl: float,
    wait: float | None,
    **request: Any,
) -> None:
    """Wait for RESOURCE, run COMMAND while renewing the lease, then release it.

    Exits with the command's code, or with 75 if the lease was not granted, or was lost meanwhile.
    """
    from towline.cli.leased_command import run_leased

    client = as_this_user()
    # The command's arguments may hold secrets, so only the program is named.
    request["reason"] = request["reason"] or f"running {Path(words[0]).name}"
    patience = float("inf") if wait is None else wait
    lease = _acquire(client, patience, owner=None, resources=[resource, *also], ttl_seconds=ttl, **request)
    insist(lease, "granted")
    raise click.exceptions.Exit(run_leased(client, lease, words))
