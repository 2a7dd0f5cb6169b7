"""How other areas read tokens and agents."""

from collections.abc import Hashable
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, exists, or_, select

from towline.core.base.clock import SECOND
from towline.core.base.errors import NotFound, did_you_mean, nearest
from towline.core.identity.authenticate import ADMIN
from towline.core.identity.config import IdentityConfig
from towline.core.identity.rows import AgentRow, State, Status, TokenRole, TokenRow
from towline.core.identity.tables import agents, tokens
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx

MAX_INSTANCES_LISTED = 200


class Addressee(NamedTuple):
    """A name or an identity that can be written to, with its token's rights. The admin token has no row."""

    address: str
    name: str
    role: TokenRole | None
    owner: str | None
    channels: str | None


class ActiveAgent(NamedTuple):
    identity: str
    name: str
    state: str
    project: str | None
    role: TokenRole | None
    owner: str | None
    channels: str | None

    @property
    def rights(self) -> Addressee:
        return Addressee(self.identity, self.name, self.role, self.owner, self.channels)


_live = tokens.c.revoked_at.is_(None)
NOT_REVOKED = agents.c.token_id.not_in(select(tokens.c.id).where(~_live).correlate(None))
"""A condition on `agents`. One whose token was revoked can never call again, so lists leave it out."""
_rights = (tokens.c.role, tokens.c.owner, tokens.c.channels)

_AGENT = Query(select(agents).where(agents.c.identity == bindparam("identity")), AgentRow)
_TOKEN = Query(select(tokens).where(tokens.c.id == bindparam("token_id")), TokenRow)
_NAMES = Query(select(tokens.c.name).distinct(), str)
_LIVE_NAMES = Query(select(tokens.c.name).where(_live).distinct(), str)
_INSTANCES = Query(
    select(agents.c.identity)
    .where(agents.c.name == bindparam("name"))
    .order_by(agents.c.last_seen_at.desc())
    .limit(MAX_INSTANCES_LISTED),
    str,
)
_BY_NAME = Query(
    select(tokens.c.name.label("address"), tokens.c.name, *_rights).where(
        one_of(tokens.c.name, "names"), _live
    ),
    Addressee,
)
_BY_IDENTITY = Query(
    select(agents.c.identity.label("address"), agents.c.name, *_rights)
    .outerjoin(tokens, tokens.c.id == agents.c.token_id)
    .where(
        one_of(agents.c.identity, "identities"),
        or_(agents.c.token_id == 0, and_(tokens.c.id.is_not(None), _live)),
    ),
    Addressee,
)
_ACTIVE = Query(
    select(agents.c.identity, agents.c.name, agents.c.state, agents.c.project, *_rights)
    .outerjoin(tokens, tokens.c.id == agents.c.token_id)
    .where(agents.c.last_seen_at >= bindparam("since"), _live),
    ActiveAgent,
)


def active_agents(tx: Tx) -> list[ActiveAgent]:
    """Those that have not gone quiet, and whose token is in force."""
    return tx.all(_ACTIVE, since=quiet_before(tx))


def find_agent(tx: Tx, identity: str) -> AgentRow | None:
    known: dict[Hashable, AgentRow | None] = tx.memo(agents)
    if identity not in known:
        known[identity] = tx.first(_AGENT, identity=identity)
    return known[identity]


def find_token(tx: Tx, token_id: int) -> TokenRow | None:
    """Revoked or not. The admin token has no row."""
    return tx.first(_TOKEN, token_id=token_id)


def project_of(tx: Tx, identity: str | None) -> str | None:
    agent = find_agent(tx, identity) if identity else None
    return agent.project if agent else None


def live_names(tx: Tx) -> list[str]:
    return tx.all(_LIVE_NAMES)


def instances_of(tx: Tx, name: str) -> list[str]:
    """The identities with this name, most recently seen first."""
    return tx.all(_INSTANCES, name=name)


def addressees_by_name(tx: Tx, names: list[str]) -> list[Addressee]:
    """One for each token in force that has one of the names."""
    return tx.all(_BY_NAME, names=names) if names else []


def addressees_by_identity(tx: Tx, identities: list[str]) -> list[Addressee]:
    """Those of the identities whose token is in force."""
    return tx.all(_BY_IDENTITY, identities=identities) if identities else []


def quiet_before(tx: Tx) -> int:
    """An agent whose last call was before this moment has gone quiet."""
    return tx.now - tx.config[IdentityConfig].agents.quiet_seconds * SECOND


def status_of(tx: Tx, state: State, last_seen_at: int) -> Status:
    """The one word for an agent on every screen. A blocked agent makes no calls, and stays blocked."""
    return "quiet" if state != "blocked" and last_seen_at < quiet_before(tx) else state


def last_seen_before(identity: ColumnElement[str], parameter: str) -> ColumnElement[bool]:
    """A condition for another area's statement: the agent has made no call since the time in `parameter`."""
    return exists().where(agents.c.identity == identity, agents.c.last_seen_at < bindparam(parameter))


def unknown_agent(tx: Tx, agent: str) -> NotFound | None:
    """The error for a name or identity that nobody has, so that a typo never passes without effect."""
    names = [ADMIN.name, *tx.all(_NAMES)]
    if agent in names or find_agent(tx, agent):
        return None
    matches = nearest(agent, names)
    return NotFound(f"There is no agent {agent!r}.{did_you_mean(matches)}", nearest_matches=matches)
