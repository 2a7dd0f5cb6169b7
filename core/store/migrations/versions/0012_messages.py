"""Awaited answers, ended sessions, files on their way to Slack, and commands on their way from it."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "awaited_answers",
        sa.Column("identity", Str, nullable=False),
        sa.Column("thread_id", Int, autoincrement=False, nullable=False),
        sa.Column("message_id", Int, nullable=False),
        sa.Column("reminded", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("identity", "thread_id", name=op.f("pk_awaited_answers")),
    )
    op.create_table(
        "ended_sessions",
        sa.Column("identity", Str, nullable=False),
        sa.Column("place", Str, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.PrimaryKeyConstraint("identity", name=op.f("pk_ended_sessions")),
    )
    op.create_index(op.f("ix_ended_sessions_at"), "ended_sessions", ["at"], unique=False)
    op.create_table(
        "uploads",
        sa.Column("message_id", Int, autoincrement=False, nullable=False),
        sa.Column("content", Str, nullable=False),
        sa.Column("slack_id", Str, nullable=True),
        sa.PrimaryKeyConstraint("message_id", name=op.f("pk_uploads")),
    )
    op.create_table(
        "slack_requests",
        sa.Column("id", Str, nullable=False),
        sa.Column("kind", Str, nullable=False),
        sa.Column("body", Str, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.Column("held_until", Int, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_slack_requests")),
    )
