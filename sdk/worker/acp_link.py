"""The connection to a process that speaks ACP, which may also crash, hang or flood."""

import asyncio
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from towline.sdk.child import Child
from towline.sdk.redaction import hide_secrets
from towline.sdk.shapes import Json
from towline.sdk.worker.claim import CHECK_SECONDS
from towline.sdk.worker.endings import Failed, ProviderAway, failure
from towline.sdk.worker.programs import ErrorOutput, started

HANDSHAKE_SECONDS = 60
CANCEL_SECONDS = 3
MAX_TURN_BYTES = 200_000_000


class _CountingReader(asyncio.StreamReader):
    received = 0

    def feed_data(self, data: Any) -> None:
        self.received += len(data)
        if self.received <= MAX_TURN_BYTES:
            super().feed_data(data)


class Link:
    """A blocking face on the library's connection. Its event loop runs only during a call."""

    def __init__(self, loop: asyncio.Runner, process: Child, errors: ErrorOutput, handler: Any) -> None:
        self._loop, self._process, self._errors = loop, process, errors
        loop.run(self._connect(handler))

    async def _connect(self, handler: Any) -> None:
        loop, self._reader = asyncio.get_running_loop(), _CountingReader()
        self._incoming, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self._reader), self._process.stdout
        )
        self._outgoing, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), self._process.stdin
        )
        writer = asyncio.StreamWriter(self._outgoing, protocol, None, loop)
        self._connection = Connection(handler, writer, self._reader)

    def handshake(self, check: Callable[[], None]) -> Json:
        """The agent's capabilities."""
        deadline = time.monotonic() + HANDSHAKE_SECONDS

        def check_in_time() -> None:
            check()
            if time.monotonic() > deadline:
                raise Failed(f"The agent did not answer in ACP within {HANDSHAKE_SECONDS} seconds.")

        hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}}
        try:
            answer = self.call("initialize", hello, check_in_time)
        except RequestError as error:
            raise Failed(f"The agent does not speak ACP: {error}.") from None
        if answer.get("protocolVersion") != PROTOCOL_VERSION:
            raise Failed(f"The agent does not speak version {PROTOCOL_VERSION} of ACP.")
        return answer.get("agentCapabilities") or {}

    def call(self, method: str, params: Json, check: Callable[[], None]) -> Json:
        self._reader.received = 0
        request = self._loop.get_loop().create_task(self._connection.send_request(method, params))
        # Its error is of no interest if something else ends the call first.
        request.add_done_callback(lambda done: done.cancelled() or done.exception())
        while not request.done():
            has_exited = self._process.wait(0) is not None
            self._loop.run(asyncio.wait([request], timeout=CHECK_SECONDS))
            self._errors.checked_size()
            if self._reader.received > MAX_TURN_BYTES:
                raise Failed(f"The agent wrote more than the limit of {MAX_TURN_BYTES} bytes in one turn.")
            try:
                check()
            except Exception:
                self._cancel(request, params)
                raise
            # A process that it left behind can keep its output open.
            if has_exited and not request.done():
                raise self._crash()
        try:
            answer = request.result()
        except ConnectionError:
            raise self._crash() from None
        return answer if isinstance(answer, dict) else {}

    def listen(self, seconds: float) -> bool:
        """Whether the agent sent anything in that time."""
        before = self._reader.received
        self._loop.run(asyncio.sleep(seconds))
        return self._reader.received > before

    def _crash(self) -> Failed | ProviderAway:
        code = self._process.wait(CANCEL_SECONDS)
        ended = "closed its output" if code is None else f"exited with status {code}"
        return failure(f"The agent {ended} without answering in ACP.", hide_secrets(self._errors.ending()))

    def _cancel(self, request: "asyncio.Task[Any]", params: Json) -> None:
        """So that the agent ends its tools and stores its session."""

        async def cancel() -> None:
            await self._connection.send_notification("session/cancel", {"sessionId": params["sessionId"]})
            await asyncio.wait([request])

        if "prompt" in params:
            with suppress(ConnectionError, TimeoutError):
                self._loop.run(asyncio.wait_for(cancel(), CANCEL_SECONDS))

    def close(self) -> None:
        """An agent takes the end of its input as the sign to exit."""
        if not self._outgoing.is_closing():
            self._outgoing.abort()
        self._incoming.close()
        with suppress(ConnectionError, TimeoutError):
            self._loop.run(asyncio.wait_for(self._connection.close(), CANCEL_SECONDS))
        self._process.wait(CANCEL_SECONDS)


@contextmanager
def connected(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], handler: Any
) -> Iterator[Link]:
    running = started(command, folder, environment, subprocess.PIPE, subprocess.PIPE)
    with running as (process, errors), asyncio.Runner() as loop:
        link = Link(loop, process, errors, handler)
        try:
            yield link
        finally:
            link.close()
