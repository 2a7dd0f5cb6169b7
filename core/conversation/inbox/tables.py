from sqlalchemy import Boolean, CheckConstraint, Column, Table

from towline.core.store.schema import Int, Str, id_column, metadata, partial_index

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
    partial_index("identity", "id", where="read_seq IS NULL"),
    partial_index("name", "id", where="read_seq IS NULL AND name IS NOT NULL"),
    partial_index("key", where="key IS NOT NULL"),
    partial_index("at", where="notice IS NOT NULL"),
)

# The threads in which a person woke an agent that has not answered yet, with their latest message.
awaited_answers = Table(
    "awaited_answers",
    metadata,
    Column("identity", Str, primary_key=True),
    Column("thread_id", Int, primary_key=True, autoincrement=False),
    Column("message_id", Int, nullable=False),
    Column("reminded", Boolean, nullable=False),
)

# `place` is the token, host and project, by which the session that replaces this one is known.
ended_sessions = Table(
    "ended_sessions",
    metadata,
    Column("identity", Str, primary_key=True),
    Column("place", Str, nullable=False),
    Column("at", Int, nullable=False, index=True),
)
