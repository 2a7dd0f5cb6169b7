from sqlalchemy import Index, text


def partial_index(*columns: str, where: str, unique: bool = False) -> Index:
    """An index that rows outside `where` never touch. A statement must repeat the condition to use it."""
    return Index(None, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))
