"""The conversation tables."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "arrivals",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("event", Str, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_arrivals")),
    )
    op.create_table(
        "channels",
        sa.Column("id", Str, nullable=False),
        sa.Column("name", Str, nullable=True),
        sa.Column("team", sa.Boolean(), nullable=False),
        sa.Column("member", sa.Boolean(), nullable=False),
        sa.Column("known_since", Int, nullable=False),
        sa.Column("synced_to", Int, nullable=True),
        sa.Column("size", Int, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_channels")),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_channels_name"), "channels", ["name"], unique=False)
    op.create_index(op.f("ix_channels_team"), "channels", ["team"], unique=False)
    op.create_table(
        "inbox",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("identity", Str, nullable=True),
        sa.Column("name", Str, nullable=True),
        sa.Column("message_id", Int, nullable=True),
        sa.Column("notice", Str, nullable=True),
        sa.Column("key", Str, nullable=True),
        sa.Column("at", Int, nullable=False),
        sa.Column("read_seq", Int, nullable=True),
        sa.CheckConstraint("(message_id IS NULL) <> (notice IS NULL)", name=op.f("ck_inbox_content")),
        sa.CheckConstraint("identity IS NOT NULL OR name IS NOT NULL", name=op.f("ck_inbox_addressed")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_inbox")),
    )
    op.create_index(
        op.f("ix_inbox_at"),
        "inbox",
        ["at"],
        unique=False,
        sqlite_where=sa.text("notice IS NOT NULL"),
        postgresql_where=sa.text("notice IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_inbox_identity_id"),
        "inbox",
        ["identity", "id"],
        unique=False,
        sqlite_where=sa.text("read_seq IS NULL"),
        postgresql_where=sa.text("read_seq IS NULL"),
    )
    op.create_index(
        op.f("ix_inbox_key"),
        "inbox",
        ["key"],
        unique=False,
        sqlite_where=sa.text("key IS NOT NULL"),
        postgresql_where=sa.text("key IS NOT NULL"),
    )
    op.create_index(op.f("ix_inbox_message_id"), "inbox", ["message_id"], unique=False)
    op.create_index(
        op.f("ix_inbox_name_id"),
        "inbox",
        ["name", "id"],
        unique=False,
        sqlite_where=sa.text("read_seq IS NULL AND name IS NOT NULL"),
        postgresql_where=sa.text("read_seq IS NULL AND name IS NOT NULL"),
    )
    op.create_table(
        "messages",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("thread_id", Int, nullable=False),
        sa.Column("channel", Str, nullable=False),
        sa.Column("position", Int, nullable=False),
        sa.Column("seq", Int, nullable=False),
        sa.Column("stored_at", Int, nullable=False),
        sa.Column("kind", Str, nullable=False),
        sa.Column("author", Str, nullable=False),
        sa.Column("speaker", Str, nullable=False),
        sa.Column("authority", Str, nullable=False),
        sa.Column("text", Str, nullable=False),
        sa.Column("extras", Str, nullable=True),
        sa.Column("replace_key", Str, nullable=True),
        sa.Column("ts", Str, nullable=True),
        sa.Column("version", Int, nullable=True),
        sa.Column("routed", sa.Boolean(), nullable=False),
        sa.Column("failure", Str, nullable=True),
        sa.CheckConstraint(
            "kind IN ('person', 'agent', 'guest', 'unverified', 'towline')", name=op.f("ck_messages_kind")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_messages")),
    )
    op.create_index(op.f("ix_messages_channel_position"), "messages", ["channel", "position"], unique=False)
    op.create_index(
        op.f("ix_messages_replace_key"),
        "messages",
        ["replace_key"],
        unique=False,
        sqlite_where=sa.text("replace_key IS NOT NULL"),
        postgresql_where=sa.text("replace_key IS NOT NULL"),
    )
    op.create_index(op.f("ix_messages_stored_at"), "messages", ["stored_at"], unique=False)
    op.create_index(
        op.f("ix_messages_thread_id_position"), "messages", ["thread_id", "position"], unique=False
    )
    op.create_index(op.f("ix_messages_thread_id_seq"), "messages", ["thread_id", "seq"], unique=False)
    op.create_table(
        "outbox",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("channel", Str, nullable=False),
        sa.Column("thread_id", Int, nullable=False),
        sa.Column("message_id", Int, nullable=False),
        sa.Column("action", Str, nullable=False),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("part", Int, nullable=False),
        sa.Column("attempted_at", Int, nullable=True),
        sa.Column("agent", Str, nullable=True),
        sa.Column("paced", Int, nullable=False),
        sa.Column("turn", Int, nullable=False),
        sa.CheckConstraint("action IN ('post', 'update', 'receipt')", name=op.f("ck_outbox_action")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
    )
    op.create_index(
        op.f("ix_outbox_agent_paced"),
        "outbox",
        ["agent", "paced"],
        unique=False,
        sqlite_where=sa.text("agent IS NOT NULL"),
        postgresql_where=sa.text("agent IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_outbox_channel_attempted_at"),
        "outbox",
        ["channel", "attempted_at"],
        unique=False,
        sqlite_where=sa.text("attempted_at IS NOT NULL"),
        postgresql_where=sa.text("attempted_at IS NOT NULL"),
    )
    op.create_index(op.f("ix_outbox_channel_turn_id"), "outbox", ["channel", "turn", "id"], unique=False)
    op.create_index(
        op.f("ix_outbox_channel_urgent_id"),
        "outbox",
        ["channel", "urgent", "id"],
        unique=False,
        sqlite_where=sa.text("urgent = true"),
        postgresql_where=sa.text("urgent = true"),
    )
    op.create_index(op.f("ix_outbox_message_id"), "outbox", ["message_id"], unique=False)
    op.create_index(op.f("ix_outbox_thread_id_id"), "outbox", ["thread_id", "id"], unique=False)
    op.create_table(
        "outbox_sender",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("replica", Str, nullable=False),
        sa.Column("until", Int, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox_sender")),
    )
    op.create_table(
        "slack_messages",
        sa.Column("channel", Str, nullable=False),
        sa.Column("ts", Str, nullable=False),
        sa.Column("message_id", Int, nullable=True),
        sa.Column("at", Int, nullable=False),
        sa.Column("resent_key", Str, nullable=True),
        sa.PrimaryKeyConstraint("channel", "ts", name=op.f("pk_slack_messages")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("ix_slack_messages_message_id_at"), "slack_messages", ["message_id", "at"], unique=False
    )
    op.create_index(op.f("ix_slack_messages_resent_key"), "slack_messages", ["resent_key"], unique=False)
    op.create_table(
        "thread_members",
        sa.Column("thread_id", Int, autoincrement=False, nullable=False),
        sa.Column("address", Str, nullable=False),
        sa.Column("shown_seq", Int, nullable=False),
        sa.Column("joined", Int, nullable=True),
        sa.PrimaryKeyConstraint("thread_id", "address", name=op.f("pk_thread_members")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("ix_thread_members_address_joined"), "thread_members", ["address", "joined"], unique=False
    )
    op.create_table(
        "threads",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("channel", Str, nullable=False),
        sa.Column("ts", Str, nullable=True),
        sa.Column("history", Str, nullable=False),
        sa.Column("fingerprint", Str, nullable=True),
        sa.Column("size", Int, nullable=False),
        sa.Column("last_seq", Int, nullable=False),
        sa.Column("last_agent", Str, nullable=True),
        sa.Column("agent_turns", Int, nullable=False),
        sa.Column("muted", sa.Boolean(), nullable=False),
        sa.CheckConstraint(
            "history IN ('whole', 'partial', 'wanted', 'gone')", name=op.f("ck_threads_history")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_threads")),
    )
    op.create_index(
        op.f("ix_threads_channel_ts"),
        "threads",
        ["channel", "ts"],
        unique=False,
        sqlite_where=sa.text("ts IS NOT NULL"),
        postgresql_where=sa.text("ts IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_threads_history"),
        "threads",
        ["history"],
        unique=False,
        sqlite_where=sa.text("history = 'wanted'"),
        postgresql_where=sa.text("history = 'wanted'"),
    )
    op.create_index(
        op.f("ix_threads_size"),
        "threads",
        ["size"],
        unique=False,
        sqlite_where=sa.text("size = 0"),
        postgresql_where=sa.text("size = 0"),
    )
