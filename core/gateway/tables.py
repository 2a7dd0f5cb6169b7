from sqlalchemy import Column, Table

from towline.core.store.schema import Int, Str, metadata

# One row for each request in flight, which its server keeps alive. `amount` is the most that it can cost, and
# `scopes` is a JSON list. `if_lost` is the `Settlement` to book if the server is never heard from again.
reservations = Table(
    "gateway_reservations",
    metadata,
    Column("id", Str, primary_key=True),
    Column("scopes", Str, nullable=False),
    Column("amount", Int, nullable=False),
    Column("expires_at", Int, nullable=False),
    Column("if_lost", Str, nullable=False),
)
