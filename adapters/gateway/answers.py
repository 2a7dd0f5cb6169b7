"""Shows an answer to its meter, piece by piece, on its way to the client."""

import re
from contextlib import suppress

from msgspec.json import decode, encode

from towline.adapters.gateway.formats import MIB
from towline.adapters.gateway.meters import Json, Meter
from towline.core.base.redaction import HIDDEN

MAX_READ_BYTES = 32 * MIB
"""Of one event, or of an answer that is not streamed. A larger one passes, and is booked as an estimate."""

_DATA = re.compile(rb"^data:(.*)", re.MULTILINE)
_UNEXPECTED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Answer:
    """An answer that is not metered."""

    def feed(self, chunk: bytes) -> bytes:
        """Returns what is to go to the client now."""
        return chunk

    def finish(self) -> bytes:
        return b""


class WholeAnswer(Answer):
    """One JSON value. For a Gemini stream without `alt=sse`, that is a list of its events."""

    def __init__(self, meter: Meter) -> None:
        self._meter, self._read = meter, bytearray()

    def feed(self, chunk: bytes) -> bytes:
        if len(self._read) <= MAX_READ_BYTES:
            self._read += chunk
        return chunk

    def finish(self) -> bytes:
        with suppress(*_UNEXPECTED):
            value = decode(self._read)
            for event in value if isinstance(value, list) else [value]:
                self._meter.see(event)
        self._meter.end()
        return b""


class Events(Answer):
    """Server-sent events, which pass as they come."""

    def __init__(self, meter: Meter) -> None:
        self._meter, self._unfinished = meter, bytearray()

    def feed(self, chunk: bytes) -> bytes:
        for data in _DATA.findall(self._whole_lines(chunk)):
            self._see(data)
        return chunk

    def finish(self) -> bytes:
        self.feed(b"\n")
        self._meter.end()
        return b""

    def _whole_lines(self, chunk: bytes) -> bytes:
        """The lines that this piece completes, or the start of one that is too long to keep."""
        end = chunk.rfind(b"\n") + 1
        if not end and len(self._unfinished) <= MAX_READ_BYTES:
            self._unfinished += chunk
            return b""
        lines = bytes(self._unfinished) + chunk[:end]
        self._unfinished = bytearray(chunk[end:])
        return lines

    def _see(self, data: bytes) -> Json | None:
        try:
            event: Json = decode(data)
            self._meter.see(event)
        except _UNEXPECTED:
            # A client may hang up as soon as it has this.
            if data.strip() == b"[DONE]":
                self._meter.end()
            return None
        return event


class EventsWithoutUsage(Events):
    """For a Chat Completions client that did not ask for usage. Each line passes once it is whole."""

    _drops_blank_line = False

    def feed(self, chunk: bytes) -> bytes:
        return b"".join(map(self._without_usage, self._whole_lines(chunk).splitlines(keepends=True)))

    def finish(self) -> bytes:
        rest = self._without_usage(bytes(self._unfinished))
        self._meter.end()
        return rest

    def _without_usage(self, line: bytes) -> bytes:
        if self._drops_blank_line and not line.strip():
            self._drops_blank_line = False
            return b""
        event = self._see(line[5:]) if line.startswith(b"data:") else None
        if not (event and event.pop("usage", None)):
            return line
        self._drops_blank_line = not event.get("choices")
        return b"" if self._drops_blank_line else b"data: " + encode(event) + b"\n"


class KeyHider:
    """Takes the provider's key out of an answer, even if it is split between two pieces."""

    def __init__(self, key: str | None) -> None:
        self._key, self.held = key.encode() if key else None, b""

    def feed(self, chunk: bytes) -> bytes:
        if self._key is None:
            return chunk
        text = (self.held + chunk).replace(self._key, HIDDEN.encode())
        start = text.find(self._key[:1], max(0, len(text) - len(self._key)))
        while start >= 0 and not self._key.startswith(text[start:]):
            start = text.find(self._key[:1], start + 1)
        text, self.held = (text, b"") if start < 0 else (text[:start], text[start:])
        return text
