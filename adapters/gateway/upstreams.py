"""The providers that the config names, and which of a request's headers each is sent."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

from aiohttp import web
from yarl import URL

from towline.adapters.gateway.formats import ANTHROPIC, FORMATS, OPENAI, Format
from towline.adapters.http.guard import is_loopback
from towline.adapters.http.responses import bearer
from towline.core.base.errors import CannotStart, NotFound, Unauthenticated
from towline.core.base.settings import checked_secret
from towline.core.gateway.config import BUILT_IN, Provider

TOKEN_PREFIX = "tow_"

_PLAIN_PATH = re.compile(r"(/[\w:@~-][\w.:@~-]*)+", re.ASCII)
"""No part of it can lead out of the provider's base URL, or disguise one route as another."""
_KEY_HEADERS = frozenset({"authorization", "x-api-key", "x-goog-api-key", "api-key"})
_OF_ONE_HOP = frozenset(
    {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
)
_NOT_SENT = _OF_ONE_HOP | {"host", "expect", "accept-encoding", "cookie", "forwarded", "via", "x-real-ip"}
_NOT_SENT_PREFIXES = ("towline-", "proxy-", "x-forwarded-", "x-http-method", "x-method-", "x-original-")
_CHOOSE_AN_ACCOUNT = frozenset({"openai-organization", "openai-project", "x-goog-user-project"})
_NOT_RETURNED = _OF_ONE_HOP | {"content-encoding", "set-cookie", "alt-svc", "strict-transport-security"}


@dataclass(frozen=True)
class Credentials:
    token: str = field(repr=False)
    has_own_key: bool
    """The client sent a key or a subscription's login beside its Towline token."""


def credentials_of(request: web.Request) -> Credentials:
    offered = [request.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "api-key")]
    keys = [key.strip() for key in (*offered, bearer(request), request.query.get("key")) if key]
    ours = [key for key in keys if key.startswith(TOKEN_PREFIX)]
    token = request.headers.get("Towline-Token", "").strip() or next(iter(ours + keys), "")
    if not token:
        raise Unauthenticated("A Towline token is needed. Give it as the API key, or in Towline-Token.")
    return Credentials(token, any(key != token and key not in ours for key in keys))


class Upstream:
    def __init__(self, name: str, provider: Provider) -> None:
        self.name = name
        self.format_name = provider.format or BUILT_IN[name][0]
        self.format: Format = FORMATS[self.format_name]
        self.seller = "google" if name == "gemini" else name
        """Its name in the price list."""
        url = URL(str(provider.url or BUILT_IN[name][1]))
        self._base = str(url).rstrip("/")
        if self.format is OPENAI and url.path == "/":
            self._base += "/v1"
        elif self.format is ANTHROPIC:
            self._base = self._base.removesuffix("/v1")
        is_direct = is_loopback(url.host or "") or proxy_bypass(url.host or "")
        self.proxy = None if is_direct else getproxies().get(url.scheme)
        self.key = _read_key(name, provider.key_env) if provider.key_env else None

    def path_of(self, request: web.Request) -> str:
        """OpenAI's clients have the version in their base URL, so it may be there or not."""
        path = request.match_info["path"]
        if not _PLAIN_PATH.fullmatch(path):
            raise NotFound("That is not a path of the provider's API.")
        return path[len("/v1") :] if self.format is OPENAI and path.startswith("/v1/") else path

    def url(self, request: web.Request, path: str, credentials: Credentials) -> URL:
        kept = []
        for field_text in filter(None, request.rel_url.raw_query_string.split("&")):
            plain = unquote(field_text)
            # Google reads system parameters, such as another method, from the names that begin with $.
            may_misdirect = plain.startswith(("key=", "$", "fields=", "callback=", "access_token="))
            if not _holds_a_token(plain, credentials) and (credentials.has_own_key or not may_misdirect):
                kept.append(field_text)
        return URL(self._base + path + ("?" if kept else "") + "&".join(kept), encoded=True)

    def headers(self, sent: Mapping[str, str], credentials: Credentials) -> list[tuple[str, str]]:
        dropped = _NOT_SENT if credentials.has_own_key else _NOT_SENT | _KEY_HEADERS | _CHOOSE_AN_ACCOUNT
        headers = [("Accept-Encoding", "identity")]
        for name, value in sent.items():
            lower = name.lower()
            if not (lower in dropped or lower.startswith(_NOT_SENT_PREFIXES) or lower == "x-goog-fieldmask"):
                headers += [] if _holds_a_token(value, credentials) else [(name, value)]
        if self.key and not credentials.has_own_key:
            headers.append(
                (self.format.key_header, f"Bearer {self.key}" if self.format is OPENAI else self.key)
            )
        return headers

    def returned(self, headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        return [
            (name, value)
            for name, value in headers
            if name.lower() not in _NOT_RETURNED and not (self.secret and self.secret in value)
        ]

    @property
    def secret(self) -> str | None:
        """The key, unless it is a local server's placeholder: hiding that would blot out ordinary words."""
        return self.key if self.key and len(self.key) >= 16 else None


def _holds_a_token(text: str, credentials: Credentials) -> bool:
    return credentials.token in text or text.removeprefix("Bearer ").startswith(TOKEN_PREFIX)


def _read_key(name: str, variable: str) -> str:
    try:
        return checked_secret(os.environ.get(variable, ""))
    except ValueError:
        raise CannotStart(
            f"[gateway.{name}] needs the provider's key in {variable}, which holds none."
        ) from None
