"""The `towline` command."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from towline.cli import commands

COMMANDS = (
    "agent",
    "approval",
    "backup",
    "budget",
    "call",
    "connect",
    "dashboard",
    "demo",
    "disconnect",
    "doctor",
    "explain",
    "gate",
    "inbox",
    "lease",
    "ledger",
    "manifest",
    "mcp",
    "move-to-postgres",
    "pause",
    "post",
    "query",
    "replay",
    "restore",
    "resume",
    "serve",
    "sources",
    "spend",
    "status",
    "stop",
    "task",
    "tell",
    "thread",
    "token",
    "work",
)
"""Each is the `command` of its module in `cli/commands`."""


class Commands(click.Group):
    """Imports only the subcommand that runs, and prints our own failures without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            from towline.core.base.errors import TowlineError
            from towline.sdk.errors import ClientError

            if isinstance(error, TowlineError | ClientError):
                raise click.ClickException(str(error)) from None
            raise


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="towline")
def main() -> None:
    """Coordination, spend control and governed queries for fleets of AI agents."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
