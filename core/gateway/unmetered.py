"""Tells the channel of requests that may cost money and that the gateway cannot meter, such as batches."""

import re

from towline.core.conversation.outbox.notices import announce
from towline.core.ledger.spend.estimates import unannounced
from towline.core.store.transaction import Tx

MAX_WORDS = 4
_FOR_FILES = ("files", "upload", "uploads")
"""Providers charge for a file when a prompt uses it, and that request is metered."""


def announce_unmetered(tx: Tx, provider: str, path: str) -> None:
    """Once for each agent's name and each route. A part of the path with a digit is a version or an id."""
    words = [part for part in re.split("[/:]", path) if re.fullmatch("[A-Za-z_]{1,30}", part)]
    if words and words[0] in _FOR_FILES:
        return
    route = "/".join([provider, *words[:MAX_WORDS]])
    if unannounced(tx, "unmetered", {f"{tx.caller.name} {route}"}):
        text = (
            f"{tx.caller.name} has used `{route}` through the gateway with its own key. The gateway cannot "
            "meter that route, so what it costs is in no report or budget. `spend.record` can book it."
        )
        announce(tx, "spend.unmetered", text)
