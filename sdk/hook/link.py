"""How the hook, the MCP bridge and `towline connect` find their server and token, and call it.

asyncio is imported where it is used, because a command comes here only to read a stored token.
"""

import json
import os
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import httpx

from towline.sdk.drive import http_options
from towline.sdk.errors import ApiError, ClientError, Unreachable
from towline.sdk.home import DEFAULT_URL, home
from towline.sdk.shapes import Json
from towline.sdk.wire import checked_token, checked_url, read_answer, unreachable

if TYPE_CHECKING:
    import asyncio

KEEP_OPEN_SECONDS = 230
"""Under the four minutes after which some networks forget a quiet connection without saying so."""
GLANCE_SECONDS = 0.5
"""How often a waiting request looks whether it is still wanted."""

_ANSWER_KEYS = {"identity", "decision", "context", "cursor", "commands", "warnings"}


class TooSlow(Unreachable):
    """The server took the request, or may have, and did not answer in time."""


class Dropped(Unreachable):
    """The connection broke, as one that was kept open does when a laptop changes networks."""


def credentials_file(cli: str) -> Path:
    return home() / "agents" / f"{cli}.json"


@cache
def _loop() -> "asyncio.AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="towline-http", daemon=True).start()
    return loop


@cache
def _connections(url: str) -> httpx.AsyncClient:
    limits = httpx.Limits(max_connections=None, keepalive_expiry=KEEP_OPEN_SECONDS)
    # Each request has its own deadline. The library's five seconds would cut every longer wait short.
    return httpx.AsyncClient(**http_options(url), limits=limits, timeout=None)


_parsed = cache(httpx.URL)


class Request:
    """It runs on an event loop, so that it can be cut off during a name lookup or a trickling answer too."""

    def __init__(self, url: str, path: str, body: bytes, seconds: float, headers: dict[str, str]) -> None:
        import asyncio

        self._url, self._seconds = url, seconds
        request = httpx.Request("POST", _parsed(url + path), content=body, headers=headers)
        self._response = asyncio.run_coroutine_threadsafe(self._send(request), _loop())

    async def _send(self, request: httpx.Request) -> httpx.Response:
        import asyncio

        connections = _connections(self._url)
        async with asyncio.timeout(self._seconds):
            return await connections.send(request)

    def is_alive(self) -> bool:
        return not self._response.done()

    def answer(self, is_abandoned: Callable[[], bool] = lambda: False) -> Json:
        """Waits for at most the request's seconds. If it is abandoned it hangs up, which ends a wait."""
        while not futures.wait([self._response], GLANCE_SECONDS).done:
            if is_abandoned():
                self._response.cancel()
                raise Unreachable(f"Nobody waits for the answer of Towline at {self._url} any more.")
        try:
            response = self._response.result()
        except TimeoutError:
            raise TooSlow(f"Towline at {self._url} did not answer in time.") from None
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError) as error:
            raise Dropped(str(unreachable(self._url, error))) from None
        except (httpx.RequestError, OSError, ImportError, ValueError) as error:
            # The last three come of certificate files and proxy settings that cannot be used.
            raise unreachable(self._url, error) from None
        return read_answer(self._url, response)


class Link:
    def __init__(self, url: str, token: str, identity: str | None = None, *, shares: bool = False) -> None:
        self.url, self.token = checked_url(url), checked_token(token)
        self.identity = identity
        """Set where a worker lends the agent its own identity."""
        self.shares = shares
        """Its user has agreed to send what approvals need, and the branch and the names of tools."""
        self.reports_changes = True
        """Its user has not asked for privacy, so branches' names, paths and line numbers are sent."""

    @classmethod
    def saved(cls, cli: str) -> "Link | None":
        """What `towline connect` stored."""
        path = credentials_file(cli)
        try:
            stored = json.loads(path.read_bytes())
            link = cls(stored["url"], stored["token"], shares=stored.get("share") is True)
            link.reports_changes = stored.get("share") is not False
            return link
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            raise ClientError(f"{path} is damaged. Delete it and run `towline connect {cli}`.") from None

    @classmethod
    def find(cls, cli: str | None, environment: Mapping[str, str] = os.environ) -> "Link":
        """By the environment, or else by `saved`. A stored token goes only to the server it came from."""
        link = cls._find(cli, environment)
        # The variable can take back what a stored connection shares, and cannot add to it.
        if said := environment.get("TOWLINE_SHARE"):
            link.shares = said == "1" and (link.shares or bool(environment.get("TOWLINE_TOKEN")))
            link.reports_changes &= said == "1"
        return link

    @classmethod
    def _find(cls, cli: str | None, environment: Mapping[str, str]) -> "Link":
        url, token = environment.get("TOWLINE_URL"), environment.get("TOWLINE_TOKEN")
        if url and token:
            return cls(url, token, environment.get("TOWLINE_AGENT") or None)
        saved = cls.saved(cli) if cli else None
        if token:
            return cls(saved.url if saved else DEFAULT_URL, token, environment.get("TOWLINE_AGENT") or None)
        if saved is None:
            raise ClientError(
                f"There is no token. Run `towline connect {cli or 'CLI'}` or set TOWLINE_TOKEN."
            )
        return saved

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }

    def call(self, operation: str, body: Json, seconds: float, identity: str | None = None) -> Json:
        return self.begin(operation, json.dumps(body).encode(), seconds, identity).answer()

    def begin(self, operation: str, body: bytes, seconds: float, identity: str | None) -> Request:
        headers = self.headers | ({"Towline-Agent": identity} if identity else {})
        return Request(self.url, f"/v1/{operation}", body, seconds, headers)

    def event(
        self, state: Json, request: Json, seconds: float, is_abandoned: Callable[[], bool] = lambda: False
    ) -> Json:
        """Naming the identity, once it is known, keeps a session's calls from counting against others'."""

        def send(body: Json, identity: str | None) -> Json:
            content = json.dumps(body).encode()
            try:
                return self.begin("hooks.event", content, seconds, identity).answer(is_abandoned)
            except Dropped:
                return self.begin("hooks.event", content, seconds, identity).answer(is_abandoned)

        try:
            answer = send(request, self.identity or state.get("identity"))
        except ApiError as error:
            if error.code != "unknown_identity" or self.identity:
                raise
            # The server has lost the session, as after a restore.
            answer = send(request | {"cursor": None}, None)
        if not answer.keys() >= _ANSWER_KEYS:
            raise Unreachable(f"{self.url} answered, but not as Towline does.")
        return answer

    def post(self, path: str, body: Json, seconds: float, headers: dict[str, str]) -> Json:
        """The server's answer, within `seconds` in all."""
        return Request(self.url, path, json.dumps(body).encode(), seconds, self.headers | headers).answer()
