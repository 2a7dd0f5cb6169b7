"""How the hook and the MCP bridge reach the server. Importing httpx would triple a hook's time."""

import http.client
import json
import os
import threading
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
        return self.post(f"/v1/{operation}", body, seconds, {"Towline-Agent": identity} if identity else {})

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
        outcome: list[tuple[int, bytes] | Exception] = []

        def exchange() -> None:
            try:
                outcome.append(self._exchange(path, json.dumps(body).encode(), seconds + 1, headers))
            except Exception as error:
                outcome.append(error)

        # A socket's time-out covers neither a name lookup nor an answer that trickles in.
        thread = threading.Thread(target=exchange, daemon=True)
        thread.start()
        thread.join(seconds)
        if not outcome:
            raise TooSlow(f"Towline at {self.url} did not answer in time.")
        if isinstance(outcome[0], Exception):
            raise unreachable(self.url, outcome[0])
        return read_answer(self.url, *outcome[0])

    def _exchange(self, path: str, body: bytes, seconds: float, headers: dict[str, str]) -> tuple[int, bytes]:
        address = urlsplit(self.url)
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        connection = kind(address.netloc, timeout=seconds)
        try:
            connection.request("POST", address.path + path, body, self.headers | headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()
