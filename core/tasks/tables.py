from sqlalchemy import Boolean, CheckConstraint, Column, ForeignKey, Index, Table, false

from towline.core.store.schema import Int, Str, id_column, metadata, partial_index

# `taken_by` outlives an expired claim, so that a late `tasks.done` counts if nobody else has taken over.
tasks = Table(
    "tasks",
    metadata,
    id_column(),
    Column("title", Str, nullable=False),
    Column("details", Str),
    Column("state", Str, nullable=False),
    Column("lane", Str, nullable=False),
    # Its lane while it is ready, and otherwise null.
    Column("ready_in", Str),
    Column("assignee", Str),
    Column("project", Str),
    Column("estimate_nanos", Int, nullable=False),
    Column("thread_id", Int),
    # Null if everyone may see it: it has no thread, or one in the team channel.
    Column("channel", Str),
    Column("after_idle", Str),
    Column("awaits_idle", Boolean, nullable=False),
    Column("key_digest", Str),
    Column("title_digest", Str, nullable=False),
    Column("creator", Str, nullable=False),
    Column("creator_label", Str, nullable=False),
    Column("creator_token_id", Int),
    Column("authority", Str, nullable=False),
    Column("created_at", Int, nullable=False),
    Column("changed_at", Int, nullable=False),
    Column("ended_at", Int),
    Column("taken_by", Str),
    Column("taken_by_label", Str),
    Column("claim_ttl", Int),
    Column("claim_expires_at", Int),
    Column("expiries", Int, nullable=False),
    # Its result, or why it ended or was set aside.
    Column("outcome", Str),
    Column("priority", Int, nullable=False, server_default="0"),
    Column("max_nanos", Int),
    # The worker that has its session, also while the task is back in the queue.
    Column("worker", Str),
    # For a task made of a message: the task whose session it continues, which may be itself.
    Column("follows", Int),
    # It needs input, and its agent does other work meanwhile.
    Column("parked", Boolean, nullable=False, server_default=false()),
    # JSON: how its last parked approval was answered.
    Column("answer", Str),
    Index(None, "state", "id"),
    partial_index("worker", "thread_id", where="worker IS NOT NULL"),
    partial_index("ready_in", "id", where="ready_in IS NOT NULL"),
    partial_index("ready_in", "estimate_nanos", "id", where="ready_in IS NOT NULL"),
    partial_index("claim_expires_at", where="claim_expires_at IS NOT NULL"),
    partial_index("taken_by", where="ended_at IS NULL"),
    partial_index("after_idle", where="awaits_idle"),
    partial_index("key_digest", where="ended_at IS NULL", unique=True),
    partial_index("title_digest", where="ended_at IS NULL"),
    CheckConstraint(
        "state IN ('waiting', 'ready', 'taken', 'needs_input', 'halted', 'stopped', "
        "'done', 'failed', 'cancelled')",
        name="state",
    ),
    CheckConstraint("(state IN ('taken', 'halted')) = (claim_expires_at IS NOT NULL)", name="claim"),
    CheckConstraint("(state = 'ready') = (ready_in IS NOT NULL)", name="ready"),
    CheckConstraint("(state IN ('done', 'failed', 'cancelled')) = (ended_at IS NOT NULL)", name="ended"),
)

task_dependencies = Table(
    "task_dependencies",
    metadata,
    Column("task_id", Int, ForeignKey("tasks.id"), primary_key=True, autoincrement=False),
    Column("after_id", Int, ForeignKey("tasks.id"), primary_key=True, autoincrement=False, index=True),
    sqlite_with_rowid=False,
)

workers = Table("workers", metadata, Column("identity", Str, primary_key=True), Column("project", Str))

channel_projects = Table(
    "channel_projects",
    metadata,
    Column("channel", Str, primary_key=True),
    Column("project", Str, nullable=False),
)
