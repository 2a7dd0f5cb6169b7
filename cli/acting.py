"""What the commands that act as an agent share: an identity, durations and times."""

import getpass
import os
import re
import sys
import time
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from towline.cli.output import plain, print_json
from towline.cli.remote import connect
from towline.core.base.units import Misread, read_duration

if TYPE_CHECKING:
    from towline.sdk.client import Client

TRY_AGAIN = 75
"""The exit code for "not now", as in sysexits.h."""

RECONNECT_SECONDS = 1


class Duration(click.ParamType[float]):
    """Seconds, from `30s`, `1h30m` or `2 days`. On a command line, a bare number is seconds too."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
            return float(text)
        try:
            found = read_duration(text)
        except Misread:
            found = None
        if found is None or found[1]:
            self.fail(f"{value!r} is not a duration such as 30s, 15m, 2h or 1d.", param, ctx)
        return float(found[0])


def as_this_user() -> "Client":
    """A client whose identity, and so whose inbox, is the same for each command of this user on this host."""
    return connect(f"cli-{getpass.getuser() if sys.platform == 'win32' else os.getuid()}")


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
