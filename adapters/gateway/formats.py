"""The three providers' APIs: their routes, where their keys go, and the errors that their clients obey."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from towline.adapters.gateway.meters import ChatMeter, GeminiMeter, MessagesMeter, Meter, ResponsesMeter
from towline.core.base.clock import SECOND
from towline.core.gateway.config import FormatName

MIB = 1024 * 1024
REFUSED = 402
"""Claude Code, Gemini CLI and the SDKs stop at this status and show its message. They retry a 429."""

_ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_GOOGLE_STATUSES = {
    401: "UNAUTHENTICATED",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
}


def _anthropic_error(status: int, message: str) -> dict[str, Any]:
    return {"type": "error", "error": {"type": _ANTHROPIC_TYPES.get(status, "api_error"), "message": message}}


def _openai_error(status: int, message: str) -> dict[str, Any]:
    kind = "invalid_request_error" if status < 500 else "server_error"
    code = "invalid_api_key" if status == 401 else None
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _google_error(status: int, message: str) -> dict[str, Any]:
    word = _GOOGLE_STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE")
    return {"error": {"code": status, "message": message, "status": word}}


def starts_no_work(method: str, path: str) -> bool:
    return method in ("GET", "HEAD", "DELETE") or path.endswith(("/cancel", ":cancel"))


@dataclass(frozen=True)
class Format:
    metered: dict[str, type[Meter]]
    """The paths that are booked when they are posted to."""
    free: str
    """The requests that cost nothing, each as its method and path."""
    key_header: str
    max_body_bytes: int
    error_body: Callable[[int, str], dict[str, Any]]

    def meter_for(self, method: str, path: str) -> Meter | None:
        found = (meter for route, meter in self.metered.items() if re.fullmatch(route, path))
        meter = next(found, None) if method == "POST" else None
        return meter() if meter else None

    def is_free(self, method: str, path: str) -> bool:
        return bool(re.fullmatch(self.free, f"{method} {path}"))

    def error(self, status: int, message: str) -> web.Response:
        return web.json_response(self.error_body(status, f"Towline: {message}"), status=status)

    def refusal(self, reason: str, resumes_at: int | None) -> web.Response:
        if self is not OPENAI:
            return self.error(REFUSED, reason)
        # Codex tries any other refusal six times. Of this one, it shows only the header's words.
        message, kind = f"Towline: {reason}", "usage_limit_reached"
        error: dict[str, Any] = {"message": message, "type": kind, "param": None, "code": kind}
        if resumes_at:
            error["resets_at"] = -(-resumes_at // SECOND)
        words = re.sub(r"[^ -~]", "?", " ".join(message.split())).removesuffix(".")
        headers = {"x-should-retry": "false", "x-codex-promo-message": words}
        return web.json_response({"error": error}, status=429, headers=headers)


ANTHROPIC = Format(
    metered={"/v1/messages": MessagesMeter},
    free=r"POST /v1/messages/count_tokens|GET /v1/models(/[^/]+)?",
    key_header="x-api-key",
    max_body_bytes=32 * MIB,
    error_body=_anthropic_error,
)
OPENAI = Format(
    metered={"/responses(/compact)?": ResponsesMeter, "/chat/completions|/embeddings": ChatMeter},
    free=r"POST /responses/input_tokens|GET /models(/[^/]+)?",
    key_header="authorization",
    max_body_bytes=50 * MIB,
    error_body=_openai_error,
)
GEMINI = Format(
    metered={r"/v1\w*/models/[^/:]+:(generateContent|streamGenerateContent)": GeminiMeter},
    free=r"POST /v1\w*/models/[^/:]+:countTokens|GET /v1\w*/models(/[^/:]+)?",
    key_header="x-goog-api-key",
    max_body_bytes=100 * MIB,
    error_body=_google_error,
)
FORMATS: dict[FormatName, Format] = {"anthropic": ANTHROPIC, "openai": OPENAI, "gemini": GEMINI}
