"""MCP over standard input and output, relayed to the server's `/mcp` as the session's own identity."""

import asyncio
import json
import os
import secrets
import socket
import sys
from contextlib import aclosing
from pathlib import Path
from typing import Any

import httpx

from towline.sdk import attaching
from towline.sdk.drive import http_options
from towline.sdk.errors import ClientError
from towline.sdk.hook import resources, session
from towline.sdk.hook.link import Link
from towline.sdk.wire import read_answer, unreachable

Message = dict[str, Any]

PARSE_ERROR, INTERNAL_ERROR = -32700, -32603
REGISTER_SECONDS = 10
TIMEOUT = httpx.Timeout(30, connect=5)
TOOL_TIMEOUT = httpx.Timeout(3_660, connect=5)
"""A tool may wait for an hour."""


class Bridge:
    def __init__(self, cli: str | None) -> None:
        self._cli = cli
        self._connections: dict[str, httpx.AsyncClient] = {}
        self._own_session = secrets.token_hex(16)
        self._version: str | None = None
        self._identities: dict[tuple[str, str], str] = {}

    async def answer(self, request: Message) -> Message:
        try:
            answer = await self._relay(request)
        except ClientError as error:
            if request["method"] != "tools/call":
                return _failure(request["id"], INTERNAL_ERROR, str(error))
            result = {"content": [{"type": "text", "text": str(error)}], "isError": True}
            answer = {"jsonrpc": "2.0", "result": result | {"resultType": "complete"}}
        if request["method"] == "initialize" and "result" in answer:
            self._version = answer["result"]["protocolVersion"]
        if request["method"] == "tools/list" and "result" in answer:
            attaching.offer_path(answer["result"]["tools"])
        return answer | {"id": request["id"]}

    async def aclose(self) -> None:
        for connections in self._connections.values():
            await connections.aclose()

    async def _relay(self, request: Message) -> Message:
        # Looked up each time, so that connecting again takes effect in a running session.
        link = Link.find(self._cli)
        parameters = _part(request, "params")
        meta = _part(parameters, "_meta")
        is_tool = request["method"] == "tools/call"
        if is_tool and parameters.get("name") == attaching.TOOL:
            arguments = attaching.with_content(_part(parameters, "arguments"))
            request = request | {"params": parameters | {"arguments": arguments}}
        routing = {
            "MCP-Protocol-Version": meta.get("io.modelcontextprotocol/protocolVersion", self._version),
            "Mcp-Session-Id": self._own_session,
            "Mcp-Method": request["method"],
            "Mcp-Name": parameters.get("name"),
            "Towline-Agent": await self._identity(link, meta) if is_tool else None,
        }
        headers = link.headers | {name: value for name, value in routing.items() if _fits_a_header(value)}
        try:
            if link.url not in self._connections:
                self._connections[link.url] = httpx.AsyncClient(**http_options(link.url))
            response = await self._connections[link.url].post(
                f"{link.url}/mcp",
                content=json.dumps(request),
                headers=headers,
                timeout=TOOL_TIMEOUT if is_tool else TIMEOUT,
            )
        except (httpx.RequestError, OSError, ImportError, ValueError) as error:
            raise unreachable(link.url, error) from None
        return read_answer(link.url, response)

    async def _identity(self, link: Link, meta: Message) -> str:
        if link.identity:
            return link.identity
        registration = self._registration(meta)
        key = (link.token, registration["session"])
        if key not in self._identities:
            answer = await asyncio.to_thread(link.call, "agents.register", registration, REGISTER_SECONDS)
            self._identities[key] = answer["identity"]
        return self._identities[key]

    def _registration(self, meta: Message) -> Message:
        """The session that the hooks act for. Codex names it in each call, as one process runs several."""
        named = meta.get("sessionId") if self._cli == "codex" else None
        if not named and self._cli and (noted := session.running(self._cli, os.getppid())):
            return noted
        # Claude Code's variable goes stale on /clear, so it only serves where the hooks left no note.
        inherited = os.environ.get("CLAUDE_CODE_SESSION_ID") if self._cli == "claude" else None
        return {
            "host": socket.gethostname(),
            "session": str(named or inherited or self._own_session),
            "project": resources.project(str(Path.cwd())),
        }


def _part(message: Message, key: str) -> Message:
    value = message.get(key)
    return value if isinstance(value, dict) else {}


def _fits_a_header(value: object) -> bool:
    return isinstance(value, str) and value.isascii() and value.isprintable() and value == value.strip()


def _failure(request_id: object, code: int, message: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def _write(message: Message) -> None:
    print(json.dumps(message), flush=True)


async def serve(cli: str | None) -> None:
    """Relay until standard input ends. `cli` names the agent CLI whose token and session to use."""
    async with aclosing(Bridge(cli)) as bridge:
        calls: dict[str, asyncio.Task[None]] = {}

        async def respond(key: str, request: Message) -> None:
            try:
                _write(await bridge.answer(request))
            finally:
                calls.pop(key, None)

        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            try:
                message = json.loads(line)
                method = message.get("method")
            except (ValueError, AttributeError):
                if line.strip():
                    _write(_failure(None, PARSE_ERROR, "Each line must be one JSON-RPC message."))
                continue
            if method and "id" in message:
                key = repr(message["id"])
                calls[key] = asyncio.create_task(respond(key, message))
            elif method == "notifications/cancelled":
                # Hanging up takes a waiter out of its queue. A stateless server needs no other notification.
                key = repr(_part(message, "params").get("requestId"))
                if key in calls:
                    calls[key].cancel()
        if calls:
            await asyncio.wait(calls.values(), timeout=REGISTER_SECONDS)
