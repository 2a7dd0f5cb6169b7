"""Books usage in a process of its own, where there is too much of it for a hook to keep its agent waiting."""

import os
import sys
import time
from contextlib import suppress

from towline.sdk.errors import ClientError
from towline.sdk.hook import usage
from towline.sdk.hook.link import Link
from towline.sdk.shapes import Json

TIMEOUT_SECONDS = 30
REST_RATIO = 2
"""It rests this many times as long as each call took, which leaves most of the server to running agents."""
MAX_REST_SECONDS = 0.2


def start(cli: str, session_id: str) -> None:
    """It shares no stream or process group with the hook, so the CLI neither waits for it nor ends it."""
    streams = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
    # -P keeps the agent's repository, which is the working folder, out of the import path.
    command = [sys.executable, "-P", "-m", __name__, cli, session_id]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setsid=True)


def book(link: Link, own_session: str, registration: Json, records: list[Json], seconds: float) -> None:
    lent = link.identity if registration["session"] == own_session else None
    request = registration | {"moment": "usage", "usage": records}
    Link(link.url, link.token, lent).event({}, request, seconds)


def _main(cli: str, own_session: str) -> None:
    """What a failure leaves stays on disk, and a later hook starts this again."""
    link = Link.find(cli)
    unread = usage.Unread(cli, link.url, link.token)
    queues = (usage.Backlog(cli, link.url, link.token), unread)
    if not unread.try_to_read():
        return
    os.nice(10)
    # Hooks add to both meanwhile, and start no other reader while this one runs.
    while any(queue.waiting(own_session) for queue in queues):
        for queue in queues:
            for registration, records in queue.batches(own_session):
                started = time.monotonic()
                book(link, own_session, registration, records, TIMEOUT_SECONDS)
                time.sleep(min(REST_RATIO * (time.monotonic() - started), MAX_REST_SECONDS))


if __name__ == "__main__":
    with suppress(ClientError):
        _main(*sys.argv[1:])
