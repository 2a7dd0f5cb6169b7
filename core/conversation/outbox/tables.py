from sqlalchemy import Boolean, CheckConstraint, Column, Index, Table

from towline.core.store.schema import Int, Str, id_column, metadata, partial_index

# Ids are serials, so they give both order and age. `part` counts the pieces of a long post already sent;
# for a receipt, it is the `Reaction`.
# `attempted_at` is a serial, set while Slack may or may not have the next piece.
# Entries go in order of `turn`. `paced` is when an agent's posts so far would end at a fair pace.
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
    Column("agent", Str),
    Column("paced", Int, nullable=False),
    Column("turn", Int, nullable=False),
    CheckConstraint("action IN ('post', 'update', 'receipt')", name="action"),
    Index(None, "channel", "turn", "id"),
    Index(None, "thread_id", "id"),
    partial_index("agent", "paced", where="agent IS NOT NULL"),
    partial_index("channel", "urgent", "id", where="urgent = true"),
    partial_index("channel", "attempted_at", where="attempted_at IS NOT NULL"),
)

# At most one row: the replica whose turn it is to send.
outbox_sender = Table(
    "outbox_sender",
    metadata,
    id_column(),
    Column("replica", Str, nullable=False),
    Column("until", Int, nullable=False),
)

# A post's file, in base64, until it is in its thread. `slack_id` is set once Slack has the bytes.
uploads = Table(
    "uploads",
    metadata,
    Column("message_id", Int, primary_key=True, autoincrement=False),
    Column("content", Str, nullable=False),
    Column("slack_id", Str),
)
