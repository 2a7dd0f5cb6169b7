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
        sa.Column("has_reported", sa.Boolean(), nullable=False),
        sa.Column("unannounced_since", Int, nullable=True),
        sa.CheckConstraint("state IN ('working', 'blocked', 'idle')", name=op.f("ck_agents_state")),
        sa.PrimaryKeyConstraint("identity", name=op.f("pk_agents")),
        sa.UniqueConstraint("token_id", "session_digest", name=op.f("uq_agents_token_id_session_digest")),
    )
    op.create_index(op.f("ix_agents_last_seen_at"), "agents", ["last_seen_at"], unique=False)
    op.create_index(op.f("ix_agents_name"), "agents", ["name"], unique=False)
    op.create_index(
        op.f("ix_agents_unannounced_since"),
        "agents",
        ["unannounced_since"],
        unique=False,
        sqlite_where=sa.text("unannounced_since IS NOT NULL"),
        postgresql_where=sa.text("unannounced_since IS NOT NULL"),
    )
    op.create_table(
        "lease_priorities",
        sa.Column("name", Str, nullable=False),
        sa.Column("priority", Int, nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_lease_priorities")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "leases",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("position", Int, autoincrement=False, nullable=False),
        sa.Column("size", Int, nullable=False),
        sa.Column("resource", Str, nullable=False),
        sa.Column("anchor", Str, nullable=False),
        sa.Column("depth", Int, nullable=False),
        sa.Column("leaf", sa.Boolean(), nullable=False),
        sa.Column("files", sa.Boolean(), nullable=False),
        sa.Column("mode", Str, nullable=False),
        sa.Column("holder", Str, nullable=False),
        sa.Column("label", Str, nullable=False),
        sa.Column("owner", Str, nullable=True),
        sa.Column("automatic", sa.Boolean(), nullable=False),
        sa.Column("reason", Str, nullable=True),
        sa.Column("since", Int, nullable=False),
        sa.Column("ttl", Int, nullable=False),
        sa.Column("expires_at", Int, nullable=False),
        sa.Column("ticket", Str, nullable=True),
        sa.Column("turn", Int, nullable=True),
        sa.CheckConstraint("mode IN ('exclusive', 'shared')", name=op.f("ck_leases_mode")),
        sa.CheckConstraint("(ticket IS NULL) = (turn IS NULL)", name=op.f("ck_leases_turn")),
        sa.PrimaryKeyConstraint("id", "position", name=op.f("pk_leases")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_leases_anchor_depth_leaf"), "leases", ["anchor", "depth", "leaf"], unique=False)
    op.create_index(op.f("ix_leases_expires_at"), "leases", ["expires_at"], unique=False)
    op.create_index(
        op.f("ix_leases_holder_id"),
        "leases",
        ["holder", "id"],
        unique=False,
        sqlite_where=sa.text("automatic"),
        postgresql_where=sa.text("automatic"),
    )
    op.create_index(
        op.f("ix_leases_holder_ticket"),
        "leases",
        ["holder", "ticket"],
        unique=False,
        sqlite_where=sa.text("ticket IS NOT NULL"),
        postgresql_where=sa.text("ticket IS NOT NULL"),
    )
    op.create_table(
        "tasks",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("title", Str, nullable=False),
        sa.Column("details", Str, nullable=True),
        sa.Column("state", Str, nullable=False),
        sa.Column("lane", Str, nullable=False),
        sa.Column("ready_in", Str, nullable=True),
        sa.Column("assignee", Str, nullable=True),
        sa.Column("project", Str, nullable=True),
        sa.Column("estimate_nanos", Int, nullable=False),
        sa.Column("thread_id", Int, nullable=True),
        sa.Column("channel", Str, nullable=True),
        sa.Column("after_idle", Str, nullable=True),
        sa.Column("awaits_idle", sa.Boolean(), nullable=False),
        sa.Column("key_digest", Str, nullable=True),
        sa.Column("title_digest", Str, nullable=False),
        sa.Column("creator", Str, nullable=False),
        sa.Column("creator_label", Str, nullable=False),
        sa.Column("creator_token_id", Int, nullable=True),
        sa.Column("authority", Str, nullable=False),
        sa.Column("created_at", Int, nullable=False),
        sa.Column("changed_at", Int, nullable=False),
        sa.Column("ended_at", Int, nullable=True),
        sa.Column("taken_by", Str, nullable=True),
        sa.Column("taken_by_label", Str, nullable=True),
        sa.Column("claim_ttl", Int, nullable=True),
        sa.Column("claim_expires_at", Int, nullable=True),
        sa.Column("expiries", Int, nullable=False),
        sa.Column("outcome", Str, nullable=True),
        sa.CheckConstraint("(state = 'ready') = (ready_in IS NOT NULL)", name=op.f("ck_tasks_ready")),
        sa.CheckConstraint("(state = 'taken') = (claim_expires_at IS NOT NULL)", name=op.f("ck_tasks_claim")),
        sa.CheckConstraint(
            "(state IN ('waiting', 'ready', 'taken')) = (ended_at IS NULL)", name=op.f("ck_tasks_ended")
        ),
        sa.CheckConstraint(
            "state IN ('waiting', 'ready', 'taken', 'done', 'failed', 'cancelled')",
            name=op.f("ck_tasks_state"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tasks")),
    )
    op.create_index(
        op.f("ix_tasks_after_idle"),
        "tasks",
        ["after_idle"],
        unique=False,
        sqlite_where=sa.text("awaits_idle"),
        postgresql_where=sa.text("awaits_idle"),
    )
    op.create_index(
        op.f("ix_tasks_claim_expires_at"),
        "tasks",
        ["claim_expires_at"],
        unique=False,
        sqlite_where=sa.text("claim_expires_at IS NOT NULL"),
        postgresql_where=sa.text("claim_expires_at IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_tasks_key_digest"),
        "tasks",
        ["key_digest"],
        unique=True,
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_index(
        op.f("ix_tasks_ready_in_estimate_nanos_id"),
        "tasks",
        ["ready_in", "estimate_nanos", "id"],
        unique=False,
        sqlite_where=sa.text("ready_in IS NOT NULL"),
        postgresql_where=sa.text("ready_in IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_tasks_ready_in_id"),
        "tasks",
        ["ready_in", "id"],
        unique=False,
        sqlite_where=sa.text("ready_in IS NOT NULL"),
        postgresql_where=sa.text("ready_in IS NOT NULL"),
    )
    op.create_index(op.f("ix_tasks_state_id"), "tasks", ["state", "id"], unique=False)
    op.create_index(
        op.f("ix_tasks_taken_by"),
        "tasks",
        ["taken_by"],
        unique=False,
        sqlite_where=sa.text("claim_expires_at IS NOT NULL"),
        postgresql_where=sa.text("claim_expires_at IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_tasks_title_digest"),
        "tasks",
        ["title_digest"],
        unique=False,
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_table(
        "yield_requests",
        sa.Column("waiter_id", Int, autoincrement=False, nullable=False),
        sa.Column("lease_id", Int, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("waiter_id", "lease_id", name=op.f("pk_yield_requests")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "task_dependencies",
        sa.Column("task_id", Int, autoincrement=False, nullable=False),
        sa.Column("after_id", Int, autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(["after_id"], ["tasks.id"], name=op.f("fk_task_dependencies_after_id")),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_task_dependencies_task_id")),
        sa.PrimaryKeyConstraint("task_id", "after_id", name=op.f("pk_task_dependencies")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_task_dependencies_after_id"), "task_dependencies", ["after_id"], unique=False)
