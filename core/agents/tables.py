from sqlalchemy import Boolean, CheckConstraint, Column, Table, UniqueConstraint

from towline.core.agents.indexes import partial_index
from towline.core.store.schema import Int, Str, metadata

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
    partial_index("unannounced_since", where="unannounced_since IS NOT NULL"),
    UniqueConstraint("token_id", "session_digest"),
    CheckConstraint("state IN ('working', 'blocked', 'idle')", name="state"),
)
