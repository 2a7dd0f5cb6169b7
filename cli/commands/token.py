import click

from towline.cli.acting import local_time
from towline.cli.options import json_option
from towline.cli.output import print_json, print_table
from towline.cli.remote import call


@click.group()
def command() -> None:
    """Create, list, rotate and revoke tokens."""


@command.command()
@click.argument("name")
@click.option("--owner", help="A Slack user id. Only that person and operators can then instruct its agents.")
@click.option("--channel", "channels", multiple=True, help="A channel it may use besides the team channel.")
@click.option("--operator", is_flag=True, help="Give it an operator's rights. Never give this to a model.")
@click.option("--flat-rate", is_flag=True, help="Its usage is on a subscription.")
def create(name: str, owner: str | None, channels: tuple[str, ...], operator: bool, flat_rate: bool) -> None:
    """Print a new token for agents called NAME. It is shown only once."""
    role = "operator" if operator else "agent"
    answer = call("tokens.create", name=name, owner=owner, channels=channels, role=role, flat_rate=flat_rate)
    click.echo(answer["token"])


@command.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens in force."""
    answer = call("tokens.list")
    if as_json:
        return print_json(answer)
    rows = (
        [
            token["token_id"],
            token["name"],
            token["role"],
            token["owner_name"],
            local_time(token["created_at"]),
        ]
        for token in answer["tokens"]
    )
    return print_table(("Id", "Name", "Role", "Owner", "Created"), rows, "No tokens yet.")


@command.command()
@click.argument("token_id", type=int)
def rotate(token_id: int) -> None:
    """Print a new secret for a token. The old one stops working at once."""
    click.echo(call("tokens.rotate", token_id=token_id)["token"])


@command.command()
@click.argument("token_id", type=int)
def revoke(token_id: int) -> None:
    """Withdraw a token."""
    call("tokens.revoke", token_id=token_id)
    click.echo(f"Token {token_id} is revoked.")
