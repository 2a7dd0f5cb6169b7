"""Agents that speak the Agent Client Protocol on their standard input and output."""

import asyncio
import json
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from towline.sdk.child import Child
from towline.sdk.redaction import hide_secrets
from towline.sdk.shapes import Json
from towline.sdk.worker.endings import CannotWork, Failed, ProviderAway, failure
from towline.sdk.worker.programs import (
    CHECK_SECONDS,
    MAX_ANSWER_BYTES,
    ErrorOutput,
    Session,
    Supervisor,
    started,
    storable,
)
from towline.sdk.worker.usage import SessionUsage

HANDSHAKE_SECONDS = 60
CANCEL_SECONDS = 3
REPLAY_SECONDS = 1
MAX_TURN_BYTES = 200_000_000
NEEDS_LOGIN = -32000
AWAY_CODES = (-32003, 429, 500, 502, 503, 504, 529)
"""ACP's code for a used-up quota, and the HTTP statuses that Gemini CLI passes on as codes."""
ASKING_MODES = {"auto": "default", "agent": "workspace-write"}
"""Claude Code and Codex start in modes in which a model grants permissions. In these, a person does."""
AWAY_KINDS = ("rate_limit", "overloaded", "server_error")


class Cli(NamedTuple):
    command: tuple[str, ...]
    package: str


CLIS = {
    "claude": Cli(("claude-agent-acp",), "@agentclientprotocol/claude-agent-acp"),
    "codex": Cli(("codex-acp",), "@agentclientprotocol/codex-acp"),
    "gemini": Cli(("gemini", "--acp"), "@google/gemini-cli"),
}


class AcpAgent:
    is_an_agent = True

    def __init__(self, command: Sequence[str], mode: str | None) -> None:
        self._command, self._mode = list(command), mode

    def try_out(self, folder: Path, environment: Mapping[str, str]) -> None:
        """Raises `Failed` if it does not start."""

        async def ignore(method: str, params: Any, is_notification: bool) -> None:
            pass

        with _connected(self._command, folder, environment, ignore) as link:
            link.handshake(lambda: None)

    @contextmanager
    def session(self, supervisor: Supervisor) -> Iterator[Session]:
        session = _AcpSession(supervisor)
        # The worker relays the agent's permission prompts, so its hook must not.
        environment = {**supervisor.environment, "TOWLINE_APPROVAL_SECONDS": "0"}
        try:
            with _connected(self._command, supervisor.folder, environment, session.handle) as link:
                session.open(link, self._command, self._mode)
                yield session
        finally:
            session.report_usage()


class _CountingReader(asyncio.StreamReader):
    received = 0

    def feed_data(self, data: Any) -> None:
        self.received += len(data)
        if self.received <= MAX_TURN_BYTES:
            super().feed_data(data)


class _Link:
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
def _connected(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], handler: Any
) -> Iterator[_Link]:
    running = started(command, folder, environment, subprocess.PIPE, subprocess.PIPE)
    with running as (process, errors), asyncio.Runner() as loop:
        link = _Link(loop, process, errors, handler)
        try:
            yield link
        finally:
            link.close()


