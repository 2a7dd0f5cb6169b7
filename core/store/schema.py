"""What every area's `tables` module builds on.

Statements skip SQLAlchemy's type conversion, so columns are integers, text, booleans or bytes: times are
microseconds, money is nano-dollars, and JSON is text. Ids come from `Tx.next_id` or `Tx.serial`.
"""

from sqlalchemy import BigInteger, Column, Integer, MetaData, Table, Text

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite's INTEGER has 64 bits, and only under that name does a key become the row id.
Int = BigInteger().with_variant(Integer(), "sqlite")
# Byte order on both databases, so that ranges and sorts agree.
Str = Text().with_variant(Text(collation="C"), "postgresql")


def id_column() -> Column[int]:
    return Column("id", Int, primary_key=True, autoincrement=False)


counters = Table(
    "counters",
    metadata,
    Column("name", Str, primary_key=True),
    Column("value", Int, nullable=False),
    sqlite_with_rowid=False,
)
