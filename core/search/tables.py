from sqlalchemy import Column, Table

from towline.core.store.schema import Str, id_column, metadata, partial_index

# One row for each thing that can be found. `terms` is null while it waits to be indexed.
# The migration adds each database's own index of `terms`, which the database keeps current.
search_entries = Table(
    "search_entries",
    metadata,
    id_column(),
    Column("terms", Str),
    partial_index("id", where="terms IS NULL"),
)
