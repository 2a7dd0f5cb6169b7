from sqlalchemy import Column, Index, Table

from towline.core.store.schema import Int, Str, metadata

# The event log added up by time, as far as the counter `rollups`. `level` is a slot's length in
# microseconds; level 0 has one slot, for all time.
rollups = Table(
    "overview_rollups",
    metadata,
    Column("level", Int, primary_key=True, autoincrement=False),
    Column("measure", Str, primary_key=True),
    Column("start", Int, primary_key=True, autoincrement=False),
    Column("key", Str, primary_key=True),
    Column("count", Int, nullable=False),
    Column("amount", Int, nullable=False),
    Index(None, "level", "start"),
    sqlite_with_rowid=False,
)

# What each running task's card in Slack shows, as JSON.
task_cards = Table(
    "task_cards",
    metadata,
    Column("task_id", Int, primary_key=True, autoincrement=False),
    Column("state", Str, nullable=False),
    Column("shown", Str, nullable=False),
    Column("checked_at", Int, nullable=False),
)
