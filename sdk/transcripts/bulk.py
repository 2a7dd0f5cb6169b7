"""Reading whole folders of transcripts. The hook does not import this: msgspec is slow to load."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from towline.sdk.transcripts.reader import MAX_BYTES, Reading, read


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


class _Row(TypedDict, total=False):
    """The fields that `formats` reads. The decoder passes over the rest, which is nearly all of a file."""

    type: Any
    id: Any
    uuid: Any
    requestId: Any
    timestamp: Any
    model: Any
    tokens: Any
    message: _Message
    payload: _Payload


decode = msgspec.json.Decoder(_Row).decode


def find(paths: Iterable[Path]) -> list[Path]:
    """The files named and the transcripts in the folders named. Forks come after what they replay."""
    files = {
        file.resolve(): file
        for path in paths
        for file in (path.rglob("*.jsonl") if path.is_dir() else [path])
        if file.is_file()
    }
    return sorted(files.values(), key=lambda file: (forked_at(file), file))


def readings(path: Path) -> Iterator[Reading]:
    """A whole file, a bounded stretch at a time."""
    yield (reading := read(path, decode=decode))
    while reading.more:
        yield (reading := read(path, reading.position, decode=decode))


def forked_at(path: Path) -> str:
    """Empty for a transcript that is no fork."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError), path.open("rb") as file:
        first = json.loads(file.readline(MAX_BYTES))
        if first["payload"]["forked_from_id"]:
            return str(first["timestamp"])
    return ""
