from sqlalchemy import Boolean, CheckConstraint, Column, Index, Table

from towline.core.store.schema import Int, Str, metadata, partial_index

# A row for each resource of a lease, and of a request that waits for one, so that a single lookup finds
# all that could be in a newcomer's way. `ticket` is null for a lease. A waiter's `expires_at` is when its
# place lapses if its server stops confirming it.
leases = Table(
    "leases",
    metadata,
    Column("id", Int, primary_key=True, autoincrement=False),
    Column("position", Int, primary_key=True, autoincrement=False),
    Column("size", Int, nullable=False),
    Column("resource", Str, nullable=False),
    Column("anchor", Str, nullable=False),
    # How many whole segments the anchor has, and whether the resource is a file.
    Column("depth", Int, nullable=False),
    Column("leaf", Boolean, nullable=False),
    Column("files", Boolean, nullable=False),
    Column("mode", Str, nullable=False),
    Column("holder", Str, nullable=False),
    Column("label", Str, nullable=False),
    Column("owner", Str),
    Column("automatic", Boolean, nullable=False),
    Column("reason", Str),
    Column("since", Int, nullable=False),
    Column("ttl", Int, nullable=False),
    Column("expires_at", Int, nullable=False, index=True),
    Column("ticket", Str),
    # A waiter's arrival less the head start that its priority gives it. Lower goes first.
    Column("turn", Int),
    # Where a hook's lease on a file binds. With no checkout, a lease binds everywhere.
    Column("checkout", Str),
    Column("branch", Str),
    # Null until the row is settled. See `settled.py`.
    Column("ending", Str),
    partial_index("ending", "anchor", where="ending IS NOT NULL"),
    Index(None, "anchor", "depth", "leaf"),
    partial_index("holder", "id", where="automatic"),
    partial_index("holder", "ticket", where="ticket IS NOT NULL"),
    CheckConstraint("mode IN ('exclusive', 'shared')", name="mode"),
    CheckConstraint("(ticket IS NULL) = (turn IS NULL)", name="turn"),
    sqlite_with_rowid=False,
)

yield_requests = Table(
    "yield_requests",
    metadata,
    Column("waiter_id", Int, primary_key=True, autoincrement=False),
    Column("lease_id", Int, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

lease_priorities = Table(
    "lease_priorities",
    metadata,
    Column("name", Str, primary_key=True),
    Column("priority", Int, nullable=False),
    sqlite_with_rowid=False,
)
