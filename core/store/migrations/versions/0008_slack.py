"""The slack tables."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "slack_memos",
        sa.Column("key", Str, nullable=False),
        sa.Column("value", Str, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_slack_memos")),
    )
    op.create_index(op.f("ix_slack_memos_at"), "slack_memos", ["at"], unique=False)
