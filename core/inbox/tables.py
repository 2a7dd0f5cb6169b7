from sqlalchemy import CheckConstraint, Column, Index, Table

from towline.core.store.schema import Int, Str, id_column, metadata
from towline.core.threads.tables import only

# An item is a message or a notice. One sent to a `name` has no `identity` until an instance takes it.
# `read_seq` is the message's `seq` when it was acknowledged.
inbox = Table(
    "inbox",
    metadata,
    id_column(),
    Column("identity", Str),
    Column("name", Str),
    Column("message_id", Int, index=True),
    Column("notice", Str),
    Column("key", Str),
    Column("at", Int, nullable=False),
    Column("read_seq", Int),
    CheckConstraint("identity IS NOT NULL OR name IS NOT NULL", name="addressed"),
    CheckConstraint("(message_id IS NULL) <> (notice IS NULL)", name="content"),
    Index("ix_inbox_unread", "identity", "id", **only("read_seq IS NULL")),
    Index("ix_inbox_unread_by_name", "name", "id", **only("read_seq IS NULL AND name IS NOT NULL")),
    Index(None, "key", **only("key IS NOT NULL")),
    Index("ix_inbox_notices", "at", **only("notice IS NOT NULL")),
)
