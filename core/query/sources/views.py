"""A view of a SQLite or DuckDB file may give other rows tomorrow, though the file stays as it is."""

import re
from collections.abc import Sequence

_CLOCK = re.compile(
    r"""
    \b(now|today|(get_)?current_(local)?(date|time|timestamp)|localtime(stamp)?|transaction_timestamp)\b
    | \b(age|ago)"?\s*\(
    # With no time given, SQLite's functions take the present.
    | \b(date|time|datetime|julianday|unixepoch|strftime)\s*\(\s*('([^']*%[^']*|subsec\w*)'\s*)?\)
    """,
    re.IGNORECASE | re.VERBOSE,
)


def reads_the_clock(name: str, definitions: Sequence[tuple[str, str]]) -> bool:
    """`definitions` has the name and the SQL of each view and macro. When in doubt, the answer is yes."""
    waiting = [sql for each, sql in definitions if each == name]
    seen = set(waiting)
    while waiting:
        sql = waiting.pop()
        if _CLOCK.search(sql):
            return True
        for each, its_sql in definitions:
            if its_sql not in seen and each.lower() in sql.lower():
                seen.add(its_sql)
                waiting.append(its_sql)
    return False