class _AcpSession:
    remembers = False

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._usage: SessionUsage | None = None
        self._interruption: Exception | None = None
        """What a handler met. The library would send it to the agent, so `_check` raises it."""
        self._begin_turn()

    def _begin_turn(self) -> None:
        self._message = ""
        self._message_id: object = None
        self._tool_calls: dict[str, Json] = {}
        self._steps: list[str] = []
        self._has_erred = self._was_refused = False

    def open(self, link: _Link, command: list[str], mode: str | None) -> None:
        self._link, notes = link, self._supervisor.notes
        abilities = link.handshake(self._check)
        place = {"cwd": str(self._supervisor.folder), "mcpServers": []}
        opened = None
        if notes.get("command") == command:
            with suppress(RequestError):
                opened = self._resume(abilities, place | {"sessionId": notes["session"]})
        self.remembers = opened is not None
        if opened is None:
            opened = self._call("session/new", place)
            if not isinstance(opened.get("sessionId"), str):
                raise Failed("The agent gave its session no id.")
            notes |= {"command": command, "session": opened["sessionId"], "usage": {}}
        self._choose_mode(opened.get("modes") or {}, mode)
        self._usage = SessionUsage(notes["session"], notes["usage"], self._supervisor.environment)

    def _resume(self, abilities: Json, params: Json) -> Json | None:
        if "resume" in (abilities.get("sessionCapabilities") or {}):
            return self._link.call("session/resume", params, self._check)
        if not abilities.get("loadSession"):
            return None
        loaded = self._link.call("session/load", params, self._check)
        # Gemini CLI answers first and replays the history afterwards, which must not pass for news.
        while self._link.listen(REPLAY_SECONDS):
            self._check()
        return loaded

    def _choose_mode(self, modes: Json, wanted: str | None) -> None:
        offered = [each.get("id") for each in modes.get("availableModes") or []]
        if wanted and wanted not in offered:
            raise CannotWork(f"The agent has no mode {wanted}. It has: {', '.join(offered) or 'none'}.")
        if offered and (mode := wanted or ASKING_MODES.get(modes.get("currentModeId", ""))) in offered:
            self._call("session/set_mode", {"sessionId": self._supervisor.notes["session"], "modeId": mode})

    def ask(self, prompt: str) -> str:
        self._begin_turn()
        params = {
            "sessionId": self._supervisor.notes["session"],
            "prompt": [{"type": "text", "text": prompt}],
        }
        reason = self._call("session/prompt", params).get("stopReason")
        self.remembers = True
        # Codex ends a turn that its provider refused as if all were well.
        if self._has_erred:
            raise failure("The agent failed.", self._message)
        if reason != "end_turn" and not (reason == "cancelled" and self._was_refused):
            raise Failed(f"The agent ended its turn early ({reason}). {self._message[-1500:]}".strip())
        return storable(self._message).strip()

    def _call(self, method: str, params: Json) -> Json:
        try:
            return self._link.call(method, params, self._check)
        except RequestError as error:
            words = hide_secrets(f"{error} {json.dumps(error.data) if error.data else ''}".strip()[:1500])
            kind = error.data.get("errorKind") if isinstance(error.data, dict) else None
            if error.code in AWAY_CODES or kind in AWAY_KINDS:
                raise ProviderAway(words) from None
            if error.code == NEEDS_LOGIN or kind == "authentication_failed":
                raise CannotWork(
                    f"The agent is not signed in: {error}. Run its CLI once, and sign in."
                ) from None
            raise failure("The agent failed.", words) from None

    def _check(self) -> None:
        if self._interruption:
            raise self._interruption
        self._supervisor.seconds_left()
        self.report_usage(is_running=True)
        self._supervisor.check()

    def report_usage(self, *, is_running: bool = False) -> None:
        """Without hooks, this is also what shows the agent's steps and halts it at a cap."""
        if self._usage is None:
            return
        steps, self._steps = self._steps, []
        for records in self._usage.batches():
            self._supervisor.report("usage", records)
        if is_running and not self._usage.has_hooks():
            for kind in steps:
                self._supervisor.report("command" if kind == "execute" else "tool", [], f"the {kind} tool")
            self._supervisor.report("check", [])

    async def handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method not in ("session/update", "session/request_permission"):
            if is_notification:
                return None
            raise RequestError.method_not_found(method)
        try:
            if method == "session/update":
                self._see(params["update"])
                return None
            return {"outcome": self._decide(params)}
        except (KeyError, TypeError, AttributeError):
            self._interruption = Failed(f"The agent sent a {method} that is not valid ACP.")
        except Exception as error:
            self._interruption = error
        # Any answer to a request would let the agent take further steps before it is cancelled.
        return None if is_notification else await asyncio.get_running_loop().create_future()

    def _see(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if kind == "agent_message_chunk" and update["content"].get("type") == "text":
            # What it said before its last tool call was commentary, and not its answer.
            if (message_id := update.get("messageId")) != self._message_id:
                self._message, self._message_id = "", message_id
            if len(self._message) > MAX_ANSWER_BYTES:
                raise Failed(f"The agent wrote more than the limit of {MAX_ANSWER_BYTES} characters.")
            self._message += update["content"]["text"]
        elif kind == "tool_call":
            self._message = ""
            self._tool_calls[update["toolCallId"]] = update
            self._steps.append(str(update.get("kind") or "other")[:20])
        elif kind == "tool_call_update" and (known := self._tool_calls.get(update["toolCallId"])):
            known |= {name: value for name, value in update.items() if value is not None}
        elif kind == "usage_update" and self._usage and (cost := update.get("cost")):
            self._usage.see_cost(cost)
        elif kind == "session_info_update":
            status = (update.get("_meta") or {}).get("codex", {}).get("threadStatus", {})
            self._has_erred |= status.get("type") == "systemError"

    def _decide(self, params: Json) -> Json:
        if self._interruption:
            raise self._interruption
        given = {name: value for name, value in params["toolCall"].items() if value is not None}
        self.report_usage(is_running=True)
        is_allowed = self._supervisor.permit(self._tool_calls.get(given["toolCallId"], {}) | given)
        self._was_refused |= not is_allowed
        # An answer applies to one request, so an option that adds a lasting rule is never chosen.
        for option in params["options"]:
            if option["kind"] == ("allow_once" if is_allowed else "reject_once"):
                return {"outcome": "selected", "optionId": option["optionId"]}
        return {"outcome": "cancelled"}
