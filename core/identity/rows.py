"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import Literal, NamedTuple

State = Literal["working", "blocked", "idle"]
Status = Literal["working", "blocked", "idle", "quiet", "revoked"]
TokenRole = Literal["agent", "operator"]


class TokenRow(NamedTuple):
    id: int
    name: str
    role: TokenRole
    digest: str
    owner: str | None
    channels: str
    flat_rate: bool
    created_at: int
    revoked_at: int | None


class AgentRow(NamedTuple):
    identity: str
    token_id: int
    session_digest: str
    name: str
    owner: str | None
    project: str | None
    state: State
    reason: str | None
    state_since: int
    last_seen_at: int
    has_reported: bool
    unannounced_since: int | None
    branch: str | None
    step: str | None
    stop_reason: str | None
    turn_started_at: int | None
    step_at: int | None
    steps: int | None
    stop_id: int | None
    in_background: bool


class LoginRow(NamedTuple):
    digest: str
    kind: str
    caller: str
    role: str
    name: str
    slack_user: str | None
    token_id: int | None
    token_digest: str | None
    expires_at: int
