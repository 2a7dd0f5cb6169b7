"""Reads a transcript from where the last reading stopped."""

import json
import os
import sys
import time
from contextlib import suppress

from towline.sdk.transcripts.formats import Usage
from towline.sdk.transcripts.records import BadRow, Records, as_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO

    from towline.sdk.transcripts.records import Json

MAX_BYTES = 2 * 1024 * 1024
MAX_RECORDS = 1_000
MAX_LINE_BYTES = 64 * 1024 * 1024
MAX_BAD_LINES = 10_000
BAD_ROW = (BadRow, ValueError, LookupError, AttributeError, TypeError, RecursionError)
"""What reading a row raises if the row is not as its CLI writes it."""


class Reading:
    def __init__(self, position: "Json") -> None:
        self.records: list[Json] = []
        """Inputs for `spend.record`. A response that was cut off comes again, larger, and tops itself up."""
        self.position = position
        """JSON to save once the records are safe, and to pass to the next reading."""
        self.bad_lines: list[tuple[int, str]] = []
        """The number of each line that could not be read, and why."""
        self.redated = 0
        """How many records were dated in the future, and got the file's own time instead."""
        self.more = False
        """A limit stopped the reading before the end of the file."""
        self.torn = False
        """The last line is not whole yet, and was left for next time."""


def read(
    path: "str | os.PathLike[str]",
    position: "Json | None" = None,
    *,
    max_bytes: int = MAX_BYTES,
    max_records: int = MAX_RECORDS,
    decode: "Callable[[bytes], Any]" = json.loads,
) -> Reading:
    """The usage after `position`. Raises `OSError` if the file cannot be read.

    A file that was replaced or cut short is read from its start: the server books nothing twice.
    """
    with open(path, "rb", buffering=256 * 1024) as file:  # noqa: PTH123
        stat = os.fstat(file.fileno())
        if not position or position["inode"] != stat.st_ino or position["offset"] > stat.st_size:
            position = {"inode": stat.st_ino, "offset": 0, "lines": 0, "memory": {}}
        reading = Reading(position)
        found = Records(dict(position["memory"]), time.time(), stat.st_mtime)
        if position["offset"] != found.memory.get("read_to", 0):
            # Rows were passed over, so the session's next totals cannot be compared with its replies.
            found.memory["gap"] = True
        usage = Usage(found, _Subagents(os.fspath(path), file, decode).so_far)
        offset, lines = file.seek(position["offset"]), position["lines"]
        stop, records, last = offset + max_bytes, found.found, b"\n"
        while line := file.readline(MAX_LINE_BYTES):
            if offset >= stop or len(records) >= max_records:
                reading.more = True
                break
            try:
                if (size := len(line)) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                    size, line = _skip_line(file, size)
                    raise BadRow(f"it is longer than the limit of {MAX_LINE_BYTES} bytes")
                try:
                    row = decode(line)
                except ValueError:
                    # JavaScript writes half a surrogate pair where it cuts a string. Only `json` takes that.
                    row = json.loads(line)
                usage.read(row)
            except BAD_ROW as error:
                if isinstance(error, BadRow) or line.strip():
                    if not line.endswith(b"\n"):
                        reading.torn = True
                        break
                    reading.bad_lines.append((lines + 1, explain(error)))
                    stop = 0 if len(reading.bad_lines) >= MAX_BAD_LINES else stop
            offset, lines, last = offset + size, lines + 1, line
        # A whole row may lack its line end so far, which the next reading counts.
        lines -= not last.endswith(b"\n")
    usage.finish()
    found.memory["read_to"] = offset
    reading.records, reading.redated = list(records.values()), found.redated
    reading.position = {"inode": stat.st_ino, "offset": offset, "lines": lines, "memory": found.memory}
    return reading


class _Subagents:
    """The usage of a session's subagents, which the session's own totals include."""

    def __init__(self, path: str, file: "BinaryIO", decode: "Callable[[bytes], Any]") -> None:
        self._path, self._file, self._decode = path, file, decode
        self._records: list[Json] | None = None

    def so_far(self) -> "list[Json]":
        """What they used before the session's next row, which a later process wrote."""
        if self._records is None:
            by_response: dict[object, Json] = {}
            for path in session_files(self._path)[1:]:
                reading = read(path, max_bytes=sys.maxsize, max_records=sys.maxsize, decode=self._decode)
                by_response |= {(one["id"], one["at"]): one for one in reading.records}
            self._records = list(by_response.values())
        until = self._next_time() if self._records else 0
        return [record for record in self._records if record["at"] < until]

    def _next_time(self) -> float:
        place = self._file.tell()
        try:
            while line := self._file.readline(MAX_LINE_BYTES):
                with suppress(BadRow, ValueError, LookupError, TypeError, RecursionError):
                    return as_seconds(self._decode(line)["timestamp"])
            return float("inf")
        finally:
            self._file.seek(place)


def session_files(transcript: str) -> list[str]:
    """A session's transcript and those of its subagents, which Claude Code keeps in a folder beside it."""
    found = [transcript]
    for folder, _, names in os.walk(f"{transcript.removesuffix('.jsonl')}/subagents"):
        found += (f"{folder}/{name}" for name in sorted(names) if name.endswith(".jsonl"))
    return found


def explain(error: Exception) -> str:
    if isinstance(error, BadRow):
        return str(error)
    if isinstance(error, ValueError):
        return "it is not JSON in UTF-8"
    return f"it has no {error}" if isinstance(error, KeyError) else "it is not shaped like a transcript's row"


def _skip_line(file: "BinaryIO", size: int) -> tuple[int, bytes]:
    """Read past the rest of a line. Returns its whole size, and its last piece."""
    while piece := file.readline(MAX_BYTES):
        size += len(piece)
        if piece.endswith(b"\n"):
            break
    return size, piece
