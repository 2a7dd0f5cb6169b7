"""Sends transcripts' usage to the server, reading the next batches while the last ones are booked."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import click

from towline.cli.books.batch import Batch
from towline.cli.books.imported_files import TIMEOUT_SECONDS, ImportedFiles, Stamp, stamp_of
from towline.core.base.units import dollars, many
from towline.sdk.errors import ClientError
from towline.sdk.hook.link import Link, Request
from towline.sdk.shapes import Json
from towline.sdk.transcripts import bulk

SMALLEST_BATCH = 1_000
BATCHES_AT_ONCE = 3
"""The server prices one while it syncs another to disk, and the third is there before it runs out of work."""
RETRY_SECONDS = (0.2, 1)
MAX_NAMED = 50
"""Problems past this many are only counted."""


@dataclass
class Summary:
    files: int
    unchanged_files: int = 0
    """Those of the files that an earlier import has read as they are now."""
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
    passed_over: list[str] = field(default_factory=list)
    """Every file that gave no usage, with the reason."""

    def name(self, problem: str) -> None:
        if len(self.problems) < MAX_NAMED:
            self.problems.append(problem)

    def add(self, paths: list[Path], answer: Json) -> None:
        for count in ("booked", "topped_up", "duplicates", "added_tokens"):
            setattr(self, count, getattr(self, count) + answer[count])
        self.added_usd += Decimal(answer["added_usd"])
        self.estimated_models.update(answer["estimated_models"])
        self.refused += len(answer["refused"])
        for refused in answer["refused"]:
            self.name(f"{paths[refused['index']]}: response {refused['id']}: {refused['message']}")

    def as_json(self) -> Json:
        return vars(self) | {
            "added_usd": f"{self.added_usd:f}",
            "estimated_models": sorted(self.estimated_models),
        }

    def in_words(self) -> Iterator[str]:
        yield (
            f"Booked {many(self.booked, 'new response')} from {many(self.files, 'file')}: "
            f"{self.added_tokens:,} tokens, {dollars(self.added_usd)}."
        )
        if self.duplicates or self.topped_up:
            yield f"Already booked: {self.duplicates:,}. Topped up: {self.topped_up:,}."
        if self.estimated_models:
            yield f"No known price, so estimated: {', '.join(sorted(self.estimated_models))}."
        notes = (
            (self.unchanged_files, "file", "had not changed since the last import"),
            (self.redated, "response", "dated in the future got the time of the file instead"),
            (self.torn_files, "file", "ended in an unfinished line, which is left for next time"),
            (self.bad_lines, "bad line", "skipped"),
            (self.refused, "response", "refused"),
            (self.unreadable_files, "file", "could not be read"),
            (len(self.passed_over), "file", "passed over"),
        )
        yield from (f"{many(count, noun)} {what}." for count, noun, what in notes if count)


class Sender:
    """Has a few batches under way, and adds their answers to the summary in order."""

    def __init__(self, link: Link, whose: Json, summary: Summary, at_once: int) -> None:
        self._link, self._whose, self._summary, self._at_once = link, whose, summary, at_once
        self._sent: deque[tuple[list[Path], bytes, Request]] = deque()
        self.files_with_refusals: set[Path] = set()

    def wants(self, batch: Batch) -> bool:
        """While the server is behind, batches grow: each commit rewrites much of its index of ids."""
        in_hand = sum(request.is_alive() for *_, request in self._sent)
        return batch.is_full or (batch.responses >= SMALLEST_BATCH and in_hand < min(2, self._at_once))

    def send(self, batch: Batch) -> None:
        body = batch.body(self._whose)
        self.wait(until_left=self._at_once - 1)
        self._sent.append((batch.paths, body, self._begin(body)))

    def wait(self, until_left: int = 0) -> None:
        while len(self._sent) > until_left:
            paths, body, request = self._sent.popleft()
            answer = self._answer(body, request)
            self._summary.add(paths, answer)
            self.files_with_refusals.update(paths[refused["index"]] for refused in answer["refused"])

    def _begin(self, body: bytes) -> Request:
        return self._link.begin("spend.record_series", body, TIMEOUT_SECONDS, self._link.identity)

    def _answer(self, body: bytes, request: Request) -> Json:
        """A batch that is sent twice is booked once."""
        for seconds in RETRY_SECONDS:
            try:
                return request.answer()
            except ClientError as error:
                if not error.retryable:
                    raise
            time.sleep(seconds)
            request = self._begin(body)
        return request.answer()


def run(files: list[Path], link: Link, whose: Json) -> Summary:
    imported = ImportedFiles(link)
    # A fork must be booked after what it replays, or the responses would get the time of the replay.
    forked_at = {path: bulk.forked_at(path) for path in files if not imported.is_unchanged(path)}
    changed = sorted(forked_at, key=forked_at.__getitem__)
    summary, batch = Summary(len(files), len(files) - len(changed)), Batch()
    whole: dict[Path, Stamp] = {}
    sender = Sender(link, whose, summary, 1 if any(forked_at.values()) else BATCHES_AT_ONCE)
    with _progress(changed) as advance:
        for path, records in _records(changed, summary, whole, advance):
            batch.add(path, records)
            if sender.wants(batch):
                sender.send(batch)
                batch = Batch()
        if batch.responses:
            sender.send(batch)
        sender.wait()
    imported.remember({path: whole[path] for path in whole.keys() - sender.files_with_refusals})
    return summary


def _records(
    files: list[Path], summary: Summary, whole: dict[Path, Stamp], advance: Callable[[int], None]
) -> Iterator[tuple[Path, list[Json]]]:
    """`whole` gains each file that gave usage and no problem. The others are read, and named, every time."""
    for path in files:
        offset, has_usage, has_problem = 0, False, False
        try:
            stamp = stamp_of(path)
            for reading in bulk.readings(path):
                summary.redated += reading.redated
                summary.torn_files += reading.torn
                summary.bad_lines += len(reading.bad_lines)
                for number, why in reading.bad_lines[:MAX_NAMED]:
                    summary.name(f"{path}:{number}: {why}")
                has_problem = has_problem or reading.torn or bool(reading.bad_lines)
                yield path, reading.records
                advance(reading.position["offset"] - offset)
                offset, has_usage = reading.position["offset"], has_usage or bool(reading.records)
            if not has_usage:
                summary.passed_over.append(f"{path}: passed over: it holds no usage that Towline knows")
            elif not has_problem:
                whole[path] = stamp
        except OSError as error:
            summary.unreadable_files += 1
            summary.problems.append(f"{path}: {error.strerror}")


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
