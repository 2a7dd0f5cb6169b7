"""Sends transcripts' usage to the server, reading the next batch while the last one is booked."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import click

from towline.cli.books.terms import usd
from towline.sdk.transcripts import bulk
from towline.sdk.transcripts.reader import MAX_RECORDS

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


def run(files: list[Path], send: Callable[[list[Json]], Json]) -> Summary:
    summary = Summary(len(files))
    # One batch at a time keeps memory bounded, and books a fork after what it replays.
    with ThreadPoolExecutor(1) as sender, _progress(files) as advance:
        sent: tuple[Batch, Future[Json]] | None = None
        for batch in _batches(_records(files, summary, advance)):
            queued = batch, sender.submit(send, [record for _, record in batch])
            if sent:
                summary.add(sent[0], sent[1].result())
            sent = queued
        if sent:
            summary.add(sent[0], sent[1].result())
    return summary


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
