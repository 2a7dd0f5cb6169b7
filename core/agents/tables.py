from sqlalchemy import CheckConstraint, Column, Table, UniqueConstraint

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
    Column("last_seen_at", Int, nullable=False),
    UniqueConstraint("token_id", "session_digest"),
    CheckConstraint("state IN ('working', 'blocked', 'idle')", name="state"),
)
