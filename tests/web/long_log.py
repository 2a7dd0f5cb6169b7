"""A long event log, written straight into the table."""

import json
import random

from sqlalchemy import insert

from towline.core.store.sql import Sql
from towline.core.store.tables import events

_ADD = Sql(insert(events))
STATES = ("working", "blocked", "idle")


def long_log(identities, count, since, until, resources=1000):
    """Rows spread evenly over a period: two in five are changes of state, and the rest lease traffic."""
    chance = random.Random(count)
    current = dict.fromkeys(identities, ("idle", since))
    for n in range(count):
        at, who = since + (until - since) * n // count, chance.choice(identities)
        kind = ("agent.state", "lease.queued", "lease.granted", "agent.state", "lease.released")[n % 5]
        subject, data = f"repo:api/file{chance.randrange(resources)}.py", {"lease_id": n}
        if kind == "agent.state":
            previous, began = current[who]
            state = chance.choice([state for state in STATES if state != previous])
            subject, data = who, {"state": state, "previous": previous, "reason": None, "lasted": at - began}
            current[who] = state, at
        elif kind == "lease.granted":
            data["waited"] = chance.randrange(5_000_000)
        yield {"id": at, "at": at, "kind": kind, "actor": who, "subject": subject, "data": json.dumps(data)}


def write_rows(tx, rows):
    tx.run_many(_ADD, rows)
