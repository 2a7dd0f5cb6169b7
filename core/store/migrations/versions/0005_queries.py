"""The queries tables."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "query_results",
        sa.Column("result_id", Str, nullable=False),
        sa.Column("asker", Str, nullable=False),
        sa.Column("replay_hash", Str, nullable=False),
        sa.Column("asked_at", Int, nullable=False),
        sa.Column("rows_seen", Str, nullable=False),
        sa.Column("answer", Str, nullable=False),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_query_results")),
    )
    op.create_index(op.f("ix_query_results_asked_at"), "query_results", ["asked_at"], unique=False)
    op.create_index(op.f("ix_query_results_replay_hash"), "query_results", ["replay_hash"], unique=False)
    op.create_table(
        "query_schedules",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("question", Str, nullable=False),
        sa.Column("request", Str, nullable=False),
        sa.Column("every", Str, nullable=False),
        sa.Column("at", Str, nullable=False),
        sa.Column("time_zone", Str, nullable=False),
        sa.Column("channel", Str, nullable=True),
        sa.Column("creator", Str, nullable=False),
        sa.Column("creator_name", Str, nullable=False),
        sa.Column("creator_user", Str, nullable=True),
        sa.Column("creator_token_id", Int, nullable=True),
        sa.Column("next_at", Int, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_query_schedules")),
    )
    op.create_index(op.f("ix_query_schedules_next_at"), "query_schedules", ["next_at"], unique=False)
