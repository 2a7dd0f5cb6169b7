"""Queries on a file that is attached to a message."""

from towline.core.base.caller import TEAM
from towline.core.conversation.threads.file_operations import fetch
from towline.core.conversation.threads.files import FileId
from towline.core.query.execution.attached import SUFFIXES, FileQuery, is_table
from towline.core.query.execution.stored_result import Ran
from towline.core.query.language.answers import Declined, RunOutcome, error
from towline.core.query.language.requests import malformed
from towline.core.query.language.spec import QueryRequest
from towline.core.query.service.principals import principal_of
from towline.core.query.service.process import EngineProcess
from towline.core.registry import Job, job


class QueryFile(QueryRequest):
    file: FileId
    """As a message lists it."""


@job("query.run_on_file", TEAM, on_invalid=malformed)
async def run_on_file(job: Job, args: QueryFile) -> RunOutcome:
    """Answer a query from a table that is attached to a message which you may read.

    The answer has all of its rows, up to its limit. It is not kept, so it cannot be replayed.
    """
    file, content = await fetch(job, args.file)
    if not is_table(file.name):
        return error("source_unreadable", f"Only these kinds of file can be queried: {', '.join(SUFFIXES)}.")
    request = QueryRequest(spec=args.spec, readings=args.readings)
    query = FileQuery(file.name, content, request)
    ran: Ran | Declined = await job.services[EngineProcess].ask("run", await principal_of(job), query)
    return type(ran.shown).model_validate_json(ran.stored.answer) if isinstance(ran, Ran) else ran
