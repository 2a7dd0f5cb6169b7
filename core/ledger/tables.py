from sqlalchemy import Boolean, CheckConstraint, Column, Index, Table, text

from towline.core.store.schema import Int, Str, id_column, metadata

# Whose an entry is and what it was for. The id is a digest of the rest. `token_id` is -1 for a person.
parties = Table(
    "ledger_parties",
    metadata,
    id_column(),
    Column("token_id", Int, nullable=False),
    Column("agent", Str),
    Column("identity", Str),
    Column("owner", Str),
    Column("project", Str),
    Column("task", Str),
    Column("provider", Str),
    Column("model", Str),
    Column("notional", Boolean, nullable=False),
)

# The rates that entries were priced at, as JSON. The id is a digest of them.
tariffs = Table(
    "ledger_tariffs",
    metadata,
    id_column(),
    Column("rates", Str, nullable=False),
    Column("estimated", Boolean, nullable=False),
)

# The journal. A row is never changed: it moves `amount` from its credit account to its debit account,
# in nano-dollars or, for labour, in billionths of a unit. A later entry about a response `corrects` the
# first and has its time. `claim` is the JSON of all the usage that its token has reported for the response.
entries = Table(
    "ledger_entries",
    metadata,
    id_column(),
    Column("at", Int, nullable=False),
    Column("book", Str, nullable=False),
    Column("kind", Str, nullable=False),
    Column("debit", Str, nullable=False),
    Column("credit", Str, nullable=False),
    Column("amount", Int, nullable=False),
    Column("party_id", Int, nullable=False),
    Column("response", Str),
    Column("corrects", Int),
    Column("tariff_id", Int),
    Column("input_tokens", Int),
    Column("output_tokens", Int),
    Column("claim", Str),
    CheckConstraint("debit <> credit", name="two_accounts"),
    Index("ix_ledger_entries_book_at", "book", "at", "id"),
    Index(
        "ix_ledger_entries_corrects",
        "corrects",
        sqlite_where=text("corrects IS NOT NULL"),
        postgresql_where=text("corrects IS NOT NULL"),
    ),
)

# Every id and alias of a response, as a digest, and its first entry.
response_keys = Table("ledger_response_keys", metadata, id_column(), Column("entry_id", Int, nullable=False))

# The money book added up by time, as an index to it: `level` is a slot's length in seconds, or 0 for
# one microsecond.
sums = Table(
    "ledger_sums",
    metadata,
    Column("dimension", Str, primary_key=True),
    Column("key", Str, primary_key=True),
    Column("level", Int, primary_key=True, autoincrement=False),
    Column("start", Int, primary_key=True, autoincrement=False),
    Column("amount", Int, nullable=False),
    Column("notional", Int, nullable=False),
    Column("input_tokens", Int, nullable=False),
    Column("output_tokens", Int, nullable=False),
    Column("responses", Int, nullable=False),
    Index("ix_ledger_sums_by_time", "level", "dimension", "start"),
    sqlite_with_rowid=False,
)

# Nano-dollars and tokens that each token has ever booked, which are limited so that no sum can overflow.
volumes = Table(
    "ledger_volumes",
    metadata,
    Column("token_id", Int, primary_key=True, autoincrement=False),
    Column("volume", Int, nullable=False),
)

# Where each task stands. `waiting` and `held` are its balances in the promises book; `project` is its
# label; the columns from `token_id` to `held_until` describe its latest hold.
promises = Table(
    "ledger_promises",
    metadata,
    Column("task", Str, primary_key=True),
    Column("state", Str, nullable=False),
    Column("estimate", Int, nullable=False),
    Column("waiting", Int, nullable=False),
    Column("held", Int, nullable=False),
    Column("project", Str),
    Column("assignee", Str),
    Column("done_at", Int),
    Column("token_id", Int, nullable=False),
    Column("agent", Str),
    Column("identity", Str),
    Column("owner", Str),
    Column("held_project", Str),
    Column("notional", Boolean, nullable=False),
    Column("held_since", Int, nullable=False),
    Column("held_until", Int, nullable=False),
    # The task that its spend counts toward, if that is another.
    Column("booked_to", Str),
    CheckConstraint("state IN ('waiting', 'held', 'closed')", name="state"),
    CheckConstraint("waiting >= 0 AND held >= 0", name="balances"),
    Index("ix_ledger_promises_state", "state", "held_until"),
    Index("ix_ledger_promises_identity", "identity", "held_until"),
    Index("ix_ledger_promises_done_at", "done_at"),
)

# `state` is the last one logged, and `alerted` the worst announced since spend was last well below it.
# `resumed_key` names the notice that is edited while spend hovers at the limit.
budgets = Table(
    "ledger_budgets",
    metadata,
    Column("scope", Str, primary_key=True),
    Column("limit_nanos", Int, nullable=False),
    Column("window_seconds", Int, primary_key=True, autoincrement=False),
    Column("state", Str, nullable=False),
    Column("alerted", Str, nullable=False),
    Column("resumed_key", Str),
    Column("waiting_said_at", Int, nullable=False),
    # `rolling`, or a `day`, `week` or `month` of the calendar.
    Column("period", Str, primary_key=True, server_default="rolling"),
    Column("forecast_said_at", Int, nullable=False, server_default="0"),
    CheckConstraint("limit_nanos >= 0 AND window_seconds > 0", name="bounds"),
)

# Pauses and bypasses. A target is `fleet`, `agent:<name or identity>` or `task:<id>`.
overrides = Table(
    "ledger_overrides",
    metadata,
    Column("target", Str, primary_key=True),
    Column("kind", Str, primary_key=True),
    Column("reason", Str),
    Column("operator", Str, nullable=False),
    Column("since", Int, nullable=False),
    Column("until", Int),
    # Empty for an operator's. An owner's pause covers only that person's agents.
    Column("owner", Str, primary_key=True, server_default=""),
    CheckConstraint("kind = 'pause' OR (kind = 'bypass' AND until IS NOT NULL)", name="kind"),
)

# The model of each identity's latest response.
last_models = Table(
    "ledger_last_models",
    metadata,
    Column("identity", Str, primary_key=True),
    Column("model", Str, nullable=False),
    Column("at", Int, nullable=False),
)

# Things that are announced only once, such as a model with no price.
announced = Table("ledger_announced", metadata, Column("key", Str, primary_key=True))
