"""Searching messages, tasks and decisions, within the channels that the caller may read."""

import re
from datetime import datetime
from functools import partial

from pydantic import Field

from towline.core.base.caller import TEAM
from towline.core.base.clock import to_datetime
from towline.core.base.errors import Invalid, NotFound
from towline.core.base.models import Input, Line, Name, Output
from towline.core.conversation.rows import ChannelRow, Kind
from towline.core.conversation.threads.channels import all_channels, find_channel
from towline.core.conversation.threads.lookup import readable_channels, thread_stamps
from towline.core.identity.trust import reaches
from towline.core.memory import documents
from towline.core.memory.documents import Document
from towline.core.memory.indexing import EVERYWHERE, catch_up
from towline.core.registry import Job, job
from towline.core.search import index
from towline.core.search.words import Phrase, phrases_in, words_in
from towline.core.store.transaction import Tx

MAX_FOUND = 100
MAX_CHECKED = 1_000
"""The index knows which words a text has, but not their order. This many texts are read to find a phrase."""
MAX_TERMS = 50
EXCERPT_CHARS = 600

_PASSAGE = re.compile(rf"(?s).{{1,{EXCERPT_CHARS // 4}}}(?:\s|$)|.{{1,{EXCERPT_CHARS // 4}}}")


class Search(Input):
    text: Line
    """Words that must all be there. `auth*` is a beginning, and `"some words"` a phrase."""
    channel: Name | None = None
    """Only this one, by id or name. The default is all that you may read."""
    limit: int = Field(default=20, ge=1, le=MAX_FOUND)
    offset: int = Field(default=0, ge=0, le=10 * MAX_FOUND)


class Found(Output):
    """A message, a task or a decision, as its ids show."""

    text: str
    """Of a task: its title, its result and its details."""
    truncated: bool
    """The text is only the part around the match."""
    speaker: str
    kind: Kind
    may_instruct: bool
    at: datetime
    message_id: int | None
    task_id: int | None
    decision_id: int | None
    project: str | None
    channel: str | None
    thread: int | None
    ts: str | None
    thread_ts: str | None


class SearchResults(Output):
    messages: list[Found]
    """Decisions first, and then the newest."""
    total: int
    """How many can be listed, which is 100 at most."""
    more: bool
    """There may be older matches than those. Add a word to reach them."""
    complete: bool
    """False while older messages are still being indexed, as after an upgrade."""


@job("messages.search", TEAM, tool="searchMessages")
async def search(job: Job, args: Search) -> SearchResults:
    """Search the Slack history, tasks' results and decisions, in the channels that you may read."""
    phrases = phrases_in(args.text)
    if not phrases:
        raise Invalid("Give a word to search for. Punctuation is not searched.")
    if sum(len(phrase.terms) for phrase in phrases) > MAX_TERMS:
        raise Invalid(
            f"Search for at most {MAX_TERMS} words, or as many characters of a script with no spaces."
        )
    complete = await catch_up(job)
    return await job.read(partial(_search, args=args, phrases=phrases, complete=complete), slow=True)


def _search(tx: Tx, args: Search, phrases: list[Phrase], complete: bool) -> SearchResults:
    channels = readable_channels(tx)
    team = next((channel for channel in channels.values() if channel.team), None)
    places = _places(tx, channels, args.channel)
    found, more = list[Document](), False
    for source in index.Kind:
        some, has_more = _newest_matches(tx, source, phrases, places)
        found += some
        more |= has_more
    found.sort(key=lambda each: (each.source is index.Kind.DECISION, each.at, each.id), reverse=True)
    page = found[:MAX_FOUND][args.offset :][: args.limit]
    stamps = thread_stamps(tx, {each.thread_id for each in page if each.thread_id})
    return SearchResults(
        messages=[_view(tx, each, phrases, team, stamps) for each in page],
        total=min(len(found), MAX_FOUND),
        more=more or len(found) > MAX_FOUND,
        complete=complete,
    )


def _places(tx: Tx, channels: dict[str, ChannelRow], only: str | None) -> set[str]:
    if only is None:
        return {EVERYWHERE, *channels}
    if (channel := find_channel(tx, only)) is None or channel.id not in channels:
        raise NotFound(f"There is no channel {only!r} that you may read.", code="channel_not_found")
    return {EVERYWHERE, channel.id} if channel.team else {channel.id}


def _for_the_index(tx: Tx, places: set[str]) -> index.Places:
    known = all_channels(tx)
    others = [channel for channel in known if channel.id not in places]
    if EVERYWHERE in places and 2 * sum(each.size for each in others) <= sum(each.size for each in known):
        return index.Places([channel.id for channel in others], are_left_out=True)
    return index.Places(places, are_left_out=False)


def _newest_matches(
    tx: Tx, source: index.Kind, phrases: list[Phrase], places: set[str]
) -> tuple[list[Document], bool]:
    """Up to the limit, and whether there may be more."""
    terms = [term for phrase in phrases for term in phrase.terms]
    in_order = [phrase for phrase in phrases if phrase.needs_the_text]
    found, checked = list[Document](), 0
    for ids in index.find(tx, source, terms, _for_the_index(tx, places), MAX_CHECKED):
        for start in range(0, len(ids), MAX_FOUND):
            for document in documents.load(tx, source, ids[start : start + MAX_FOUND]):
                words = words_in(document.text) if in_order else []
                if (document.channel or EVERYWHERE) in places and all(each.is_in(words) for each in in_order):
                    found.append(document)
            if len(found) >= MAX_FOUND:
                return found, True
        checked += len(ids)
    return found, checked == MAX_CHECKED


def _view(
    tx: Tx, document: Document, phrases: list[Phrase], team: ChannelRow | None, stamps: dict[int, str | None]
) -> Found:
    ids = {source: document.id if source is document.source else None for source in index.Kind}
    return Found(
        text=_excerpt(document.text, phrases),
        truncated=len(document.text) > EXCERPT_CHARS,
        speaker=document.speaker,
        kind=document.kind,
        may_instruct=reaches(document.authority, tx.caller.owner),
        at=to_datetime(document.at),
        message_id=ids[index.Kind.MESSAGE],
        task_id=ids[index.Kind.TASK],
        decision_id=ids[index.Kind.DECISION],
        project=document.project,
        channel=document.channel or (team.id if team else None),
        thread=document.thread_id if document.thread_id in stamps else None,
        ts=document.ts,
        thread_ts=stamps.get(document.thread_id or 0),
    )


def _excerpt(text: str, phrases: list[Phrase]) -> str:
    """From the first passage that has one of the phrases."""
    if len(text) <= EXCERPT_CHARS:
        return text
    start = 0
    for passage in _PASSAGE.finditer(text):
        words = words_in(text[passage.start() : passage.start() + EXCERPT_CHARS // 2])
        if any(phrase.is_in(words) for phrase in phrases):
            start = passage.start()
            break
    end = start + EXCERPT_CHARS
    return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"
