from sqlalchemy import Column, Table

from towline.core.store.schema import Int, Str, metadata

# `waker` is the newest process that waits to wake the session. `woken_for` is the newest inbox item that
# has woken it, so that no item does so twice.
hook_sessions = Table(
    "hook_sessions",
    metadata,
    Column("identity", Str, primary_key=True),
    Column("stop_blocks", Int, nullable=False),
    Column("waker", Int, nullable=False),
    Column("woken_for", Int, nullable=False),
    Column("touched_at", Int, nullable=False, index=True),
    sqlite_with_rowid=False,
)
