"""Runs a command for as long as a lease is held, and no longer."""

import os
import signal
from collections.abc import Sequence
from typing import Any

from towline.cli.acting import TRY_AGAIN, note
from towline.sdk import child
from towline.sdk.client import Client
from towline.sdk.drive import Blocking
from towline.sdk.lease import UNREACHED, Lease

MAX_GRACE_SECONDS = 10.0
POLL_SECONDS = 0.05
FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def run_leased(client: Client, grant: dict[str, Any], command: Sequence[str]) -> int:
    """Run the command, release the lease, and return the exit code as a shell would."""
    lease = Lease(client)
    client.driver.run(lease.keep(grant))
    try:
        return _supervise(command, lease)
    except OSError as error:
        note(f"Cannot run {command[0]}: {error.strerror}.")
        return 127 if isinstance(error, FileNotFoundError) else 126
    finally:
        client.driver.run(lease.release())


def _supervise(command: Sequence[str], lease: Lease[Blocking]) -> int:
    given = {"TOWLINE_LEASE_ID": str(lease.lease_id), "TOWLINE_FENCING_TOKEN": str(lease.fencing_token)}
    # The command is told to stop while there is still time for it to do so.
    grace = min(lease.ttl_seconds / 4, MAX_GRACE_SECONDS)
    with child.running(command, os.environ | given, grace * 0.8) as running:
        for number in FORWARDED:
            signal.signal(number, lambda received, _: running.signal(received))
        while lease.seconds_left > grace:
            if (code := running.wait(POLL_SECONDS)) is not None:
                return code
        note(f"The lease is lost, so the command is being stopped. {lease.lost or UNREACHED}")
    return TRY_AGAIN
