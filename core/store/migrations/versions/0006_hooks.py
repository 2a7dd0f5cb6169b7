"""The hooks tables."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "hook_sessions",
        sa.Column("identity", Str, nullable=False),
        sa.Column("stop_blocks", Int, nullable=False),
        sa.Column("waker", Int, nullable=False),
        sa.Column("woken_for", Int, nullable=False),
        sa.Column("touched_at", Int, nullable=False),
        sa.PrimaryKeyConstraint("identity", name=op.f("pk_hook_sessions")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_hook_sessions_touched_at"), "hook_sessions", ["touched_at"], unique=False)
