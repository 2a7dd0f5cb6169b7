"""Reading whole folders of transcripts. The hook does not import this: msgspec is slow to load."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import msgspec

from towline.sdk.transcripts.formats import Usage
from towline.sdk.transcripts.reader import BAD_ROW, MAX_BYTES, MAX_RECORDS, Reading, explain, read
from towline.sdk.transcripts.records import Records

_COMPRESSED = (".gz", ".zst", ".zip", ".xz", ".bz2")


class _Message(TypedDict, total=False):
    id: Any
    model: Any
    usage: Any


class _Payload(TypedDict, total=False):
    type: Any
    id: Any
    forked_from_id: Any
    model: Any
    model_provider: Any
    info: Any
    rate_limits: Any
    thread_settings: Any
    thread_id: Any
    response_id: Any
    usage: Any
    thread_token_usage: Any


class _Row(TypedDict, total=False):
    """The fields that `formats` reads. The decoder passes over the rest, which is nearly all of a file."""

    type: Any
    id: Any
    uuid: Any
    requestId: Any
    timestamp: Any
    model: Any
    tokens: Any
    sessionId: Any
    requestSessionId: Any
    forkedFrom: Any
    startTime: Any
    modelUsage: Any
    message: _Message
    payload: _Payload


decode = msgspec.json.Decoder(_Row).decode


class Found(NamedTuple):
    transcripts: list[Path]
    passed_over: list[tuple[Path, str]]
    """Every other file, and each folder that was not searched, with the reason."""


def find(paths: Iterable[Path]) -> Found:
    """The files named, and the transcripts in the folders named."""
    files: dict[str, Path] = {}
    others: dict[Path, str] = {}

    def cannot_list(error: OSError) -> None:
        others[Path(error.filename)] = error.strerror or "it cannot be read"

    for path in paths:
        if not path.is_dir():
            files[os.path.realpath(path)] = path
            continue
        for folder, inner_folders, names in os.walk(path, onerror=cannot_list):
            for inner in (Path(folder, name) for name in inner_folders):
                if inner.is_symlink():
                    others[inner] = "it is a link to a folder, which is searched only if you name it"
            # Resolving each file's whole path would take much of the time of a second import.
            parent, real_parent = Path(folder), os.path.realpath(folder)
            for file in (parent / name for name in names):
                if not file.is_file():
                    others[file] = "it is not a regular file"
                elif file.suffix.lower() == ".jsonl" or _is_gemini_document(file):
                    is_link = file.is_symlink()
                    files[os.path.realpath(file) if is_link else f"{real_parent}{os.sep}{file.name}"] = file
                elif file.suffix.lower() in _COMPRESSED:
                    others[file] = "it is compressed; unpack it if it holds transcripts"
                else:
                    others[file] = "it is not named like a transcript"
    named = set(files.values())
    return Found(sorted(files.values()), sorted(pair for pair in others.items() if pair[0] not in named))


def _is_gemini_document(path: Path) -> bool:
    return path.suffix.lower() == ".json" and (
        path.name.startswith("session-") or path.parent.name == "chats"
    )


def readings(path: Path) -> Iterator[Reading]:
    """A whole file, a bounded stretch at a time."""
    if path.suffix.lower() == ".json" and (messages := _messages_in(path)) is not None:
        yield from _read_messages(path, messages)
        return
    yield (reading := read(path, decode=decode))
    while reading.more:
        yield (reading := read(path, reading.position, decode=decode))


def _messages_in(path: Path) -> list[Any] | None:
    """Older versions of Gemini CLI keep a session as one JSON document."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return list(json.loads(path.read_bytes())["messages"])
    return None


def _read_messages(path: Path, messages: list[Any]) -> Iterator[Reading]:
    stat = path.stat()
    for start in range(0, len(messages), MAX_RECORDS):
        records = Records({}, time.time(), stat.st_mtime)
        usage, reading = Usage(records, list), Reading({"offset": stat.st_size})
        for number, message in enumerate(messages[start : start + MAX_RECORDS], start + 1):
            try:
                usage.read(message)
            except BAD_ROW as error:
                reading.bad_lines.append((1, f"message {number}: {explain(error)}"))
        reading.records, reading.redated = list(records.found.values()), records.redated
        yield reading


def forked_at(path: Path) -> str:
    """Empty for a transcript that is no fork."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError), path.open("rb") as file:
        first = json.loads(file.readline(MAX_BYTES))
        if first["payload"]["forked_from_id"]:
            return str(first["timestamp"])
    return ""
