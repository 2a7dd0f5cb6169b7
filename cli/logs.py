"""The server's log: readable on a terminal, JSON lines elsewhere, and with no secret or local variable."""

import logging
import sys
from collections.abc import Iterable

import structlog
from aiohttp.http import HttpProcessingError
from aiohttp.web import RequestPayloadError
from structlog.typing import EventDict, Processor

from towline.core.base.redaction import HIDDEN, hide_secrets

MIN_SECRET_CHARS = 8
"""Hiding anything shorter would blot out ordinary words."""


def configure(level: int = logging.INFO, secrets: Iterable[str] = ()) -> None:
    known = sorted((secret for secret in secrets if len(secret) >= MIN_SECRET_CHARS), key=len, reverse=True)

    def redact(logger: object, method: str, entry: EventDict) -> EventDict:
        """Libraries' exceptions quote what they were given."""
        for key, value in entry.items():
            if isinstance(value, str):
                for secret in known:
                    value = value.replace(secret, HIDDEN)
                entry[key] = hide_secrets(value)
        return entry

    shared: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        redact,
    ]
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    # A handler drops what it cannot write. Printing would raise on a full disk, and end the task that logs.
    own = logging.Logger("towline")
    own.addHandler(logging.StreamHandler())
    logging.raiseExceptions = False
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *names: own,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=shared))
    libraries.addFilter(_is_not_a_clients_mistake)
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])


def _is_not_a_clients_mistake(record: logging.LogRecord) -> bool:
    """aiohttp answers malformed HTTP with the cause, and would also log a traceback with the headers."""
    error = record.exc_info[1] if record.exc_info else None
    return not (
        record.name == "aiohttp.server" and isinstance(error, HttpProcessingError | RequestPayloadError)
    )
