"""Runs a command for as long as a lease is held, and no longer."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from towline.cli.acting import TRY_AGAIN, note
from towline.sdk.client import Client
from towline.sdk.errors import ClientError

MAX_RENEWAL_GAP_SECONDS = 5.0
MAX_GRACE_SECONDS = 10.0
POLL_SECONDS = 0.05
FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Keeper:
    """Renews a lease, and knows until when it is certainly held, by this machine's own clock."""

    def __init__(self, client: Client, lease: dict[str, Any]) -> None:
        self._client, self._lease_id, self._ttl = client, lease["lease_id"], lease["ttl_seconds"]
        self.grace = min(self._ttl / 4, MAX_GRACE_SECONDS)
        self.held_until = 0.0
        self.refusal: str | None = None
        self.finished = threading.Event()

    def renew(self) -> None:
        asked_at = time.monotonic()
        self._client.call("leases.renew", lease_id=self._lease_id)
        self.held_until = asked_at + self._ttl

    def keep_renewing(self) -> None:
        while not self.finished.wait(min(self._ttl / 4, MAX_RENEWAL_GAP_SECONDS)):
            try:
                self.renew()
            except ClientError as error:
                if not error.retryable:
                    self.refusal = str(error)
                    return

    @property
    def loss(self) -> str | None:
        """Why the command must stop. It is told while there is still time for it to do so."""
        overdue = time.monotonic() > self.held_until - self.grace
        return self.refusal or ("Towline could not be reached to renew it." if overdue else None)


def run_leased(client: Client, lease: dict[str, Any], command: Sequence[str]) -> int:
    """Run the command, release the lease, and return the exit code as a shell would."""
    keeper = Keeper(client, lease)
    client.endpoint.retries, client.endpoint.timeout_seconds = 1, max(keeper.grace, 1)
    try:
        # The grant may have come at any moment of a long wait, so only a renewal says how long is left.
        keeper.renew()
        threading.Thread(target=keeper.keep_renewing, daemon=True).start()
        return _supervise(command, lease, keeper)
    finally:
        keeper.finished.set()
        try:
            client.call("leases.release", lease_id=lease["lease_id"])
        except ClientError as error:
            note(f"The lease could not be released, so it is left to expire. {error}")


def _supervise(command: Sequence[str], lease: dict[str, Any], keeper: Keeper) -> int:
    given = {"TOWLINE_LEASE_ID": str(lease["lease_id"]), "TOWLINE_FENCING_TOKEN": str(lease["fencing_token"])}
    try:
        # In a group of its own, so that all that it starts can be stopped with it.
        child = subprocess.Popen(command, env=os.environ | given, start_new_session=True)
    except OSError as error:
        note(f"Cannot run {command[0]}: {error.strerror}.")
        return 127 if isinstance(error, FileNotFoundError) else 126
    for number in FORWARDED:
        signal.signal(number, lambda received, _: _signal_group(child, received))
    # Ctrl-Z would stop the renewals but not the command.
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    with _killed_if_we_die(child):
        while not (loss := keeper.loss):
            with suppress(subprocess.TimeoutExpired):
                code = child.wait(POLL_SECONDS)
                return code if code >= 0 else 128 - code
        note(f"The lease is lost, so the command is being stopped. {loss}")
        _signal_group(child, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(keeper.grace * 0.8)
        _signal_group(child, signal.SIGKILL)
        child.wait()
    return TRY_AGAIN


def _signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)


@contextmanager
def _killed_if_we_die(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """A killed process cannot stop its command, but its pipes close, which this watcher notices."""
    script = 'read finished || kill -s KILL -- "-$0"'
    with subprocess.Popen(
        ["/bin/sh", "-c", script, str(child.pid)], stdin=subprocess.PIPE, start_new_session=True
    ) as watcher:
        yield
        watcher.communicate(b"\n")
