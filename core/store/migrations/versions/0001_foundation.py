"""The foundation tables."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "counters",
        sa.Column("name", Str, nullable=False),
        sa.Column("value", Int, nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_counters")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "events",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.Column("kind", Str, nullable=False),
        sa.Column("actor", Str, nullable=False),
        sa.Column("subject", Str, nullable=False),
        sa.Column("data", Str, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_events")),
    )
    op.create_index(op.f("ix_events_kind_id"), "events", ["kind", "id"], unique=False)
    op.create_table(
        "kept_answers",
        sa.Column("caller", Str, nullable=False),
        sa.Column("key", Str, nullable=False),
        sa.Column("request_digest", Str, nullable=False),
        sa.Column("answer", Str, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.PrimaryKeyConstraint("caller", "key", name=op.f("pk_kept_answers")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_kept_answers_at"), "kept_answers", ["at"], unique=False)
    op.create_table(
        "tokens",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("name", Str, nullable=False),
        sa.Column("role", Str, nullable=False),
        sa.Column("digest", Str, nullable=False),
        sa.Column("owner", Str, nullable=True),
        sa.Column("channels", Str, nullable=False),
        sa.Column("flat_rate", sa.Boolean(), nullable=False),
        sa.Column("created_at", Int, nullable=False),
        sa.Column("revoked_at", Int, nullable=True),
        sa.CheckConstraint("role IN ('agent', 'operator')", name=op.f("ck_tokens_role")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("digest", name=op.f("uq_tokens_digest")),
    )
    op.create_index(op.f("ix_tokens_name"), "tokens", ["name"], unique=False)
