"""Usage on its way from transcripts to the server. A response that is sent twice is booked once."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from towline.sdk.hook import session
from towline.sdk.shapes import Json
from towline.sdk.transcripts import reader

BATCH = 200
"""The most records that `hooks.event` takes."""
MAX_BYTES_PER_CALL = 8 * 1024 * 1024
MAX_HEAD_BYTES = 256 * 1024
TAIL_BYTES = 4 * 1024 * 1024
POLL_SECONDS = 0.01
MAX_WAITING_FILES = 20_000
ABANDONED_NANOS = 24 * 3600 * 10**9


def _stats(transcripts: list[str]) -> dict[str, os.stat_result]:
    stats = {}
    for path in (path for transcript in transcripts for path in reader.session_files(transcript)):
        with suppress(OSError):
            stats[path] = Path(path).stat()
    return stats


def read_new(transcripts: list[str], positions: Json) -> tuple[list[Json], Json, Json]:
    """The records after `positions`, the new positions, and where each stretch too long to read begins."""
    records: list[Json] = []
    positions, passed_over, room = dict(positions), {}, MAX_BYTES_PER_CALL
    for path, stat in _stats(transcripts).items():
        position = positions.get(path)
        if position and (position["inode"] != stat.st_ino or position["offset"] > stat.st_size):
            position = None
        unread = stat.st_size - (position["offset"] if position else 0)
        if unread > room:
            passed_over[path] = position
            # Codex names its session and model at the top only.
            known = position or reader.read(path, max_bytes=MAX_HEAD_BYTES, max_records=1).position
            positions[path] = known | {"offset": stat.st_size}
        elif unread:
            reading = reader.read(path, position, max_bytes=room, max_records=room)
            records += reading.records
            positions[path], room = reading.position, room - unread
    return records, positions, passed_over


def wait_until_written(transcript: str, subagent: str | None, call_id: str, seconds: float) -> None:
    """Wait for a tool call's id to be near the end of its agent's transcript, if there is one."""
    path = Path(transcript)
    if subagent:
        path = path.with_suffix("") / "subagents" / f"agent-{subagent}.jsonl"
    deadline = time.monotonic() + seconds
    with suppress(OSError), path.open("rb") as file:
        while time.monotonic() < deadline:
            file.seek(max(0, path.stat().st_size - TAIL_BYTES))
            if f'"id":"{call_id}"'.encode() in file.read():
                return
            time.sleep(POLL_SECONDS)


class _Queue:
    """Files that any later session of the same CLI and server takes up."""

    kind: str

    def __init__(self, cli: str, url: str, token: str = "") -> None:
        """With a `token`, other tokens leave its usage alone for a while, so that it keeps its name."""
        self._mark = session.checksum(token)
        self._folder = session.folder(self.kind, session.file_name(f"{cli}-{url}"))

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

    def waiting(self, own_session: str) -> list[Path]:
        return [self._folder / name for name in self._names() if self._may_send(name, own_session)]

    def _set_aside(self, path: Path) -> None:
        """A damaged file gets a name that is not sent, and waits for `CatchUp.replace_damaged`."""
        with suppress(FileNotFoundError):
            path.replace(path.with_name(f"{path.name}.{self._mark}.damaged"))

    def damaged(self) -> list[Path]:
        return [self._folder / name for name in self._names() if name.endswith(f".{self._mark}.damaged")]

    def _add(self, registration: Json, contents: list[Json]) -> bool:
        if contents and len(self._names()) >= MAX_WAITING_FILES:
            return False
        for number, content in enumerate(contents):
            name = f"{session.file_name(registration['session'])}.{time.time_ns()}.{number}.{self._mark}"
            session.store(self._folder / name, {"registration": registration} | content, durable=True)
        return True


class Backlog(_Queue):
    """Usage that the server has not taken yet."""

    kind = "waiting"

    def add(self, registration: Json, records: list[Json]) -> bool:
        """False if there is no room."""
        starts = range(0, len(records), BATCH)
        return self._add(registration, [{"usage": records[start : start + BATCH]} for start in starts])

    def batches(self, own_session: str = "") -> Iterator[tuple[Json, list[Json]]]:
        """One session's records at a time. Asking for the next says that the last was booked."""
        paths: list[Path] = []
        registration: Json = {}
        records: list[Json] = []
        for path in [*self.waiting(own_session), None]:
            waiting = session.load(path) if path else {}
            if path and not (waiting.get("registration") and isinstance(waiting.get("usage"), list)):
                self._set_aside(path)
                continue
            usage = waiting.get("usage", [])
            if waiting.get("registration") != registration or len(records) + len(usage) > BATCH:
                if records:
                    yield registration, records
                for sent in paths:
                    sent.unlink(missing_ok=True)
                paths, registration, records = [], waiting.get("registration", {}), []
            paths += [path] if path else []
            records += usage


class Unread(_Queue):
    """The stretches of transcripts that hooks passed over."""

    kind = "unread"

    def add(self, registration: Json, positions: Json) -> bool:
        """False if there is no room."""
        return self._add(registration, [{"positions": positions}] if positions else [])

    def reading(self) -> AbstractContextManager[bool]:
        """Be this token's only reader for a block, unless another is."""
        return session.locked(self._folder / f".{self._mark}")

    def batches(self, own_session: str = "") -> Iterator[tuple[Json, list[Json]]]:
        """As `Backlog.batches`. Each file is read to its end, so a line that was half written is not lost."""
        for note in self.waiting(own_session):
            stretches = session.load(note)
            positions = stretches.get("positions")
            if not (stretches.get("registration") and isinstance(positions, dict)):
                self._set_aside(note)
                continue
            for path in list(positions):
                while reading := _read_on(path, positions[path]):
                    if reading.records:
                        yield stretches["registration"], reading.records
                    positions[path] = reading.position
                    session.store(note, stretches)
                    if not reading.more:
                        break
            note.unlink(missing_ok=True)


def _read_on(path: str, position: Json | None) -> reader.Reading | None:
    """None if the transcript is gone."""
    with suppress(OSError):
        return reader.read(path, position, max_records=BATCH)
    return None
