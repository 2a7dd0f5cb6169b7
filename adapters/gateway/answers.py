"""Shows an answer to its meter, piece by piece, on its way to the client."""

from contextlib import suppress

from msgspec.json import decode, encode

from towline.adapters.gateway.formats import MIB
from towline.adapters.gateway.meters import Meter
from towline.core.base.redaction import HIDDEN

MAX_READ_BYTES = 32 * MIB
"""Of one event, or of an answer that is not streamed. A larger one passes, and is booked as an estimate."""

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
    """Server-sent events. They pass as they come, unless usage must be hidden: then each line does."""

    def __init__(self, meter: Meter, *, hides_usage: bool) -> None:
        self._meter, self._hides_usage = meter, hides_usage
        self._unfinished = bytearray()
        self._drops_blank_line = False

    def feed(self, chunk: bytes) -> bytes:
        self._unfinished += chunk
        if b"\n" not in chunk and len(self._unfinished) <= MAX_READ_BYTES:
            return b"" if self._hides_usage else chunk
        *lines, rest = bytes(self._unfinished).split(b"\n")
        kept = [self._read(line) for line in lines]
        if len(rest) > MAX_READ_BYTES:
            kept, rest = [*kept, rest], b""
        self._unfinished = bytearray(rest)
        return b"".join(kept) if self._hides_usage else chunk

    def finish(self) -> bytes:
        rest = self._read(bytes(self._unfinished)).removesuffix(b"\n")
        self._meter.end()
        return rest if self._hides_usage else b""

    def _read(self, line: bytes) -> bytes:
        """Returns the line as a client that did not ask for usage is to see it."""
        if not line.startswith(b"data:"):
            is_dropped, self._drops_blank_line = self._drops_blank_line and not line.strip(), False
            return b"" if is_dropped else line + b"\n"
        try:
            self._meter.see(event := decode(line[5:]))
        except _UNEXPECTED:
            # A client may hang up as soon as it has this.
            if line[5:].strip() == b"[DONE]":
                self._meter.end()
            return line + b"\n"
        if not (self._hides_usage and event.pop("usage", None)):
            return line + b"\n"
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
