from sqlalchemy import Boolean, CheckConstraint, Column, Table, UniqueConstraint, false

from towline.core.store.schema import Int, Str, id_column, metadata, partial_index

tokens = Table(
    "tokens",
    metadata,
    id_column(),
    Column("name", Str, nullable=False, index=True),
    Column("role", Str, nullable=False),
    Column("digest", Str, nullable=False, unique=True),
    Column("owner", Str),
    Column("channels", Str, nullable=False),
    Column("flat_rate", Boolean, nullable=False),
    Column("created_at", Int, nullable=False),
    Column("revoked_at", Int),
    CheckConstraint("role IN ('agent', 'operator')", name="role"),
)


# `token_id` is 0 for the admin token, which has no row.
agents = Table(
    "agents",
    metadata,
    Column("identity", Str, primary_key=True),
    Column("token_id", Int, nullable=False),
    Column("session_digest", Str, nullable=False),
    Column("name", Str, nullable=False, index=True),
    Column("owner", Str),
    Column("project", Str),
    Column("state", Str, nullable=False),
    Column("reason", Str),
    Column("state_since", Int, nullable=False),
    Column("last_seen_at", Int, nullable=False, index=True),
    # A new agent is shown as idle, but has not said so.
    Column("has_reported", Boolean, nullable=False),
    # When it became blocked, until that has been announced.
    Column("unannounced_since", Int),
    Column("branch", Str),
    # The last tool of the turn that is running or ran last, in a few words.
    Column("step", Str),
    # Set while a stop is in force. The agent is stopping until it is idle, and then stopped.
    Column("stop_reason", Str),
    Column("turn_started_at", Int),
    Column("step_at", Int),
    Column("steps", Int),
    # The last request that stopped a turn of its, which has a notice in Slack.
    Column("stop_id", Int),
    # Its turn has ended, but a command or a subagent that it started has not.
    Column("in_background", Boolean, nullable=False, server_default=false()),
    partial_index("stop_id", where="stop_id IS NOT NULL"),
    partial_index("unannounced_since", where="unannounced_since IS NOT NULL"),
    UniqueConstraint("token_id", "session_digest"),
    CheckConstraint("state IN ('working', 'blocked', 'idle')", name="state"),
)


# A link that has not been used yet, or the session that it became. Only a hash of either secret is kept.
logins = Table(
    "dashboard_logins",
    metadata,
    Column("digest", Str, primary_key=True),
    Column("kind", Str, nullable=False),
    Column("caller", Str, nullable=False, index=True),
    Column("role", Str, nullable=False),
    Column("name", Str, nullable=False),
    Column("slack_user", Str),
    Column("token_id", Int),
    Column("token_digest", Str),
    Column("expires_at", Int, nullable=False, index=True),
    CheckConstraint("kind IN ('link', 'session')", name="kind"),
)
