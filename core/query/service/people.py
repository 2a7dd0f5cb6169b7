"""The built-in sources hold people by their Slack ids. An answer that people read gives their names too."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from towline.core.base.caller import Caller
from towline.core.base.errors import Unavailable
from towline.core.ledger.books.names import names_of
from towline.core.query.config import QueryConfig
from towline.core.query.language.answers import Executed, QueryAnswer, QueryTable
from towline.core.query.sources.built_in import BUILT_IN
from towline.core.store.store import Store

SLACK_SECONDS = 3
"""How long a reader waits for names that only Slack knows."""

AskSlack = Callable[[str], Awaitable[Caller | None]]
"""Who a Slack user is now, or None on a server that has no Slack to ask."""

_PERSON_FIELDS = (["owner"], ["creator"], ["taken_by"], ["holder"])
_PERSON = re.compile(r"(?:slack:)?([UW][A-Z0-9_]{1,30})")


async def name_people(store: Store, users: Collection[str], ask_slack: AskSlack | None) -> dict[str, str]:
    """A person whom Slack cannot name just now keeps their id."""
    names = await store.read(lambda tx: names_of(tx, "owner", users))
    with suppress(Unavailable, TimeoutError):
        async with asyncio.timeout(SLACK_SECONDS):
            for user in users:
                if names[user] == user and ask_slack and (person := await ask_slack(user)):
                    names[user] = person.name
    return names


async def with_names(store: Store, answer: Executed, ask_slack: AskSlack | None = None) -> Executed:
    """`U123` becomes `Mia (U123)`. The id stays, since filters take it and two people may share a name."""
    if not isinstance(answer, QueryAnswer) or not (places := _person_columns(store, answer)):
        return answer
    rows = [list(row) for row in answer.data.rows]
    users = {user for row in rows for place in places if (user := _user_in(row[place]))}
    names = await name_people(store, users, ask_slack)
    for row in rows:
        for place in places:
            row[place] = _named(row[place], names)
    return answer.model_copy(update={"data": QueryTable(columns=answer.data.columns, rows=rows)})


def _person_columns(store: Store, answer: QueryAnswer) -> list[int]:
    plan = answer.plan
    if not plan or plan["source"] not in BUILT_IN or plan["source"] in store.config[QueryConfig].sources:
        return []
    return [place for place, column in enumerate(plan["columns"]) if column.get("field") in _PERSON_FIELDS]


def _user_in(cell: Any) -> str | None:
    found = _PERSON.fullmatch(str(cell))
    return found[1] if found else None


def _named(cell: Any, names: Mapping[str, str]) -> Any:
    user = _user_in(cell)
    return f"{names[user]} ({cell})" if user and names[user] != user else cell
