"""The overview tables."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "dashboard_logins",
        sa.Column("digest", Str, nullable=False),
        sa.Column("kind", Str, nullable=False),
        sa.Column("caller", Str, nullable=False),
        sa.Column("role", Str, nullable=False),
        sa.Column("name", Str, nullable=False),
        sa.Column("slack_user", Str, nullable=True),
        sa.Column("token_id", Int, nullable=True),
        sa.Column("token_digest", Str, nullable=True),
        sa.Column("expires_at", Int, nullable=False),
        sa.CheckConstraint("kind IN ('link', 'session')", name=op.f("ck_dashboard_logins_kind")),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_dashboard_logins")),
    )
    op.create_index(op.f("ix_dashboard_logins_caller"), "dashboard_logins", ["caller"], unique=False)
    op.create_index(op.f("ix_dashboard_logins_expires_at"), "dashboard_logins", ["expires_at"], unique=False)
    op.create_table(
        "overview_rollups",
        sa.Column("level", Int, autoincrement=False, nullable=False),
        sa.Column("measure", Str, nullable=False),
        sa.Column("start", Int, autoincrement=False, nullable=False),
        sa.Column("key", Str, nullable=False),
        sa.Column("count", Int, nullable=False),
        sa.Column("amount", Int, nullable=False),
        sa.PrimaryKeyConstraint("level", "measure", "start", "key", name=op.f("pk_overview_rollups")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("ix_overview_rollups_level_start"), "overview_rollups", ["level", "start"], unique=False
    )
