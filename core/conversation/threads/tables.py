from sqlalchemy import Boolean, CheckConstraint, Column, Index, Table

from towline.core.store.schema import Int, Str, id_column, metadata, partial_index

# `id` is Slack's, or `#name` until Slack has told us. Direct messages never get a row.
channels = Table(
    "channels",
    metadata,
    Column("id", Str, primary_key=True),
    Column("name", Str, index=True),
    Column("team", Boolean, nullable=False, index=True),
    Column("member", Boolean, nullable=False),
    Column("known_since", Int, nullable=False),
    Column("synced_to", Int),
    Column("size", Int, nullable=False),
    sqlite_with_rowid=False,
)

# The config may still name a channel by one of these.
former_channel_ids = Table(
    "former_channel_ids",
    metadata,
    Column("channel", Str, primary_key=True),
    Column("former_id", Str, primary_key=True),
    sqlite_with_rowid=False,
)

# A thread's id is its root message's. `history` says how much of it has been fetched from Slack, and
# `fingerprint` what Slack said of its replies at the time.
threads = Table(
    "threads",
    metadata,
    id_column(),
    Column("channel", Str, nullable=False),
    Column("ts", Str),
    Column("history", Str, nullable=False),
    Column("fingerprint", Str),
    Column("size", Int, nullable=False),
    Column("last_seq", Int, nullable=False),
    Column("last_agent", Str),
    Column("agent_turns", Int, nullable=False),
    Column("muted", Boolean, nullable=False),
    CheckConstraint("history IN ('whole', 'partial', 'wanted', 'gone')", name="history"),
    partial_index("channel", "ts", where="ts IS NOT NULL"),
    partial_index("history", where="history = 'wanted'"),
    partial_index("size", where="size = 0"),
)

# `position` is the order in Slack, with unsent posts last. `seq` is the order of arrival, which cursors
# follow; a person's edit renews it. `authority` is whose agents the author may instruct.
messages = Table(
    "messages",
    metadata,
    id_column(),
    Column("thread_id", Int, nullable=False),
    Column("channel", Str, nullable=False),
    Column("position", Int, nullable=False),
    Column("seq", Int, nullable=False),
    Column("stored_at", Int, nullable=False, index=True),
    Column("kind", Str, nullable=False),
    Column("author", Str, nullable=False),
    Column("speaker", Str, nullable=False),
    Column("authority", Str, nullable=False),
    Column("text", Str, nullable=False),
    Column("extras", Str),
    Column("replace_key", Str),
    Column("ts", Str),
    Column("version", Int),
    Column("routed", Boolean, nullable=False),
    Column("failure", Str),
    CheckConstraint("kind IN ('person', 'agent', 'guest', 'unverified', 'towline')", name="kind"),
    Index(None, "thread_id", "position"),
    Index(None, "thread_id", "seq"),
    Index(None, "channel", "position"),
    partial_index("replace_key", where="replace_key IS NOT NULL"),
)

# Every Slack message that we know. One with no `message_id` was deleted, and stays so if it comes again.
# A post that was sent more than once keeps its key, by which a late duplicate is recognised.
slack_messages = Table(
    "slack_messages",
    metadata,
    Column("channel", Str, primary_key=True),
    Column("ts", Str, primary_key=True),
    Column("message_id", Int),
    Column("at", Int, nullable=False),
    Column("resent_key", Str, index=True),
    Index(None, "message_id", "at"),
    sqlite_with_rowid=False,
)

# `address` is an identity, or a name that no instance has answered to yet. A mere reader has no `joined`.
thread_members = Table(
    "thread_members",
    metadata,
    Column("thread_id", Int, primary_key=True, autoincrement=False),
    Column("address", Str, primary_key=True),
    Column("shown_seq", Int, nullable=False),
    Column("joined", Int),
    Index(None, "address", "joined"),
    sqlite_with_rowid=False,
)

# Slack's events, kept from before their acknowledgement until they are mirrored.
arrivals = Table(
    "arrivals",
    metadata,
    id_column(),
    Column("event", Str, nullable=False),
)
