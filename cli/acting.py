"""What the commands that act as an agent share: an identity, durations and times."""

import os
import re
import time
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from towline.cli.output import plain, print_json
from towline.cli.remote import connect

if TYPE_CHECKING:
    from towline.sdk.client import Client

TRY_AGAIN = 75
"""The exit code for "not now", as in sysexits.h."""

RECONNECT_SECONDS = 1

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3_600, "d": 86_400}


class Duration(click.ParamType[float]):
    """Seconds, from `90`, `30s`, `15m`, `2h` or `1d`."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not (match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd]?)", str(value).lower())):
            self.fail(f"{value!r} is not a duration such as 30s, 15m, 2h or 1d.", param, ctx)
        return float(match[1]) * _UNITS[match[2]]


def as_this_user() -> "Client":
    """A client whose identity, and so whose inbox, is the same for each command of this user on this host."""
    return connect(f"cli-{os.getuid()}")


def call_until(deadline: float, client: "Client", operation: str, /, **request: Any) -> dict[str, Any]:
    """Make a waiting call, and make it again if the server is away, up to a `time.monotonic` deadline."""
    from towline.sdk.errors import ClientError

    told = False
    while True:
        try:
            return client.call(operation, **request)
        except ClientError as error:
            left = deadline - time.monotonic() - RECONNECT_SECONDS
            if not error.retryable or left <= 0:
                raise
            if not told:
                note(f"{error} Trying again.")
            told, request["wait_seconds"] = True, min(request["wait_seconds"], left)
            time.sleep(RECONNECT_SECONDS)


def local_time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}"


def note(text: str) -> None:
    """Say something on standard error, which leaves standard output to scripts."""
    click.echo(plain(text), err=True)


def note_left_out(shown: int, total: int) -> None:
    if total > shown:
        note(f"Showing {shown} of {total}. Use a filter, --limit or --offset for the rest.")


def insist(answer: dict[str, Any], status: str, as_json: bool = False) -> None:
    """Print the answer if JSON is wanted. Unless it has this status, give its reason and exit."""
    if as_json:
        print_json(answer)
    if answer["status"] != status:
        note(answer["message"])
        raise click.exceptions.Exit(TRY_AGAIN)


limit_option = click.option("--limit", type=int, help="Show at most this many. [default: 200]")
offset_option = click.option("--offset", type=int, help="Skip this many first.")
