"""One call to the server, as a flow."""

import json
import logging
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

import httpx

from towline.sdk.drive import Flow
from towline.sdk.errors import ClientError
from towline.sdk.wire import read_answer, unreachable

MAX_PAUSE_SECONDS = 5.0


@dataclass
class Endpoint:
    url: str
    token: str = field(repr=False)
    identity: str | None = None
    timeout_seconds: float = 30
    retries: int = 3


def _plain(value: object) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")


def send(endpoint: Endpoint, operation: str, arguments: Mapping[str, Any]) -> Flow[Any]:
    """Send an operation, retrying under one idempotency key so that it takes effect once."""
    body = {name: value for name, value in arguments.items() if value is not None}
    headers = {
        "Authorization": f"Bearer {endpoint.token}",
        "Content-Type": "application/json",
        "Idempotency-Key": secrets.token_hex(16),
    }
    if endpoint.identity:
        headers["Towline-Agent"] = endpoint.identity
    # A wait that makes no sense is sent all the same, for the server to name the cause.
    wait = body.get("wait_seconds")
    waits = isinstance(wait, int | float) and 0 < wait < 1e6
    deadline = time.monotonic() + (body["wait_seconds"] if waits else 0)
    attempt = 0
    while True:
        timeout = httpx.Timeout(endpoint.timeout_seconds + (body["wait_seconds"] if waits else 0), connect=5)
        outcome = yield httpx.Request(
            "POST",
            f"{endpoint.url}/v1/{operation}",
            headers=headers,
            content=json.dumps(body, default=_plain),
            extensions={"timeout": timeout.as_dict()},
        )
        try:
            if not isinstance(outcome, httpx.Response):
                raise unreachable(endpoint.url, outcome)
            return read_answer(endpoint.url, outcome)
        except ClientError as error:
            if not error.retryable or attempt >= endpoint.retries:
                raise
        asked = outcome.headers.get("Retry-After", "") if isinstance(outcome, httpx.Response) else ""
        yield min(float(asked) if asked.isdecimal() else 0.1 * 2**attempt, MAX_PAUSE_SECONDS)
        attempt += 1
        if waits:
            body["wait_seconds"] = max(0.0, deadline - time.monotonic())


def log_outage(error: ClientError, consequence: str) -> None:
    """Carry on through an outage, with a warning. Any other failure is raised."""
    if not error.is_outage:
        raise error
    logging.getLogger("towline").warning("%s. %s", consequence, error)
