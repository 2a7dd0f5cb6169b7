"""SHA-256 over RFC 8785, and the JSON form of the values that are hashed."""

import hashlib
import math
from decimal import Decimal
from typing import Any

import rfc8785

EXACT_IN_JSON = 2**53


def canonical(value: Any) -> bytes:
    return rfc8785.dumps(value)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: Any) -> str:
    return sha256(canonical(value))


def replay_hash(intent_hash: str, data_hash: str, outcome_hash: str, contract_hash: str) -> str:
    return digest({"plan": intent_hash, "data": data_hash, "result": outcome_hash, "contract": contract_hash})


def portable(value: Any) -> Any:
    """The value as JSON that every reader takes the same way."""
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None
    if isinstance(value, int):
        return value if -EXACT_IN_JSON < value < EXACT_IN_JSON else str(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    if isinstance(value, dict):
        return {key: portable(item) for key, item in value.items()}
    return value
