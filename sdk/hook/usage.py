"""Usage on its way from transcripts to the server. A response that is sent twice is booked once."""

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from towline.sdk.hook import session
from towline.sdk.shapes import Json
from towline.sdk.transcripts import reader

BATCH = 200
"""The most records that `hooks.event` takes."""
MAX_WAITING_FILES = 20_000
ABANDONED_NANOS = 24 * 3600 * 10**9


def _sizes(transcripts: list[str]) -> dict[str, int]:
    sizes = {}
    for path in (path for transcript in transcripts for path in reader.session_files(transcript)):
        with suppress(OSError):
            sizes[path] = Path(path).stat().st_size
    return sizes


def skip_long_past(transcripts: list[str]) -> Json:
    """Where to start in a session met for the first time: at its end if it is already long."""
    sizes = _sizes(transcripts)
    if sum(sizes.values()) <= reader.MAX_BYTES:
        return {}
    # Codex names its session in the first line only.
    return {path: reader.read(path, max_bytes=1).position | {"offset": size} for path, size in sizes.items()}


def read_new(transcripts: list[str], positions: Json, seconds: float) -> tuple[list[Json], Json]:
    """The records after `positions`, and the positions after those. What takes too long is left for later."""
    deadline = time.monotonic() + seconds
    records: list[Json] = []
    positions = dict(positions)
    for path, size in _sizes(transcripts).items():
        more = positions.get(path, {}).get("offset") != size
        while more and time.monotonic() < deadline:
            reading = reader.read(path, positions.get(path))
            records += reading.records
            positions[path], more = reading.position, reading.more
    return records, positions


class Backlog:
    """Usage that the server has not taken yet. Any later session of the same CLI and server sends it."""

    def __init__(self, cli: str, url: str, token: str = "") -> None:
        """With a `token`, other tokens leave its usage alone for a while, so that it keeps its name."""
        self._mark = f"{zlib.crc32(token.encode()):08x}"
        self._folder = session.folder("waiting", session.file_name(f"{cli}-{url}"))

    def _names(self) -> list[str]:
        try:
            return sorted(entry.name for entry in os.scandir(self._folder) if not entry.name.startswith("."))
        except FileNotFoundError:
            return []

    def _may_send(self, name: str, own_session: str) -> bool:
        if name.count(".") != 3:
            return False
        whose, written, _, mark = name.split(".")
        is_ours = mark == self._mark or whose == session.file_name(own_session)
        return is_ours or int(written) < time.time_ns() - ABANDONED_NANOS

    def add(self, registration: Json, records: list[Json]) -> bool:
        """False if there is no room."""
        if records and len(self._names()) >= MAX_WAITING_FILES:
            return False
        for start in range(0, len(records), BATCH):
            name = f"{session.file_name(registration['session'])}.{time.time_ns()}.{start}.{self._mark}"
            waiting = {"registration": registration, "usage": records[start : start + BATCH]}
            session.store(self._folder / name, waiting, durable=True)
        return True

    def batches(self, own_session: str = "") -> Iterator[tuple[Json, list[Json]]]:
        """One session's records at a time. Asking for the next says that the last was booked."""
        paths: list[Path] = []
        registration: Json = {}
        records: list[Json] = []
        for name in [*(name for name in self._names() if self._may_send(name, own_session)), None]:
            waiting = session.load(self._folder / name) if name else {}
            usage = waiting.get("usage", [])
            if waiting.get("registration") != registration or len(records) + len(usage) > BATCH:
                if records:
                    yield registration, records
                for path in paths:
                    path.unlink(missing_ok=True)
                paths, registration, records = [], waiting.get("registration", {}), []
            paths += [self._folder / name] if name else []
            records += usage
