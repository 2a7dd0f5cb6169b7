"""Asking, explaining, verifying and sharing queries."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from towline.bot.client import FAILURES
from towline.bot.ui.answers import answer_table, verify_button
from towline.bot.ui.blocks import MAX_TEXT_CHARS, Block, actions, button, context, paragraphs, section
from towline.bot.ui.charts import chart_block, send_pictures
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import code, words
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.responders import UrlResponder, direct_channel, upload
from towline.bot.ui.routes import Routes
from towline.core.base.errors import Invalid, Unavailable
from towline.core.conversation import slack_cache
from towline.core.conversation.threads.attachments import attached_in
from towline.core.conversation.threads.files import AttachedFile
from towline.core.query.execution.attached import is_table, source_name
from towline.core.query.language.answers import (
    ComputationAnswer,
    Declined,
    Executed,
    NeedsClarification,
    QueryAnswer,
    QueryError,
    RunOutcome,
    in_words,
)
from towline.core.query.language.export import as_table, to_csv
from towline.core.query.language.limits import MAX_CANDIDATES
from towline.core.query.language.requests import clarified, for_more_rows
from towline.core.query.language.spec import FetchResult, QueryRequest, ReplayQuery
from towline.core.query.language.text import parse
from towline.core.query.service import operations as queries
from towline.core.query.service.answer_chart import chart_of
from towline.core.query.service.attachments import QueryFile, run_on_file
from towline.core.query.service.people import with_names

routes = Routes()

Request = dict[str, Any]

_CSV_REFUSED = "Slack did not take the CSV. Ask for it again with the button."
_VERDICTS = {
    "match": ":white_check_mark: *match*: running it again gives the same result from the same data.",
    "data_changed": ":warning: *data_changed*: the data is no longer what this answer was made from.",
    "reading_changed": ":warning: *reading_changed*: the data is no longer read this way. Ask again.",
    "mismatch": ":x: *mismatch*: the same data now gives another result. Do not rely on this answer.",
}


@routes.command(
    "Data",
    {
        "query sum revenue by region from sales": "an exact answer, private until you share it",
        "query count from sales where units >= 10 last 30 days": "with filters and a period",
        "query sum amount from costs.csv": "in a thread, of a file that is attached there",
        "query finance.npv(0.1, [-100, 60, 60])": "a computation",
    },
)
async def query(interaction: Interaction, parser: Parser) -> Reply:
    question = parser.rest()
    for file in await _tables_in_thread(interaction):
        named = re.compile(rf"(?<![\w.-])[`\"“]?{re.escape(file.name)}[`\"”]?(?!\w)", re.IGNORECASE)
        if named.search(question):
            request = parse(named.sub(source_name(file.name), question))
            return await _run(interaction, request | {"file": file.file})
    return await _run(interaction, parse(question))


@routes.command("Data", {"explain QUESTION": "the plan in plain words, without running it"})
async def explain(interaction: Interaction, parser: Parser) -> Reply:
    return await _explain(interaction, parse(parser.rest()))


@routes.command("Data", {"replay HASH": "run an earlier answer again and compare"}, "verify")
async def replay(interaction: Interaction, parser: Parser) -> Reply:
    digits = parser.word("the answer's replay hash").strip("`*_.…").lower()
    parser.end()
    try:
        ReplayQuery(hash=digits)
    except ValueError:
        raise Unclear("A replay hash has 64 hex digits. Give at least the first 12.") from None
    return await verify(interaction, digits)


@routes.click("query.verify")
async def verify(interaction: Interaction, replay_hash: str) -> Reply:
    verdict = await interaction.call(queries.replay, ReplayQuery(hash=replay_hash))
    if isinstance(verdict, Declined):
        return declined(verdict)
    # The plan lets the reader see whether the hash belongs to what the post claims.
    return Reply(
        [
            section(_VERDICTS[verdict.replay]),
            *paragraphs(verdict.explanation),
            context(code(verdict.replay_hash)),
        ]
    )


@routes.click("query.choose")
async def choose(interaction: Interaction, cache_key: str, choice: int) -> Reply:
    asked = await interaction.bot.store.read(lambda tx: slack_cache.recall(tx, cache_key))
    if asked is None or asked["user"] != interaction.user:
        return said("That question is no longer kept. Ask it again.", failed=True)
    request = clarified(asked["request"], asked["about"], asked["unclear"], asked["candidates"][choice])
    interaction = replace(interaction, thread_ts=asked["thread_ts"])
    return replace(await (_run if asked["run"] else _explain)(interaction, request), replaces=True)


@routes.click("query.csv")
async def send_csv(interaction: Interaction, result_id: str) -> Reply:
    answer, store = await _result(interaction, result_id), interaction.bot.store
    once = slack_cache.key_of("csv", interaction.user, interaction.clicked_ts, result_id)
    if not await store.write(lambda tx: slack_cache.keep(tx, once)):
        return said("You have this CSV already, in your direct messages from Towline.")
    outcome = await _send_csv(interaction, answer)
    if outcome == _CSV_REFUSED:
        await store.write(lambda tx: slack_cache.drop(tx, once))
    return said(outcome)


@routes.click("query.share")
async def share(interaction: Interaction, result_id: str, thread_ts: str | None) -> Reply:
    """The button carries its thread, since Slack keeps no copy of an ephemeral message to send back."""
    assert isinstance(interaction.responder, UrlResponder)
    answer, store = await _result(interaction, result_id), interaction.bot.store
    once = slack_cache.key_of("share", interaction.user, interaction.clicked_ts, result_id)
    if not await store.write(lambda tx: slack_cache.keep(tx, once)):
        return said("You have already shared this answer.", failed=True)
    blocks, _ = _shown(answer)
    if chart := chart_of(answer):
        blocks.append(chart_block(chart))
    by = context(f"Shared by {words(interaction.caller.label)}")
    if not await interaction.responder.share(
        [by, *blocks, actions(verify_button(answer.replay_hash))], thread_ts
    ):
        await store.write(lambda tx: slack_cache.drop(tx, once))
        raise Unavailable("Slack did not confirm the post. If it has not appeared, share it again.")
    try:
        await _upload(interaction, answer, interaction.caller.slack_channel or "", thread_ts)
    except FAILURES:
        note = (
            "Shared, but the CSV could not be attached. That needs Towline in the channel: /invite @Towline."
        )
        return replace(said(note, actions(_csv_button(answer))), replaces=True)
    return replace(said("Shared, with the full result as a CSV."), replaces=True)


def declined(outcome: Declined) -> Reply:
    cause = [context(code(outcome.code))] if isinstance(outcome, QueryError) else []
    return said(in_words(outcome), *cause, failed=True)


async def _tables_in_thread(interaction: Interaction) -> list[AttachedFile]:
    if (thread := await interaction.thread()) is None:
        return []
    files = await interaction.bot.store.read(lambda tx: attached_in(tx, thread.id))
    return [file for file in files if is_table(file.name)]


async def _answer(interaction: Interaction, request: Request) -> RunOutcome:
    if "file" in request:
        return await interaction.call(run_on_file, QueryFile.model_validate(request))
    return await interaction.call(queries.run_query, QueryRequest.model_validate(request))


async def _run(interaction: Interaction, request: Request) -> Reply:
    answer, is_kept = await _answer(interaction, request), "file" not in request
    if fuller := for_more_rows(request, answer):
        again = await _answer(interaction, fuller)
        answer = again if isinstance(again, QueryAnswer) else answer
    if isinstance(answer, Declined):
        return await _ask_back(interaction, request, answer, run=True)
    if answer.truncated and is_kept:
        answer = await _result(interaction, answer.result_id)
    elif is_kept:
        answer = await _with_names(interaction, answer)
    blocks, whole = _shown(answer, is_kept=is_kept)
    if not whole:
        blocks.append(context(await _send_csv(interaction, answer)))
    sharing = button(
        "Share", "query.share", style="primary", result_id=answer.result_id, thread_ts=interaction.thread_ts
    )
    buttons = [actions(sharing, _csv_button(answer), verify_button(answer.replay_hash))] if is_kept else []
    if (chart := chart_of(answer)) is None:
        return Reply([*blocks, *buttons])

    async def with_a_picture() -> list[Block]:
        return [*blocks, context(await send_pictures(interaction, [chart])), *buttons]

    return Reply([*blocks, chart_block(chart), *buttons], instead=with_a_picture)


async def _explain(interaction: Interaction, request: Request) -> Reply:
    preview = await interaction.call(queries.explain_query, QueryRequest.model_validate(request))
    if isinstance(preview, Declined):
        return await _ask_back(interaction, request, preview, run=False)
    columns = f"Columns: {', '.join(map(code, preview.columns[:20]))}\n" if preview.columns else ""
    return said(
        preview.explanation, context(f"{columns}Nothing was run · preview hash `{preview.preview_hash}`")
    )


async def _ask_back(interaction: Interaction, request: Request, outcome: Declined, *, run: bool) -> Reply:
    if not (isinstance(outcome, NeedsClarification) and outcome.candidates):
        return declined(outcome)
    asked = outcome.model_dump(include={"about", "unclear", "candidates"})
    asked |= {"user": interaction.user, "request": request, "run": run, "thread_ts": interaction.thread_ts}
    cache_key = slack_cache.key_of(asked, interaction.bot.store.estimate_now())
    await interaction.bot.store.write(lambda tx: slack_cache.keep(tx, cache_key, asked))
    choices = [
        button(label, "query.choose", cache_key=cache_key, choice=choice)
        for choice, label in enumerate((outcome.labels or outcome.candidates)[:MAX_CANDIDATES])
    ]
    return said(f"{outcome.explanation} {outcome.question}", actions(*choices))


async def _result(interaction: Interaction, result_id: str) -> Executed:
    answer = await interaction.call(queries.result, FetchResult(result_id=result_id))
    if isinstance(answer, Declined):
        raise Invalid(in_words(answer))
    return await _with_names(interaction, answer)


async def _with_names(interaction: Interaction, answer: Executed) -> Executed:
    bot = interaction.bot
    return await with_names(bot.store, answer, partial(bot.caller_for, fresh=False))


def _shown(answer: Executed, *, is_kept: bool = True) -> tuple[list[Block], bool]:
    data = as_table(answer)
    total = answer.total_rows if isinstance(answer, QueryAnswer) else len(data.rows)
    blocks, whole = answer_table(data.columns, data.rows, total, answer.replay_hash if is_kept else None)
    undefined = f"\n{answer.undefined}" if isinstance(answer, ComputationAnswer) and answer.undefined else ""
    return [*paragraphs(answer.explanation + undefined), *blocks], whole


def _csv_button(answer: Executed) -> Block:
    return button("Send me the CSV", "query.csv", result_id=answer.result_id)


def _extent(answer: Executed) -> str:
    if isinstance(answer, QueryAnswer) and answer.returned_rows < answer.total_rows:
        return f"The first {answer.returned_rows:,} of {answer.total_rows:,} rows"
    return "The full result"


async def _upload(
    interaction: Interaction, answer: Executed, channel: str, thread_ts: str | None = None
) -> None:
    name = f"result-{answer.replay_hash[:12]}.csv"
    # The file may be opened far from the answer, so its notes go with it.
    notes = words(answer.explanation, MAX_TEXT_CHARS)
    title = f"{_extent(answer)} ({name})"
    await upload(interaction.bot, channel, name, to_csv(answer), title, thread_ts, comment=notes)


async def _send_csv(interaction: Interaction, answer: Executed) -> str:
    """A file cannot be ephemeral, so a private one goes in a direct message."""
    try:
        await _upload(interaction, answer, await direct_channel(interaction.bot, interaction.user))
    except FAILURES as error:
        interaction.bot.report(error)
        return _CSV_REFUSED
    return f"{_extent(answer)}: see the CSV in your direct messages from Towline."
