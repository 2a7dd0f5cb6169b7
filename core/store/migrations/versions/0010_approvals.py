"""Approvals, each agent's turn and stop, and tasks' cards."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for name in ("branch", "step", "stop_reason"):
        op.add_column("agents", sa.Column(name, Str))
    for name in ("turn_started_at", "step_at", "steps", "stop_id"):
        op.add_column("agents", sa.Column(name, Int))
    _partial_index("agents", "stop_id", "stop_id IS NOT NULL")
    op.create_table(
        "approvals",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("identity", Str, nullable=False),
        sa.Column("key", Str, nullable=False),
        sa.Column("origin", Str, nullable=False),
        sa.Column("kind", Str, nullable=False),
        sa.Column("owner", Str),
        sa.Column("tool", Str),
        sa.Column("text", Str),
        sa.Column("options", Str, nullable=False),
        sa.Column("whole", sa.Boolean, nullable=False),
        sa.Column("task_id", Int),
        sa.Column("thread_id", Int),
        sa.Column("subagent", Str),
        sa.Column("tool_call", Str),
        sa.Column("state", Str, nullable=False),
        sa.Column("answer", Str),
        sa.Column("answered_by", Str),
        sa.Column("inbox_item", Int),
        sa.Column("posted_to", Str, nullable=False),
        sa.Column("asked_at", Int, nullable=False),
        sa.Column("post_at", Int),
        sa.Column("expires_at", Int, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_approvals")),
        sa.UniqueConstraint("identity", "key", name=op.f("uq_approvals_identity_key")),
    )
    op.create_index(op.f("ix_approvals_expires_at"), "approvals", ["expires_at"])
    _partial_index("approvals", "identity", "state = 'open'")
    _partial_index("approvals", "post_at", "post_at IS NOT NULL")
    op.create_table(
        "task_cards",
        sa.Column("task_id", Int, autoincrement=False, nullable=False),
        sa.Column("state", Str, nullable=False),
        sa.Column("shown", Str, nullable=False),
        sa.Column("checked_at", Int, nullable=False),
        sa.PrimaryKeyConstraint("task_id", name=op.f("pk_task_cards")),
    )


def _partial_index(table: str, column: str, where: str) -> None:
    condition = sa.text(where)
    op.create_index(
        op.f(f"ix_{table}_{column}"), table, [column], sqlite_where=condition, postgresql_where=condition
    )
