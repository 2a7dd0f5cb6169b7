"""The names of the people and tasks that operations give only by id."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field

from towline.core.base.caller import Caller
from towline.core.base.errors import Unavailable
from towline.core.base.models import MAX_LIST_ITEMS, Id
from towline.core.ledger.books.names import names_of
from towline.core.store.store import Store

SLACK_SECONDS = 3
"""How long a page waits for names that only Slack knows."""

SlackUser = Annotated[str, Field(pattern=r"^[UW][A-Z0-9_]{1,30}$")]

AskSlack = Callable[[str], Awaitable[Caller | None]]
"""Who a Slack user is now, or None on a server that has no Slack to ask."""


class WhichNames(BaseModel):
    people: Annotated[list[SlackUser], Field(max_length=MAX_LIST_ITEMS)] = []
    tasks: Annotated[list[Id], Field(max_length=MAX_LIST_ITEMS)] = []


async def find_names(
    store: Store, ask_slack: AskSlack, caller: Caller, asked: WhichNames
) -> dict[str, dict[str, str]]:
    """A person whom Slack cannot name just now keeps their id."""
    people, tasks = await store.read(
        lambda tx: (names_of(tx, "owner", asked.people), names_of(tx, "task", map(str, asked.tasks))), caller
    )
    if caller.slack_user in people:
        people[caller.slack_user] = caller.name
    with suppress(Unavailable, TimeoutError):
        async with asyncio.timeout(SLACK_SECONDS):
            for user in asked.people:
                if people[user] == user and (person := await ask_slack(user)):
                    people[user] = person.name
    return {"people": people, "tasks": tasks}
