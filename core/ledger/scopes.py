"""Whom a budget covers, and whom an entry belongs to."""

import hashlib
from functools import lru_cache
from typing import Annotated, NamedTuple

from msgspec.json import encode
from pydantic import AfterValidator, Field

from towline.core.base.models import MAX_NAME_CHARS, Storable
from towline.core.identity.lookup import project_of
from towline.core.store.transaction import Tx

FLEET = "fleet"
SCOPE_KINDS = ("agent", "owner", "project")
MODEL = "model"
"""A scope of this kind covers one model under all its names, or a family of them."""
NO_TOKEN = -1


def _checked(scope: str) -> str:
    kind, key = split(scope)
    if scope != FLEET and not (kind in (*SCOPE_KINDS, MODEL) and 0 < len(key) <= MAX_NAME_CHARS):
        raise ValueError("a scope is fleet, agent:NAME, owner:SLACK_USER_ID, project:NAME or model:NAME")
    if kind == "agent" and "@" in key:
        raise ValueError("a budget covers an agent's name, such as agent:claude, and not one identity")
    if kind == MODEL and "*" in key:
        raise ValueError("leave out the *: model:opus covers every model with opus in its name")
    return scope.lower() if kind == MODEL else scope


Scope = Annotated[str, Field(max_length=MAX_NAME_CHARS + len("project:")), Storable, AfterValidator(_checked)]


def split(scope: str) -> tuple[str, str]:
    """A scope's dimension and key. The fleet's key is empty."""
    kind, _, key = scope.partition(":")
    return kind, key


def digest(value: object) -> int:
    """An id that follows from the content, so that a row can be named without being looked up."""
    return int.from_bytes(hashlib.blake2b(encode(value), digest_size=8).digest(), signed=True)


class Party(NamedTuple):
    token_id: int = NO_TOKEN
    agent: str | None = None
    identity: str | None = None
    owner: str | None = None
    project: str | None = None
    task: str | None = None
    provider: str | None = None
    model: str | None = None
    notional: bool = False

    @property
    def scopes(self) -> list[str]:
        return list(_scopes_of(self))


@lru_cache(maxsize=4_096)
def _scopes_of(party: Party) -> tuple[str, ...]:
    return FLEET, *(f"{kind}:{key}" for kind in (*SCOPE_KINDS, MODEL) if (key := getattr(party, kind)))


party_id = lru_cache(maxsize=4_096)(digest)


def calling_party(tx: Tx) -> Party:
    caller = tx.caller
    if caller.token_id is None:
        return Party(owner=caller.slack_user, identity=caller.id)
    project = project_of(tx, caller.identity)
    return Party(
        caller.token_id, caller.name, caller.identity, caller.owner, project, notional=caller.flat_rate
    )
