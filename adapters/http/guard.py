"""What every request passes first: the checks on host, origin and body, and one shape for failures."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from towline.adapters.http import body
from towline.adapters.http.responses import failure
from towline.core.base.errors import Forbidden, Invalid, TowlineError
from towline.core.base.settings import Settings

log = structlog.get_logger()

# Slack signs these, and reaches a loopback server through a tunnel with a name of its own.
_SIGNED_PATH = "/slack/events"
# Exporters compress and may send protobuf, so these routes look inside a body themselves.
_OTLP_PATH = "/otlp/"
# The gateway takes larger bodies, and reads one only after it has checked the token.
_GATEWAY_PATH = "/gateway/"
_OTHER_ORIGIN = "Pages of other origins may not call this server."


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_embedded_elsewhere(request: web.Request) -> bool:
    """An image or a script on another's page sends no Origin. Following a link from there is fine."""
    foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    return foreign and request.headers.get("Sec-Fetch-Dest") != "document"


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
            return _OTHER_ORIGIN
        return None

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = request.headers
        reason = refusal(headers.get("Host", "localhost"), headers.get("Origin"))
        if (reason or _is_embedded_elsewhere(request)) and request.path != _SIGNED_PATH:
            return failure(Forbidden(reason or _OTHER_ORIGIN, code="forbidden_origin"))
        try:
            if request.path.startswith(_GATEWAY_PATH):
                return await handler(request)
            sent = await body.receive(request)
            if not request.path.startswith(_OTLP_PATH):
                if body.is_compressed(request):
                    return failure(Invalid("Only OTLP may be compressed. Send no Content-Encoding."), 415)
                body.limit_values(sent, headers.get("Content-Type", "").partition(";")[0])
            return await handler(request)
        except TowlineError as error:
            return failure(error)
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            return _no_route(error)
        except (web.HTTPException, ConnectionResetError):
            raise
        except Exception:
            log.exception("A request failed unexpectedly", path=request.path)
            return failure(TowlineError("The request failed inside the server. Its log has the cause."))

    return middleware


def _no_route(error: web.HTTPException) -> web.Response:
    message = f"{error.reason}. Operations are at POST /v1/<operation>, and /openapi.json lists them."
    response = failure(TowlineError(message, code=error.reason.lower().replace(" ", "_")), error.status)
    if "Allow" in error.headers:
        response.headers["Allow"] = error.headers["Allow"]
    return response
