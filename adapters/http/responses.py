"""How callers are read from requests, and failures written as responses."""

from aiohttp import web
from pydantic_core import to_json

from towline.adapters.http.connections import note_token
from towline.core.base import errors
from towline.core.base.caller import Caller
from towline.core.dispatch.dispatcher import Dispatcher

STATUSES: dict[type[errors.TowlineError], int] = {
    errors.Invalid: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.RateLimited: 429,
    errors.Unavailable: 503,
}


def bearer(request: web.BaseRequest) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


async def caller_of(dispatcher: Dispatcher, request: web.BaseRequest) -> Caller:
    caller = await dispatcher.authenticate(bearer(request), request.headers.get("Towline-Agent"))
    note_token(request)
    return caller


def json_bytes(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")


def failure(error: errors.TowlineError, status: int | None = None) -> web.Response:
    status = status or next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)
    response = json_bytes(to_json(error.body()), status)
    if error.retryable:
        response.headers["Retry-After"] = "1"
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
