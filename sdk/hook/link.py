"""How the hook and the MCP bridge reach the server. Importing httpx would triple a hook's time."""

import http.client
import json
import os
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from towline.sdk.errors import ApiError, ClientError, Unreachable
from towline.sdk.home import DEFAULT_URL, home
from towline.sdk.shapes import Json
from towline.sdk.wire import checked_token, checked_url, read_answer, unreachable

_ANSWER_KEYS = {"identity", "decision", "context", "cursor", "commands", "warnings"}


class TooSlow(Unreachable):
    """The server took the request, or may have, and did not answer in time."""


def credentials_file(cli: str) -> Path:
    return home() / "agents" / f"{cli}.json"


class Request(threading.Thread):
    """A thread, since a socket's time-out covers neither a name lookup nor an answer that trickles in."""

    def __init__(self, url: str, path: str, body: bytes, seconds: float, headers: dict[str, str]) -> None:
        super().__init__(target=self._exchange, args=(path, body, headers), daemon=True)
        self._url, self._seconds = url, seconds
        self._outcome: tuple[int, bytes] | Exception | None = None
        self.start()

    def answer(self) -> Json:
        """Waits for at most the request's seconds."""
        self.join(self._seconds)
        if self._outcome is None:
            raise TooSlow(f"Towline at {self._url} did not answer in time.")
        if isinstance(self._outcome, Exception):
            raise unreachable(self._url, self._outcome)
        return read_answer(self._url, *self._outcome)

    def _exchange(self, path: str, body: bytes, headers: dict[str, str]) -> None:
        address = urlsplit(self._url)
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        try:
            with closing(kind(address.netloc, timeout=self._seconds + 1)) as connection:
                connection.request("POST", address.path + path, body, headers)
                response = connection.getresponse()
                self._outcome = response.status, response.read()
        except Exception as error:
            self._outcome = error


class Link:
    def __init__(self, url: str, token: str, identity: str | None = None) -> None:
        self.url, self.token = checked_url(url), checked_token(token)
        self.identity = identity
        """Set where a worker lends the agent its own identity."""

    @classmethod
    def saved(cls, cli: str) -> "Link | None":
        """What `towline connect` stored."""
        path = credentials_file(cli)
        try:
            stored = json.loads(path.read_bytes())
            return cls(stored["url"], stored["token"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            raise ClientError(f"{path} is damaged. Delete it and run `towline connect {cli}`.") from None

    @classmethod
    def find(cls, cli: str | None) -> "Link":
        """By the environment, or else by `saved`. A stored token goes only to the server it came from."""
        url, token = os.environ.get("TOWLINE_URL"), os.environ.get("TOWLINE_TOKEN")
        if url and token:
            return cls(url, token, os.environ.get("TOWLINE_AGENT") or None)
        saved = cls.saved(cli) if cli else None
        if token:
            return cls(saved.url if saved else DEFAULT_URL, token, os.environ.get("TOWLINE_AGENT") or None)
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

    def event(self, state: Json, request: Json, seconds: float) -> Json:
        """Naming the identity, once it is known, keeps a session's calls from counting against others'."""
        try:
            answer = self.call("hooks.event", request, seconds, self.identity or state.get("identity"))
        except ApiError as error:
            if error.code != "unknown_identity" or self.identity:
                raise
            # The server has lost the session, as after a restore.
            answer = self.call("hooks.event", request | {"cursor": None}, seconds)
        if not answer.keys() >= _ANSWER_KEYS:
            raise Unreachable(f"{self.url} answered, but not as Towline does.")
        return answer

    def post(self, path: str, body: Json, seconds: float, headers: dict[str, str]) -> Json:
        """The server's answer, within `seconds` in all."""
        return Request(self.url, path, json.dumps(body).encode(), seconds, self.headers | headers).answer()
