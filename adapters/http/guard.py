"""What every request passes first: the checks on host and origin, and one shape for failures."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from towline.adapters.http.responses import failure
from towline.core.errors import Forbidden, Invalid, TooLarge, TowlineError
from towline.core.settings import Settings

MAX_BODY_BYTES = 4 * 1024 * 1024

# Slack signs these, and reaches a loopback server through a tunnel with a name of its own.
_SIGNED_PATH = "/slack/events"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def guard(settings: Settings) -> Middleware:
    public = urlsplit(settings.public_url or "")

    @lru_cache(maxsize=256)
    def refusal(host: str, origin: str | None) -> str | None:
        """A page may point a name of its own at loopback, or post to it from its own origin."""
        try:
            name, origin_host = urlsplit(f"//{host}").hostname or "", urlsplit(origin or "").netloc
        except ValueError:
            return "The Host or Origin header is malformed."
        if is_loopback(settings.host) and not is_loopback(name) and name != public.hostname:
            return "This server does not answer to that host name. Behind a proxy, set TOWLINE_PUBLIC_URL."
        if origin is not None and origin_host not in (host, public.netloc or host):
            return "Pages of other origins may not call this server."
        return None

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = request.headers
        reason = refusal(headers.get("Host", "localhost"), headers.get("Origin"))
        if reason and request.path != _SIGNED_PATH:
            return failure(Forbidden(reason, code="forbidden_origin"))
        try:
            return await handler(request)
        except TowlineError as error:
            return failure(error)
        except web.HTTPRequestEntityTooLarge:
            return failure(TooLarge(f"The request body is over the limit of {MAX_BODY_BYTES} bytes."))
        except web.RequestPayloadError:
            return failure(Invalid("The request body does not match its Content-Encoding or length."))
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            message = f"{error.reason}. Operations are at POST /v1/<operation>, and /openapi.json lists them."
            response = failure(
                TowlineError(message, code=error.reason.lower().replace(" ", "_")), error.status
            )
            if "Allow" in error.headers:
                response.headers["Allow"] = error.headers["Allow"]
            return response

    return middleware
