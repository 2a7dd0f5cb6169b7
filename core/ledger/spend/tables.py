from sqlalchemy import Column, Table

from towline.core.store.schema import Int, Str, id_column, metadata

# The price list that was last fetched, as it came. There is at most one row.
price_list = Table(
    "ledger_price_list",
    metadata,
    id_column(),
    Column("fetched_at", Int, nullable=False),
    Column("document", Str, nullable=False),
)

# The latest reading of each token's subscription. `windows` is a JSON list of `PlanWindow`.
plans = Table(
    "ledger_plans",
    metadata,
    Column("token_id", Int, primary_key=True, autoincrement=False),
    Column("agent", Str),
    Column("owner", Str),
    Column("seen_at", Int, nullable=False),
    Column("windows", Str, nullable=False),
)

# The digest of each Claude Code session whose every call of the model is reported one by one.
whole_sessions = Table("ledger_whole_sessions", metadata, id_column())

# The gateway's responses to Gemini CLI that no transcript has reported yet. `mark` is a digest of the counts.
unpaired = Table(
    "ledger_unpaired",
    metadata,
    Column("response", Str, primary_key=True),
    Column("mark", Int, nullable=False, index=True),
    Column("token_id", Int, nullable=False),
    Column("at", Int, nullable=False),
)
