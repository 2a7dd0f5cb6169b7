"""Finds the usage in Anthropic's and OpenAI's responses and streams. Their content is never sent."""

from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from towline.sdk.drive import Flow
from towline.sdk.errors import ClientError
from towline.sdk.hook.usage import Backlog
from towline.sdk.request import log_outage
from towline.sdk.session import Session


def _field(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


class Meter:
    """Gathers one response's usage, from the whole response or from its events in order."""

    def __init__(self, provider: str | None, task_id: int | None) -> None:
        self.record: dict[str, Any] = {"provider": provider, "task_id": task_id, "usage": {}}
        self.record["at"] = datetime.now(UTC).isoformat()

    def see(self, event: Any) -> None:
        # Anthropic's first event wraps a message, the Responses API's wrap a response, and helpers a chunk.
        for source in (event, *(_field(event, name) for name in ("message", "response", "chunk"))):
            if _field(source, "id") and _field(source, "model"):
                is_anthropic = _field(source, "type") == "message"
                self.record["provider"] = self.record["provider"] or (
                    "anthropic" if is_anthropic else "openai"
                )
                self.record |= {name: _field(source, name) for name in ("id", "model", "service_tier")}
            if request_id := _field(source, "_request_id"):
                self.record["aliases"] = [request_id]
            if usage := _field(source, "usage"):
                counts = (
                    usage if isinstance(usage, Mapping) else usage.model_dump(mode="json", exclude_none=True)
                )
                # Later counts replace earlier ones, but only the first event splits cache writes by tier.
                self.record["usage"] |= {name: count for name, count in counts.items() if count is not None}

    def book(self, session: Session[Any], *, finished: bool = True) -> Flow[None]:
        """Send it, and anything that an outage left on disk. If that fails, it waits on disk too."""
        if not (self.record["usage"] and "id" in self.record):
            if not finished:
                return
            raise ClientError(
                "That holds no usage to meter. Pass an Anthropic or OpenAI response or stream; a Chat "
                'Completions stream needs stream_options={"include_usage": True}.'
            )
        endpoint = session.endpoint
        backlog = Backlog(f"sdk-{sha256(endpoint.token.encode()).hexdigest()[:16]}", endpoint.url)
        record = {name: value for name, value in self.record.items() if value is not None}
        try:
            yield from session.request("spend.record", record)
        except ClientError as error:
            if error.is_outage or error.retryable:
                backlog.add({"session": "sdk"}, [record])
            log_outage(error, "Usage waits on disk")
            return
        try:
            for _, records in backlog.batches():
                yield from session.request("spend.record_batch", {"records": records})
        except ClientError as error:
            log_outage(error, "Earlier usage still waits on disk")
