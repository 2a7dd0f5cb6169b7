"""Every failure that a caller can be told about. Expected outcomes are outputs, not errors."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from towline.core.base.redaction import hide_secrets
from towline.core.base.sentence import Sentence

MAX_PROBLEMS_SHOWN = 5
MAX_PROBLEMS_READ = 1_000


class TowlineError(Exception):
    """A failure with a stable `code`, and a message that says what happened and what to do."""

    code = "internal_error"
    retryable = False

    def __init__(self, message: str | Sentence, *, code: str | None = None, **details: Any) -> None:
        parts = Sentence(message).parts
        self.sentence = Sentence(*(hide_secrets(part) if isinstance(part, str) else part for part in parts))
        self.message = str(self.sentence)
        super().__init__(self.message)
        self.code = code or self.code
        self.details = details

    def body(self) -> dict[str, Any]:
        return {
            "status": "error",
            "code": self.code,
            "message": self.message,
            "retryable": self.retryable,
            **self.details,
        }


class Invalid(TowlineError):
    code = "invalid_request"


class Unauthenticated(TowlineError):
    code = "unauthenticated"


class Forbidden(TowlineError):
    code = "forbidden"


class NotFound(TowlineError):
    code = "not_found"


class Conflict(TowlineError):
    code = "conflict"


class TooLarge(TowlineError):
    code = "too_large"


class RateLimited(TowlineError):
    code = "rate_limited"
    retryable = True


class Unavailable(TowlineError):
    code = "service_unavailable"
    retryable = True


class CannotStart(TowlineError):
    """The settings, the config or the database do not let a server start."""

    code = "cannot_start"


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """The known names most like `name`, best first."""
    return get_close_matches(name[:200], list(known), n=3, cutoff=0.5)


def did_you_mean(matches: list[str]) -> str:
    """A sentence to append to a message, or nothing."""
    return f" Did you mean {' or '.join(matches)}?" if matches else ""


def describe(error: ValidationError, name_of: Callable[[str], str] = str) -> str:
    """Name each wrong field and why, without repeating its value, which may be a secret."""
    if error.error_count() > MAX_PROBLEMS_READ:
        return f"{error.error_count()} fields are unknown or wrong"
    problems = [
        (".".join(str(part)[:60] for part in problem["loc"]), problem["msg"].removeprefix("Value error, "))
        for problem in error.errors(include_url=False, include_input=False)[:MAX_PROBLEMS_SHOWN]
    ]
    return "; ".join(f"{name_of(where)}: {why}" if where else why for where, why in problems)
