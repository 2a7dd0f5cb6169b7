"""What every area's `tables` module builds on.

Statements skip SQLAlchemy's type conversion, so columns are integers, text, booleans or bytes: times are
microseconds, money is nano-dollars, and JSON is text. Ids come from `Tx.next_id` or `Tx.serial`.
"""

from sqlalchemy import BigInteger, Column, ColumnElement, Index, Integer, MetaData, Text, literal_column, text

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

FULL_TEXT_INDEX = "search_index"
"""The name of each database's own index of `search_entries`. On SQLite, it begins the names of tables."""


def is_full_text_index(name: str | None) -> bool:
    """Only a migration declares it, and it is never copied: a database fills it as the entries come."""
    return name is not None and name.startswith(FULL_TEXT_INDEX)


def id_column() -> Column[int]:
    return Column("id", Int, primary_key=True, autoincrement=False)


def partial_index(*columns: str, where: str, unique: bool = False) -> Index:
    """An index that rows outside `where` never touch. A statement must repeat the condition to use it."""
    return Index(None, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def flag(column: ColumnElement[bool]) -> ColumnElement[bool]:
    """A boolean column as a partial index spells it. SQLite would not know it as `column = 1`."""
    return literal_column(column.name)
