"""Bounds on a request's body, checked before any parser spends memory on it."""

import asyncio
import zlib

from aiohttp import web

from towline.core.base.errors import Invalid, TooLarge

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_BODY_VALUES = 100_000
BODY_SECONDS = 60

_ANY_ZLIB_HEADER = zlib.MAX_WBITS | 32


def _too_long() -> TooLarge:
    return TooLarge(f"The request body is over the limit of {MAX_BODY_BYTES} bytes.")


async def receive(request: web.Request) -> bytes:
    """The body as it was sent. `request.read()` gives the same afterwards."""
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise _too_long()
    try:
        if request.content.is_eof():
            return await request.read()
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise _too_long() from None
    except web.RequestPayloadError:
        raise Invalid("The request body does not match its length or its chunks.") from None
    except TimeoutError:
        raise Invalid(
            f"The request body did not arrive within the limit of {BODY_SECONDS} seconds."
        ) from None


def is_compressed(request: web.Request) -> bool:
    return request.headers.get("Content-Encoding", "identity").lower() != "identity"


def inflate(body: bytes) -> bytes:
    """aiohttp is told not to do this: it would go on inflating the rest of a body that was refused."""
    inflater = zlib.decompressobj(_ANY_ZLIB_HEADER)
    try:
        plain = inflater.decompress(body, MAX_BODY_BYTES + 1)
    except zlib.error:
        plain = b""
    if len(plain) > MAX_BODY_BYTES:
        raise _too_long()
    if not inflater.eof or inflater.unused_data:
        raise Invalid("The request body is not one whole gzip or deflate stream.")
    return plain


def limit_values(body: bytes, content_type: str, most: int = MAX_BODY_VALUES) -> None:
    """A value of two bytes costs a parser hundreds, so a body's size alone does not bound its memory."""
    # Most bodies pass even when what is inside their strings is counted too.
    if len(body) <= most or len(body) - len(body.translate(None, b",[{&")) <= most:
        return
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A value and its key have four quotation marks at most.
    pieces = unescaped.split(b'"', 4 * most)
    outside_strings = b"".join(pieces[::2])
    values = sum(map(outside_strings.count, b",[{"))
    form_fields = 0 if content_type == "application/json" else body.count(b"&")
    if max(values, form_fields) > most:
        raise TooLarge(f"The request body is over the limit of {most} values. Send it in parts.")
