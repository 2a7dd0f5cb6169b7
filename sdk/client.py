"""The client: every operation, by name."""

import os
import time
from typing import Any, Self

import httpx

from towline.sdk import flow
from towline.sdk.errors import ClientError
from towline.sdk.home import DEFAULT_URL


class Client:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        identity: str | None = None,
        timeout_seconds: float = 30,
        retries: int = 3,
    ) -> None:
        token = token or os.environ.get("TOWLINE_TOKEN")
        if not token:
            raise ClientError("There is no token. Set TOWLINE_TOKEN; `towline token create NAME` makes one.")
        url = (url or os.environ.get("TOWLINE_URL") or DEFAULT_URL).rstrip("/")
        self.endpoint = flow.Endpoint(url, token, identity, timeout_seconds, retries)
        self._http = httpx.Client()

    def call(self, operation: str, /, **arguments: Any) -> flow.Answer:
        steps = flow.call(self.endpoint, operation, arguments)
        outcome: httpx.Response | httpx.RequestError | None = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as end:
                answer: flow.Answer = end.value
                return answer
            if isinstance(step, httpx.Request):
                try:
                    outcome = self._http.send(step)
                except httpx.RequestError as error:
                    outcome = error
            else:
                time.sleep(step)

    def register(self, host: str, session: str, project: str | None = None) -> str:
        """Get an identity, and act as it from now on."""
        identity: str = self.call("agents.register", host=host, session=session, project=project)["identity"]
        self.endpoint.identity = identity
        return identity

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
