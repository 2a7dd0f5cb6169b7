from sqlalchemy import Boolean, CheckConstraint, Column, Index, Table

from towline.core.store.schema import Int, Str, id_column, metadata
from towline.core.threads.tables import only

# Ids are serials, so they give both order and age. `part` counts the pieces of a long post already sent.
# `attempted_at` is set while Slack may or may not have the next piece.
outbox = Table(
    "outbox",
    metadata,
    id_column(),
    Column("channel", Str, nullable=False),
    Column("thread_id", Int, nullable=False),
    Column("message_id", Int, nullable=False, index=True),
    Column("action", Str, nullable=False),
    Column("urgent", Boolean, nullable=False),
    Column("part", Int, nullable=False),
    Column("attempted_at", Int),
    Column("resent", Boolean, nullable=False),
    CheckConstraint("action IN ('post', 'update', 'receipt')", name="action"),
    Index(None, "channel", "id"),
    Index("ix_outbox_urgent", "channel", "id", **only("urgent")),
    Index("ix_outbox_attempted", "channel", **only("attempted_at IS NOT NULL")),
)

# At most one row: the replica whose turn it is to send.
outbox_sender = Table(
    "outbox_sender",
    metadata,
    id_column(),
    Column("replica", Str, nullable=False),
    Column("until", Int, nullable=False),
)
