"""The `towline` command."""

import atexit
import gc
import io
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from towline.cli import commands

COMMANDS = (
    "agent",
    "approval",
    "backup",
    "budget",
    "call",
    "conflicts",
    "connect",
    "dashboard",
    "decision",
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
    "search",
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

NEEDS_THE_SERVER = (
    "This is Towline's small client, and that needs the whole product. Run it on the server's machine, or "
    "install the package `towline` in place of `towline-client`: run `pip install .` in a clone of it."
)


class Commands(click.Group):
    """Imports only the subcommand that runs, and prints our own failures without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The process begins here. Most commands are over in less time than their imports take."""
        # Imports make many objects that are no garbage. Python would search them often, and again at exit.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        # httpx would load a command line of its own, and with it rich and pygments where they are installed.
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except ModuleNotFoundError:
            if find_spec("towline.cli.server") is None:
                raise click.ClickException(NEEDS_THE_SERVER) from None
            raise
        except OSError as error:
            # Click ends quietly when the reader of a pipe has gone.
            if isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(str(error)) from None
        except Exception as error:
            from towline.core.base.errors import TowlineError
            from towline.sdk.errors import ClientError

            if isinstance(error, TowlineError | ClientError):
                raise click.ClickException(str(error)) from None
            raise


def _show_version(ctx: click.Context, option: click.Parameter, is_wanted: bool) -> None:
    if is_wanted:
        from towline.sdk.versions import own_version

        click.echo(f"towline, version {own_version()}")
        ctx.exit()


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version.",
)
def main() -> None:
    """Coordination, spend control and governed queries for fleets of AI agents."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
