"""Finds the usage in providers' responses and streams, and in frameworks' results. No content is sent."""

from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from towline.sdk import frameworks
from towline.sdk.drive import Flow
from towline.sdk.errors import ClientError
from towline.sdk.hook.usage import Backlog
from towline.sdk.request import log_outage
from towline.sdk.session import Session


def _field(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


def _without_none(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if value is not None}


class Meter:
    """Gathers the usage of a response or a run, from the whole of it or from its events in order."""

    def __init__(self, provider: str | None, task_id: int | None, model: str | None = None) -> None:
        self._given = {"provider": provider, "task_id": task_id, "model": model}
        self._of_framework: list[dict[str, Any]] = []
        self._message: Any = None
        self.record: dict[str, Any] = {"provider": None, "usage": {}}
        self.record["at"] = datetime.now(UTC).isoformat()

    def see(self, event: Any) -> None:
        if frameworks.is_langchain_message(event) and event.type == "AIMessageChunk":
            # The chunks of a LangChain stream add up to its message.
            chunk = event.model_copy(update={"content": "", "tool_call_chunks": [], "additional_kwargs": {}})
            event = self._message = chunk if self._message is None else self._message + chunk
        if (records := frameworks.records_in(event)) is not None:
            self._of_framework = records
        else:
            self._see_response(event)

    def _see_response(self, event: Any) -> None:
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
            usage = _field(source, "usage")
            if usage and (isinstance(usage, Mapping) or hasattr(usage, "model_dump")):
                counts = (
                    usage if isinstance(usage, Mapping) else usage.model_dump(mode="json", exclude_none=True)
                )
                # Later counts replace earlier ones, but only the first event splits cache writes by tier.
                self.record["usage"] |= {name: count for name, count in counts.items() if count is not None}

    def _records(self) -> list[dict[str, Any]]:
        found = self._of_framework or ([self.record] if self.record["usage"] and "id" in self.record else [])
        known = {"at": self.record["at"], "provider": "unknown", "model": "unknown"}
        return [known | _without_none(record) | _without_none(self._given) for record in found]

    def book(self, session: Session[Any], *, finished: bool = True) -> Flow[None]:
        """Send it, and anything that an outage left on disk. If that fails, it waits on disk too."""
        if not (unsent := self._records()):
            if not finished:
                return
            raise ClientError(
                "That holds no usage to meter. Pass an Anthropic or OpenAI response or stream, or a result "
                "of Pydantic AI, LangChain or the OpenAI Agents SDK. A Chat Completions stream needs "
                'stream_options={"include_usage": True}.'
            )
        endpoint = session.endpoint
        backlog = Backlog(f"sdk-{sha256(endpoint.token.encode()).hexdigest()[:16]}", endpoint.url)
        try:
            while unsent:
                yield from session.request("spend.record", unsent[0])
                del unsent[0]
        except ClientError as error:
            if error.is_outage or error.retryable:
                backlog.add({"session": "sdk"}, unsent)
            log_outage(error, "Usage waits on disk")
            return
        try:
            for _, records in backlog.batches():
                yield from session.request("spend.record_batch", {"records": records})
        except ClientError as error:
            log_outage(error, "Earlier usage still waits on disk")
