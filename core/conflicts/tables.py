from sqlalchemy import Column, Index, Table, UniqueConstraint

from towline.core.store.schema import Int, Str, id_column, metadata

# One branch of one clone, while it has changes that are not merged. `identity` worked on it last.
branches = Table(
    "branches",
    metadata,
    id_column(),
    Column("project", Str, nullable=False),
    Column("clone", Str, nullable=False),
    Column("name", Str, nullable=False),
    Column("identity", Str, nullable=False),
    Column("worked_at", Int, nullable=False, index=True),
    UniqueConstraint("project", "clone", "name"),
)

# `change` is a `FileChange` as JSON. `identity` and `task_id` are of whoever last changed the file.
changed_files = Table(
    "changed_files",
    metadata,
    Column("branch_id", Int, primary_key=True, autoincrement=False),
    Column("path", Str, primary_key=True),
    Column("project", Str, nullable=False),
    Column("identity", Str, nullable=False),
    Column("task_id", Int),
    Column("change", Str, nullable=False),
    Index(None, "project", "path"),
)

TRUNK = 0

# `first_id` is the lower of two branches' ids, or `TRUNK`.
# `sides` holds the two as they are listed, and `told` the identities that have had the notice, as JSON.
conflicts = Table(
    "conflicts",
    metadata,
    Column("first_id", Int, primary_key=True, autoincrement=False),
    Column("second_id", Int, primary_key=True, autoincrement=False, index=True),
    Column("path", Str, primary_key=True),
    Column("project", Str, nullable=False),
    Column("cause", Str, nullable=False),
    Column("sides", Str, nullable=False),
    Column("told", Str, nullable=False),
    Column("found_at", Int, nullable=False),
    Index(None, "project", "path"),
)
