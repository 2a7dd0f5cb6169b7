"""Identities: `name@host:xxxxxx`, one for each token, host and session."""

import hashlib
import json
import re
from itertools import count

from sqlalchemy import bindparam, select

from towline.core.base.errors import Invalid
from towline.core.base.models import Input, Name, Output
from towline.core.identity.session_ids import note_session
from towline.core.identity.tables import agents
from towline.core.store.sql import Query, upsert
from towline.core.store.transaction import Tx

MAX_HOST_CHARS = 40
"""With a name of 32, this keeps an identity within Slack's 80 characters for a user name."""

_KNOWN = Query(
    select(agents.c.identity).where(
        agents.c.token_id == bindparam("token_id"), agents.c.session_digest == bindparam("digest")
    ),
    str,
)
_ADD = upsert(agents)
_NOT_YET_KNOWN = (
    *("unannounced_since", "branch", "turn_started_at"),
    *("step", "step_at", "steps", "stop_reason", "stop_id"),
)


class Register(Input):
    host: Name
    session: Name
    """Anything that tells this run from the others on the host."""
    project: Name | None = None
    """The repository it works in, for budgets and reports."""


class Registered(Output):
    identity: str


def name_of(identity: str) -> str:
    return identity.partition("@")[0]


def known_identity(tx: Tx, args: Register) -> str | None:
    """The identity of the caller's session, if it has one yet."""
    return tx.first(_KNOWN, token_id=tx.caller.token_id or 0, digest=_digest_of(tx, args))


def _digest_of(tx: Tx, args: Register) -> str:
    return hashlib.sha256(json.dumps([tx.caller.name, args.host, args.session]).encode()).hexdigest()


def identify(tx: Tx, args: Register) -> str:
    """Find or make the identity of the caller's session."""
    caller = tx.caller
    if caller.token_id is None:
        raise Invalid("Only a token can register an agent.")
    if identity := known_identity(tx, args):
        return identity
    digest = _digest_of(tx, args)
    host = re.sub(r"[^A-Za-z0-9._-]+", "-", args.host)[:MAX_HOST_CHARS]
    # Six digits can collide, and an identity is never shared: the later session takes the next free ones.
    for attempt in count():
        identity = f"{caller.name}@{host}:{(int(digest[:6], 16) + attempt) % 16**6:06x}"
        if tx.run(
            _ADD,
            identity=identity,
            token_id=caller.token_id,
            session_digest=digest,
            name=caller.name,
            owner=caller.owner,
            project=args.project,
            state="idle",
            reason=None,
            state_since=tx.now,
            last_seen_at=tx.now,
            has_reported=False,
            in_background=False,
            **dict.fromkeys(_NOT_YET_KNOWN),
        ):
            break
    assert identity
    note_session(tx, args.session, identity)
    tx.emit("agent.registered", identity, project=args.project)
    return identity
