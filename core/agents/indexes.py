from sqlalchemy import ColumnElement, Index, literal_column, text


def partial_index(*columns: str, where: str, unique: bool = False) -> Index:
    """An index that rows outside `where` never touch. A statement must repeat the condition to use it."""
    return Index(None, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def flag(column: ColumnElement[bool]) -> ColumnElement[bool]:
    """A boolean column as a partial index spells it. SQLite would not know it as `column = 1`."""
    return literal_column(column.name)
