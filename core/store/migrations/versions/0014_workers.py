"""Workers, follow-ups, parked tasks, channels' projects and recurring tasks."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("tasks", sa.Column("worker", Str))
    op.add_column("tasks", sa.Column("follows", Int))
    op.add_column("tasks", sa.Column("parked", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("tasks", sa.Column("answer", Str))
    by_a_worker = sa.text("worker IS NOT NULL")
    op.create_index(
        "ix_tasks_worker_thread_id",
        "tasks",
        ["worker", "thread_id"],
        sqlite_where=by_a_worker,
        postgresql_where=by_a_worker,
    )
    op.create_table(
        "workers",
        sa.Column("identity", Str, nullable=False),
        sa.Column("project", Str),
        sa.PrimaryKeyConstraint("identity", name=op.f("pk_workers")),
    )
    op.create_table(
        "channel_projects",
        sa.Column("channel", Str, nullable=False),
        sa.Column("project", Str, nullable=False),
        sa.PrimaryKeyConstraint("channel", name=op.f("pk_channel_projects")),
    )
    op.add_column("query_schedules", sa.Column("kind", Str, nullable=False, server_default="query"))
