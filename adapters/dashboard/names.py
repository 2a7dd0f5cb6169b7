"""The names of the people and tasks that operations give only by id."""

from typing import Annotated

from pydantic import BaseModel, Field

from towline.core.base.caller import Caller
from towline.core.base.models import MAX_LIST_ITEMS, Id
from towline.core.ledger.books.names import names_of
from towline.core.query.service.people import AskSlack, name_people
from towline.core.store.store import Store

SlackUser = Annotated[str, Field(pattern=r"^[UW][A-Z0-9_]{1,30}$")]


class WhichNames(BaseModel):
    people: Annotated[list[SlackUser], Field(max_length=MAX_LIST_ITEMS)] = []
    tasks: Annotated[list[Id], Field(max_length=MAX_LIST_ITEMS)] = []


async def find_names(
    store: Store, ask_slack: AskSlack, caller: Caller, asked: WhichNames
) -> dict[str, dict[str, str]]:
    people = await name_people(store, set(asked.people) - {caller.slack_user or ""}, ask_slack)
    if caller.slack_user in asked.people:
        people[caller.slack_user] = caller.name
    tasks = await store.read(lambda tx: names_of(tx, "task", map(str, asked.tasks)), caller)
    return {"people": people, "tasks": tasks}
