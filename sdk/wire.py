"""What every way of calling the server checks, and how it reads the answer."""

import json
import re
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from towline.sdk.errors import ApiError, ClientError, Unreachable
from towline.sdk.home import DEFAULT_URL
from towline.sdk.shapes import Json
from towline.sdk.versions import mismatch

_ADDRESS = r"https?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?(?:/\S*)?"
_BUSY = (429, 502, 503, 504)


def checked_url(url: str) -> str:
    address = re.fullmatch(_ADDRESS, url.strip().rstrip("/"))
    if address is None or int(address[1] or 0) > 65_535:
        raise ClientError(f"{url!r} is not a server's address, such as {DEFAULT_URL}.")
    return address[0]


def checked_token(token: str) -> str:
    token = token.strip()
    if not token:
        raise ClientError("There is no token. Set TOWLINE_TOKEN; `towline token create NAME` makes one.")
    if not (token.isascii() and token.isprintable()):
        raise ClientError("The token has characters that no token has. Copy it again.")
    return token


def is_this_machine(url: str) -> bool:
    """A proxy could not reach this machine's server, and should not see its token."""
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def _proxy_for(url: str) -> str | None:
    """The proxy that the environment names for `url`, without its password."""
    address, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or is_this_machine(url) or proxy_bypass(address.netloc):
        return None
    return proxy.rpartition("@")[2]


def network_advice(url: str, reason: str) -> str | None:
    """What to do, if a certificate or a proxy may be why a call failed."""
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        return "Its certificate is not trusted here. If your company signed it, set SSL_CERT_FILE."
    if proxy := _proxy_for(url):
        return f"The call went to the proxy {proxy}. To connect directly, add the server to NO_PROXY."
    return None


def unreachable(url: str, cause: object) -> Unreachable:
    reason = str(cause) or type(cause).__name__
    advice = network_advice(url, reason) or "Is `towline serve` running at that address?"
    return Unreachable(f"Cannot reach Towline at {url} ({reason}). {advice}")


def read_answer(url: str, response: httpx.Response) -> Json:
    """The answer of an operation or of `/mcp`, whose failures are answers too. Others are raised."""
    status = response.status_code
    try:
        body = json.loads(response.content)
    except ValueError:
        body = None
    if isinstance(body, dict) and (status == 200 or "jsonrpc" in body):
        return body
    if not (isinstance(body, dict) and {"code", "message", "retryable"} <= body.keys()):
        message = f"{url} answered {status}, and not as Towline does. {network_advice(url, '') or ''}".strip()
        body = {"code": "unexpected_answer", "message": message, "retryable": status in _BUSY}
    if body["code"] in ("unknown_operation", "invalid_request") and (advice := mismatch(response)):
        body["message"] = f"{body['message']} {advice}"
    raise ApiError(status, body)
