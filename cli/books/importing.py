"""Sends transcripts' usage to the server, reading the next batches while the last ones are booked.

It uses the hook's link: loading the SDK's client takes longer than most imports.
"""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click

from towline.cli.books.terms import usd
from towline.sdk.errors import ClientError
from towline.sdk.hook.link import Link
from towline.sdk.transcripts import bulk
from towline.sdk.transcripts.reader import MAX_RECORDS

BATCHES_AT_ONCE = 3
"""The server prices one while it syncs another to disk, and the third is there before it runs out of work."""
TIMEOUT_SECONDS = 60
RETRY_SECONDS = (0.2, 1)
MAX_NAMED = 50
"""Problems past this many are only counted."""

Json = dict[str, Any]
Batch = list[tuple[Path, Json]]


@dataclass
class Summary:
    files: int
    booked: int = 0
    topped_up: int = 0
    duplicates: int = 0
    added_tokens: int = 0
    added_usd: Decimal = Decimal(0)
    estimated_models: set[str] = field(default_factory=set)
    redated: int = 0
    torn_files: int = 0
    bad_lines: int = 0
    refused: int = 0
    unreadable_files: int = 0
    problems: list[str] = field(default_factory=list)

    def name(self, problem: str) -> None:
        if len(self.problems) < MAX_NAMED:
            self.problems.append(problem)

    def add(self, batch: Batch, answer: Json) -> None:
        for count in ("booked", "topped_up", "duplicates", "added_tokens"):
            setattr(self, count, getattr(self, count) + answer[count])
        self.added_usd += Decimal(answer["added_usd"])
        self.estimated_models.update(answer["estimated_models"])
        self.refused += len(answer["refused"])
        for refused in answer["refused"]:
            self.name(f"{batch[refused['index']][0]}: response {refused['id']}: {refused['message']}")

    def as_json(self) -> Json:
        return vars(self) | {
            "added_usd": f"{self.added_usd:f}",
            "estimated_models": sorted(self.estimated_models),
        }

    def in_words(self) -> Iterator[str]:
        yield (
            f"Booked {_many(self.booked, 'new response')} from {_many(self.files, 'file')}: "
            f"{self.added_tokens:,} tokens, {usd(self.added_usd)}."
        )
        if self.duplicates or self.topped_up:
            yield f"Already booked: {self.duplicates:,}. Topped up: {self.topped_up:,}."
        if self.estimated_models:
            yield f"No known price, so estimated: {', '.join(sorted(self.estimated_models))}."
        notes = (
            (self.redated, "response", "dated in the future got the time of the file instead"),
            (self.torn_files, "file", "ended in an unfinished line, which is left for next time"),
            (self.bad_lines, "bad line", "skipped"),
            (self.refused, "response", "refused"),
            (self.unreadable_files, "file", "could not be read"),
        )
        yield from (f"{_many(count, noun)} {what}." for count, noun, what in notes if count)


def run(files: list[Path], link: Link, whose: Json) -> Summary:
    summary = Summary(len(files))
    # A fork must be booked after what it replays, or the responses would get the time of the replay.
    at_once = 1 if bulk.forked_at(files[-1]) else BATCHES_AT_ONCE
    sent: deque[tuple[Batch, Future[Json]]] = deque()
    with ThreadPoolExecutor(at_once) as senders, _progress(files) as advance:
        for batch in _batches(_records(files, summary, advance)):
            if len(sent) == at_once:
                earliest, answer = sent.popleft()
                summary.add(earliest, answer.result())
            sent.append((batch, senders.submit(_send, link, whose | {"records": [r for _, r in batch]})))
        for batch, answer in sent:
            summary.add(batch, answer.result())
    return summary


def _send(link: Link, body: Json) -> Json:
    """A batch that is sent twice is booked once."""
    send = partial(link.call, "spend.record_batch", body, TIMEOUT_SECONDS, link.identity)
    for seconds in RETRY_SECONDS:
        try:
            return send()
        except ClientError as error:
            if not error.retryable:
                raise
        time.sleep(seconds)
    return send()


def _records(
    files: list[Path], summary: Summary, advance: Callable[[int], None]
) -> Iterator[tuple[Path, Json]]:
    for path in files:
        offset = 0
        try:
            for reading in bulk.readings(path):
                summary.redated += reading.redated
                summary.torn_files += reading.torn
                summary.bad_lines += len(reading.bad_lines)
                for number, why in reading.bad_lines[:MAX_NAMED]:
                    summary.name(f"{path}:{number}: {why}")
                yield from ((path, record) for record in reading.records)
                advance(reading.position["offset"] - offset)
                offset = reading.position["offset"]
        except OSError as error:
            summary.unreadable_files += 1
            summary.name(f"{path}: {error.strerror}")


def _batches(records: Iterator[tuple[Path, Json]]) -> Iterator[Batch]:
    while batch := list(islice(records, MAX_RECORDS)):
        yield batch


@contextmanager
def _progress(files: list[Path]) -> Iterator[Callable[[int], None]]:
    size = 0
    for path in files:
        with suppress(OSError):
            size += path.stat().st_size
    with click.progressbar(
        length=size, label="Importing", file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:
        yield bar.update


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
