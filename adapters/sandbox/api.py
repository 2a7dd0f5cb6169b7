"""The Web API over HTTP: tokens, scopes, rate limits and faults around the methods."""

import asyncio
import json
import math
from dataclasses import dataclass

from aiohttp import web

from towline.adapters.http.responses import bearer
from towline.adapters.sandbox.faults import POSTING, Faults, RateLimits
from towline.adapters.sandbox.methods import METHODS, Arguments
from towline.adapters.sandbox.state import State
from towline.adapters.sandbox.workspace import Json, SlackError


@dataclass
class Call:
    method: str
    args: Arguments
    outcome: str = "pending"
    """`ok`, Slack's error code, or the kind of fault that kept it from running."""


class Api:
    def __init__(self, state: State) -> None:
        self._state = state
        self._rates = RateLimits()
        self.faults = Faults()
        self.calls: list[Call] = []
        self.late: list[Call] = []

    async def handle(self, request: web.Request) -> web.Response:
        call = Call(request.match_info["method"], Arguments(request.query))
        self.calls.append(call)
        try:
            call.args |= await request.json() if _has_json(request) else await request.post()
            self._admit(call, bearer(request) or call.args.get("token"))
        except SlackError as error:
            return self._answer(self._refuse(call, error))
        except (ValueError, TypeError):
            return self._answer(self._refuse(call, SlackError("invalid_json")))
        tier = METHODS[call.method].tier
        bucket = f"{call.method} {call.args.get('channel') if tier is POSTING else ''}"
        if seconds := self._rates.spend(bucket, tier, self._state.delivery.speed):
            return _rate_limited(call, seconds)
        if (fault := self.faults.take(call.method)) is None:
            return self._answer(self.run(call))
        call.outcome = fault.kind
        match fault.kind:
            case "rate_limited":
                return _rate_limited(call, fault.seconds)
            case "server_error":
                return web.Response(status=503, text="Service Unavailable")
            case "error":
                return self._answer(SlackError(fault.error).body)
            case "slow":
                response = self._answer(self.run(call))
                await asyncio.sleep(fault.seconds)
                return response
            case "drop":
                self.run(call)
            case "late":
                self.late.append(call)
        return hang_up(request)

    def run(self, call: Call) -> Json:
        try:
            call.args.decode_json()
            answer = METHODS[call.method].function(self._state, call.args)
        except SlackError as error:
            return self._refuse(call, error)
        call.outcome = "ok"
        return {"ok": True, **answer}

    async def upload(self, request: web.Request) -> web.Response:
        workspace, file_id = self._state.workspace, request.match_info["file"]
        if file_id not in workspace.files or file_id in workspace.contents:
            raise web.HTTPNotFound
        workspace.contents[file_id] = content = await request.read()
        return web.Response(text=f"OK - {len(content)}")

    async def download(self, request: web.Request) -> web.Response:
        app, contents = self._state.app, self._state.workspace.contents
        if bearer(request) != app.bot_token or "files:read" not in app.scopes:
            raise web.HTTPForbidden
        if request.match_info["file"] not in contents:
            raise web.HTTPNotFound
        return web.Response(body=contents[request.match_info["file"]])

    def _admit(self, call: Call, token: str | None) -> None:
        app = self._state.app
        if call.method not in METHODS:
            raise SlackError("unknown_method", req_method=call.method)
        if token not in (app.bot_token, app.app_token):
            raise SlackError("invalid_auth" if token else "not_authed")
        if (token == app.app_token) != (call.method == "apps.connections.open"):
            raise SlackError("not_allowed_token_type")
        if scope := METHODS[call.method].scope:
            app.require(scope)

    def _refuse(self, call: Call, error: SlackError) -> Json:
        call.outcome = error.body["error"]
        self._state.refusals.append({"method": call.method, **error.body})
        return error.body

    def _answer(self, body: Json) -> web.Response:
        scopes = ",".join(sorted(self._state.app.scopes))
        return web.Response(
            text=json.dumps(body), content_type="application/json", headers={"x-oauth-scopes": scopes}
        )


def hang_up(request: web.Request) -> web.Response:
    """Close the connection without an answer."""
    if request.transport:
        request.transport.abort()
    return web.Response()


def _has_json(request: web.Request) -> bool:
    return request.content_type == "application/json" and request.can_read_body


def _rate_limited(call: Call, seconds: float) -> web.Response:
    call.outcome = "ratelimited"
    headers = {"Retry-After": str(math.ceil(seconds))}
    return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
