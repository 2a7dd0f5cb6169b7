"""Whom a budget covers, and whom an entry belongs to."""

import hashlib
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field
from pydantic_core import to_json
from sqlalchemy import bindparam, select

from towline.core.base.models import MAX_NAME_CHARS, Storable
from towline.core.identity.tables import agents
from towline.core.store.sql import Sql
from towline.core.store.transaction import Tx

FLEET = "fleet"
SCOPE_KINDS = ("agent", "owner", "project")
NO_TOKEN = -1

_HASHER = hashlib.blake2b(digest_size=8)
_PROJECT = Sql(select(agents.c.project).where(agents.c.identity == bindparam("identity")))


def _checked(scope: str) -> str:
    kind, key = split(scope)
    if scope != FLEET and not (kind in SCOPE_KINDS and 0 < len(key) <= MAX_NAME_CHARS):
        raise ValueError("a scope is fleet, agent:NAME, owner:SLACK_USER_ID or project:NAME")
    if kind == "agent" and "@" in key:
        raise ValueError("a budget covers an agent's name, such as agent:claude, and not one identity")
    return scope


Scope = Annotated[str, Field(max_length=MAX_NAME_CHARS + len("project:")), Storable, AfterValidator(_checked)]


def split(scope: str) -> tuple[str, str]:
    """A scope's dimension and key. The fleet's key is empty."""
    kind, _, key = scope.partition(":")
    return kind, key


def scope_words(scope: str) -> str:
    return "the fleet" if scope == FLEET else " ".join(split(scope))


def digests(values: Iterable[object]) -> list[int]:
    """Ids that follow from the content, so that a row can be named without being looked up."""
    packed = []
    for text in map(to_json, values):
        hasher = _HASHER.copy()
        hasher.update(text)
        packed.append(hasher.digest())
    return list(struct.unpack(f">{len(packed)}q", b"".join(packed)))


def digest(value: object) -> int:
    return digests([value])[0]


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
        return [FLEET, *(f"{kind}:{key}" for kind in SCOPE_KINDS if (key := getattr(self, kind)))]


party_id = lru_cache(maxsize=4_096)(digest)


def calling_party(tx: Tx) -> Party:
    caller = tx.caller
    if caller.token_id is None:
        return Party(owner=caller.slack_user, identity=caller.id)
    project = tx.value(_PROJECT, identity=caller.identity) if caller.identity else None
    return Party(
        caller.token_id, caller.name, caller.identity, caller.owner, project, notional=caller.flat_rate
    )
