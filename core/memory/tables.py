from sqlalchemy import Column, Table

from towline.core.store.schema import Int, Str, id_column, metadata

# A decision has its own copy of its text, so it outlasts its message. One that is withdrawn is deleted.
decisions = Table(
    "decisions",
    metadata,
    id_column(),
    Column("text", Str, nullable=False),
    # Null if it is for the whole team.
    Column("project", Str),
    # Null if everyone may read it: it was made outside any thread, or in the team channel.
    Column("channel", Str),
    Column("thread_id", Int),
    Column("proposer", Str),
    Column("proposer_token_id", Int),
    # Null while it is only proposed. `authority` is whose agents its maker may instruct.
    Column("maker", Str),
    Column("maker_label", Str),
    Column("authority", Str, nullable=False),
    Column("at", Int, nullable=False),
)
