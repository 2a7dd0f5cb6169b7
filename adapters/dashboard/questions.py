"""For the Query page: an answer with all its rows and its chart, and sources with example questions."""

import re
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from towline.core.base.caller import Caller
from towline.core.base.errors import TowlineError
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.query.language import text
from towline.core.query.language.answers import Declined, QueryAnswer, RunOutcome, SourceListing
from towline.core.query.language.export import as_table
from towline.core.query.language.requests import clarified, for_more_rows, malformed
from towline.core.query.language.spec import FetchResult, ListSources, QueryRequest
from towline.core.query.plain.subject import FEW_VALUES, key_of
from towline.core.query.plain.vocabulary import ADDS_UP
from towline.core.query.planning.plan import TIMES
from towline.core.query.service import operations as queries
from towline.core.query.service.answer_chart import chart_of
from towline.core.query.service.people import AskSlack, with_names
from towline.core.query.sources.model import NUMBERS

Json = dict[str, Any]


class Clarification(BaseModel):
    about: str
    unclear: str | None
    candidate: str


class Question(BaseModel):
    text: str
    chosen: list[Clarification] = Field(default=[], max_length=20)


async def answer(dispatcher: Dispatcher, ask_slack: AskSlack, caller: Caller, question: Question) -> Json:
    """A question that cannot be read is an ordinary answer."""
    try:
        request = text.parse(question.text)
        for choice in question.chosen:
            request = clarified(request, choice.about, choice.unclear, choice.candidate)
        checked = QueryRequest.model_validate(request)
    except TowlineError as error:
        return error.body()
    except ValidationError as error:
        return dict(malformed(error))
    outcome: RunOutcome = await dispatcher.call(queries.run_query, caller, checked)
    if fuller := for_more_rows(request, outcome):
        again: RunOutcome = await dispatcher.call(
            queries.run_query, caller, QueryRequest.model_validate(fuller)
        )
        outcome = again if isinstance(again, QueryAnswer) else outcome
    if not isinstance(outcome, Declined) and outcome.truncated:
        outcome = await dispatcher.call(queries.result, caller, FetchResult(result_id=outcome.result_id))
    if isinstance(outcome, Declined):
        return dict(outcome)
    outcome = await with_names(dispatcher.store, outcome, ask_slack)
    return dict(outcome) | {"data": as_table(outcome), "chart": chart_of(outcome)}


async def sources(dispatcher: Dispatcher, caller: Caller, asked: ListSources) -> Json:
    """A page of `sources.list`."""
    found = await dispatcher.call(queries.list_sources, caller, asked)
    if isinstance(found, Declined):
        return dict(found)
    listed = [dict(source) | {"examples": examples(source)} for source in found.sources]
    return {"status": found.status, "sources": listed, "next_offset": found.next_offset}


def examples(source: SourceListing) -> list[str]:
    """Questions that work on a source. A field is summed only if its name says that it adds up."""
    if source.error:
        return []
    fields = [field for field in source.fields if '"' not in field.name]
    amounts = [
        each for each in fields if each.type in NUMBERS and ADDS_UP.intersection(key_of(each.name)[-1:])
    ]
    # A built-in source is listed without its values. Its text fields are categories, but for a title.
    texts = [each for each in fields if each.type == "text" and each.name != "title"]
    categories = [each for each in texts if (each.distinct or 0) <= FEW_VALUES]
    times = [each for each in fields if each.type in TIMES]
    measure = f"sum {_written(amounts[0].name)}" if amounts else "count"
    groups = [_written(each.name) for each in categories[:1]]
    groups += ["month"] if len(times) == 1 else []
    name = _written(source.name)
    return [f"{measure} by {group} from {name}" for group in groups] or [f"{measure} from {name}"]


def _written(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f'"{name}"'
