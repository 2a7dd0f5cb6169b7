"""Receives a request's body within bounds, and reads from it only what sets its cost."""

import asyncio
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec
import zstandard
from aiohttp import web

from towline.adapters.gateway.formats import MIB
from towline.core.base.errors import Invalid, TooLarge, Unavailable
from towline.core.base.models import MAX_NAME_CHARS
from towline.core.gateway.admission import Bounds

MAX_HELD_BYTES = 512 * MIB
SILENCE_SECONDS = 60
UNSEEN_PROMPT_TOKENS = 2_000
"""What a provider may add to a prompt, such as its instructions for tools."""
FILE_BYTES = 8_000
"""How much text an image or a file in base64 is taken for, where its tokens must be guessed."""

_HIDES_INPUT = re.compile(
    rb'"(?:(?:file_id|file_url|image_url|file_?[uU]ri|inline_?[dD]ata|file_data|media_type|previous_response_id'
    rb'|conversation|cached_?[cC]ontent|google_?[sS]earch|url_?[cC]ontext|mcp_servers)"\s*:\s*["{\[]'
    rb'|prompt"\s*:\s*\{\s*"(?:id|version|variables)"'
    rb'|type"\s*:\s*"(?:url|item_reference|web_search|web_fetch|file_search|code_|mcp|compaction))'
)
"""The size of such a request says little of its input: a stored conversation, a file, or a hosted tool."""
_FILE = re.compile(rb'[",][A-Za-z0-9+/=]{%d,}' % FILE_BYTES)

Count = Annotated[int, msgspec.Meta(ge=-1, le=10**9)] | None
Label = Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARS, pattern=r"\A[ -~]*\Z")] | None


class _Generation(msgspec.Struct):
    maxOutputTokens: Count = None
    max_output_tokens: Count = None
    candidateCount: Count = None
    candidate_count: Count = None


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class Asked(msgspec.Struct):
    """The fields that matter here, of all three formats. The parser skips the rest."""

    model: Label = None
    max_tokens: Count = None
    max_output_tokens: Count = None
    max_completion_tokens: Count = None
    n: Count = None
    generationConfig: _Generation | None = None
    generation_config: _Generation | None = None
    service_tier: Label = None
    speed: Label = None
    inference_geo: Label = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    background: bool | None = None

    def bounds(self, body: bytes) -> Bounds:
        """A token of text is at least one byte."""
        config = self.generationConfig or self.generation_config or _Generation()
        limits = [self.max_tokens, self.max_output_tokens, self.max_completion_tokens]
        limits += [config.maxOutputTokens, config.max_output_tokens]
        return Bounds(
            input_tokens=None if _HIDES_INPUT.search(body) else len(body) + UNSEEN_PROMPT_TOKENS,
            output_tokens=max((limit for limit in limits if limit and limit > 0), default=None),
            answers=max(1, self.n or config.candidateCount or config.candidate_count or 1),
            terms={
                "service_tier": self.service_tier,
                "speed": self.speed,
                "inference_geo": self.inference_geo,
            },
        )


def parse(body: bytes) -> Asked:
    try:
        return msgspec.json.decode(body, type=Asked, strict=False)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The request body cannot be read: {error}.") from None


def size_as_text(body: bytes) -> int:
    text, files = _FILE.subn(b"", body)
    return len(text) + files * FILE_BYTES


def asking_for_usage(body: bytes, asked: Asked) -> bytes:
    """A Chat Completions stream has no usage unless it is asked for."""
    if b'"stream_options"' not in body:
        return body.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}'
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    options = msgspec.json.decode(fields["stream_options"]) if asked.stream_options else {}
    return msgspec.json.encode(fields | {"stream_options": options | {"include_usage": True}})


class Body:
    """A request's body, for as long as it is needed. `sent` is as it came, and `plain` is decompressed."""

    def __init__(self, memory: "Memory") -> None:
        self.sent = self.plain = b""
        self._memory, self._held = memory, 0

    async def receive(self, request: web.Request, most: int) -> None:
        if (request.content_length or 0) > most:
            raise _too_large(most)
        chunks = []
        try:
            while not request.content.at_eof():
                async with asyncio.timeout(SILENCE_SECONDS):
                    chunks.append(await request.content.readany())
                self._hold(len(chunks[-1]))
                if self._held > most:
                    raise _too_large(most)
        except web.RequestPayloadError:
            raise Invalid("The request body does not match its length or its chunks.") from None
        except TimeoutError:
            raise Invalid(f"Nothing of the request body came for {SILENCE_SECONDS} seconds.") from None
        self.sent = self.plain = b"".join(chunks)
        if (encoding := request.headers.get("Content-Encoding", "identity").lower()) != "identity":
            async with self._memory.inflating:
                self.plain = await asyncio.to_thread(_inflate, self.sent, encoding, most)
                self._hold(len(self.plain))

    def drop(self) -> None:
        self._memory.held -= self._held
        self.sent, self.plain, self._held = b"", b"", 0

    def _hold(self, size: int) -> None:
        self._held += size
        self._memory.held += size
        if self._memory.held > MAX_HELD_BYTES:
            raise Unavailable(
                f"The gateway holds its limit of {MAX_HELD_BYTES // MIB} MiB of requests. Try again."
            )


class Memory:
    """How much all requests' bodies take together."""

    def __init__(self) -> None:
        self.held = 0
        self.inflating = asyncio.Lock()

    @contextmanager
    def body(self) -> Iterator[Body]:
        body = Body(self)
        try:
            yield body
        finally:
            body.drop()


def _too_large(most: int) -> TooLarge:
    return TooLarge(f"The request body is over the limit of {most // MIB} MiB.")


def _inflate(sent: bytes, encoding: str, most: int) -> bytes:
    try:
        if encoding == "zstd":
            plain = zstandard.ZstdDecompressor().stream_reader(sent, read_across_frames=True).read(most + 1)
        elif encoding == "gzip":
            plain = gzip.GzipFile(fileobj=io.BytesIO(sent)).read(most + 1)
        elif encoding == "deflate":
            plain = zlib.decompressobj().decompress(sent, most + 1)
        else:
            raise Invalid("A request body may be compressed only with gzip, deflate or zstd.")
    except (zstandard.ZstdError, zlib.error, OSError, EOFError):
        raise Invalid(f"The request body is not valid {encoding}.") from None
    if len(plain) > most:
        raise _too_large(most)
    return plain
