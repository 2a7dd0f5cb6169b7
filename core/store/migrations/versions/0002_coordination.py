"""The coordination tables."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "agents",
        sa.Column("identity", Str, nullable=False),
        sa.Column("token_id", Int, nullable=False),
        sa.Column("session_digest", Str, nullable=False),
        sa.Column("name", Str, nullable=False),
        sa.Column("owner", Str, nullable=True),
        sa.Column("project", Str, nullable=True),
        sa.Column("state", Str, nullable=False),
        sa.Column("reason", Str, nullable=True),
        sa.Column("state_since", Int, nullable=False),
        sa.Column("last_seen_at", Int, nullable=False),
        sa.CheckConstraint("state IN ('working', 'blocked', 'idle')", name=op.f("ck_agents_state")),
        sa.PrimaryKeyConstraint("identity", name=op.f("pk_agents")),
        sa.UniqueConstraint("token_id", "session_digest", name=op.f("uq_agents_token_id_session_digest")),
    )
    op.create_index(op.f("ix_agents_name"), "agents", ["name"], unique=False)
