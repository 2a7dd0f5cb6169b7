"""Slack's side of Socket Mode and of signed HTTP: sending to the app, and retrying unacknowledged events."""

import asyncio
import hashlib
import hmac
import json
import secrets
import time
from collections.abc import Coroutine
from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import urlencode

from aiohttp import ClientError, ClientSession, TCPConnector, WSMsgType, web

from towline.adapters.sandbox.app import App
from towline.adapters.sandbox.faults import Faults
from towline.adapters.sandbox.workspace import APP_ID, BOT, TEAM_ID, Json

ACK_SECONDS = 3.0
RETRY_AFTER_SECONDS = (0, 60, 300)
MAX_CONNECTIONS = 10


class Delivery:
    def __init__(self, app: App, speed: float) -> None:
        self.app = app
        self.speed = speed
        """Divides the waits between retries, and multiplies the rate limits."""
        self.ack_seconds = ACK_SECONDS
        self.request_url: str | None = None
        """Where signed requests go. Without it, everything goes by Socket Mode."""
        self.faults = Faults()
        self.held: list[Json] = []
        self.sockets: list[web.WebSocketResponse] = []
        self.tickets: set[str] = set()
        self._acks: dict[str, asyncio.Future[Json]] = {}
        self._turns = count()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._first_tries: set[asyncio.Task[Any]] = set()
        self._http = ClientSession(connector=TCPConnector(force_close=True))

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def emit(self, event: Json, subscription: str | None = None) -> None:
        """Send an event, if the app subscribes to it and no fault is in the way."""
        if not self.app.subscribes_to(subscription or event["type"]):
            return
        payload = {
            "type": "event_callback",
            "token": "deprecated",
            "team_id": TEAM_ID,
            "context_team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "event": json.loads(json.dumps(event)),
            "event_id": f"Ev{secrets.token_hex(5).upper()}",
            "event_time": int(time.time()),
            "authorizations": [
                {"team_id": TEAM_ID, "user_id": BOT, "is_bot": True, "is_enterprise_install": False}
            ],
        }
        fault = self.faults.take(event["type"])
        if fault is None or fault.kind == "doubled":
            for _ in range(2 if fault else 1):
                self.deliver(payload)
        elif fault.kind == "held":
            self.held.append(payload)

    def deliver(self, payload: Json) -> None:
        """Send a whole `event_callback`, and again at Slack's intervals until it is acknowledged."""
        first = self.spawn(self.send("events_api", payload))
        self._first_tries.add(first)
        first.add_done_callback(self._first_tries.discard)

        async def retry() -> None:
            ack = await first
            for attempt, seconds in enumerate(RETRY_AFTER_SECONDS, 1):
                if ack is None:
                    await asyncio.sleep(seconds / self.speed)
                    ack = await self.send("events_api", payload, attempt)

        self.spawn(retry())

    async def settle(self) -> None:
        """Wait until every event so far has had its first try."""
        if self._first_tries:
            await asyncio.wait(self._first_tries)

    async def send(self, kind: str, payload: Json, attempt: int = 0) -> Json | None:
        """One try. Returns what the acknowledgement carried, or None if none came in time."""
        with suppress(TimeoutError, ClientError, ConnectionError):
            async with asyncio.timeout(self.ack_seconds):
                if self.request_url:
                    return await self._post(self.request_url, kind, payload, attempt)
                if self.sockets:
                    return await self._push(kind, payload, attempt)
        return None

    async def _post(self, url: str, kind: str, payload: Json, attempt: int) -> Json | None:
        if kind == "events_api":
            body, content_type = json.dumps(payload), "application/json"
        else:
            form = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
            body, content_type = urlencode(form), "application/x-www-form-urlencoded"
        now = str(int(time.time()))
        signature = hmac.new(self.app.signing_secret.encode(), f"v0:{now}:{body}".encode(), hashlib.sha256)
        headers = {
            "Content-Type": content_type,
            "X-Slack-Request-Timestamp": now,
            "X-Slack-Signature": f"v0={signature.hexdigest()}",
        }
        if attempt:
            headers |= {"X-Slack-Retry-Num": str(attempt), "X-Slack-Retry-Reason": "http_timeout"}
        async with self._http.post(url, data=body, headers=headers, allow_redirects=False) as response:
            text = await response.text()
            if response.status != 200:
                return None
            if not text:
                return {}
            answer: Json = json.loads(text) if response.content_type == "application/json" else {"text": text}
            return answer

    async def _push(self, kind: str, payload: Json, attempt: int) -> Json:
        envelope_id = secrets.token_hex(16)
        envelope = {
            "envelope_id": envelope_id,
            "type": kind,
            "payload": payload,
            "accepts_response_payload": kind != "events_api",
        }
        if kind == "events_api":
            envelope |= {"retry_attempt": attempt, "retry_reason": "timeout" if attempt else ""}
        self._acks[envelope_id] = asyncio.get_running_loop().create_future()
        try:
            await self.sockets[next(self._turns) % len(self.sockets)].send_json(envelope)
            return await self._acks[envelope_id]
        finally:
            del self._acks[envelope_id]

    async def accept(self, request: web.Request) -> web.WebSocketResponse:
        """Serve one Socket Mode connection. Its URL works once."""
        ticket = request.query.get("ticket", "")
        if ticket not in self.tickets or len(self.sockets) >= MAX_CONNECTIONS:
            raise web.HTTPForbidden(text="Call apps.connections.open, and keep at most 10 connections.")
        self.tickets.remove(ticket)
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        self.sockets.append(socket)
        try:
            hello = {"num_connections": len(self.sockets), "connection_info": {"app_id": APP_ID}}
            await socket.send_json({"type": "hello", **hello})
            async for frame in socket:
                if frame.type is WSMsgType.TEXT:
                    ack = frame.json()
                    waiting = self._acks.get(ack.get("envelope_id"))
                    if waiting and not waiting.done():
                        waiting.set_result(ack.get("payload") or {})
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    async def disconnect(self, *, warn: bool = True) -> None:
        """End every connection: with Slack's request to reconnect, or without a word."""
        sockets, self.sockets = self.sockets, []
        for socket in sockets:
            if warn:
                with suppress(ConnectionError):
                    await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
            else:
                await socket.close()

    async def aclose(self) -> None:
        await self.disconnect(warn=False)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._http.close()
