from sqlalchemy import Boolean, Column, Table, UniqueConstraint

from towline.core.store.schema import Int, Str, id_column, metadata, partial_index

# Ids are serials, so a button from before a restore can never answer a later request.
approvals = Table(
    "approvals",
    metadata,
    id_column(),
    Column("identity", Str, nullable=False),
    # The caller's name for this request. Asking again with it goes on waiting.
    Column("key", Str, nullable=False),
    # Who asks: a `program` that waits for the answer, a `model` with an inbox, or Towline for a `task_limit`.
    # One that is `parked` is answered to its task, with nobody waiting.
    Column("origin", Str, nullable=False),
    Column("kind", Str, nullable=False),
    # The Slack user who answers. Null means the operators.
    Column("owner", Str),
    Column("tool", Str),
    # Null once it has been forgotten. `options` is a JSON list.
    Column("text", Str),
    Column("options", Str, nullable=False),
    Column("whole", Boolean, nullable=False),
    Column("task_id", Int),
    # Set if the question goes to its task's thread.
    Column("thread_id", Int),
    Column("subagent", Str),
    Column("tool_call", Str),
    Column("state", Str, nullable=False),
    Column("answer", Str),
    Column("answered_by", Str),
    # The notice that took the answer to a model's inbox.
    Column("inbox_item", Int),
    # A JSON list of where it was posted: Slack users, or "" for the thread or the channel.
    Column("posted_to", Str, nullable=False),
    Column("asked_at", Int, nullable=False),
    # Null once it has been posted, or need not be.
    Column("post_at", Int),
    # When an open one lapses, or a closed one loses its text. Its row is kept for a day after that.
    Column("expires_at", Int, nullable=False, index=True),
    UniqueConstraint("identity", "key"),
    partial_index("identity", where="state = 'open'"),
    partial_index("post_at", where="post_at IS NOT NULL"),
)
