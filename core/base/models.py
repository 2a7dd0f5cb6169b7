"""The bases and field types of operations' inputs and outputs."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema

from towline.core.base.redaction import hide_secrets, hide_tokens
from towline.core.base.units import format_usd

MAX_NAME_CHARS = 200
MAX_LINE_CHARS = 2_000
MAX_TEXT_CHARS = 100_000
MAX_LIST_ITEMS = 1_000
MAX_WAIT_SECONDS = 3_600
MAX_USD = 10_000_000


def storable(text: str) -> str:
    if "\x00" in text:
        raise ValueError("text may not hold a NUL character")
    return hide_tokens(text)


Storable = AfterValidator(storable)
"""Every string that reaches the database needs this: PostgreSQL cannot hold NUL, and no token is kept."""

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS), Storable]
ExactLine = Annotated[str, Field(max_length=MAX_LINE_CHARS), Storable]
"""A line that is compared with data, where hiding what looks like a key would change the answer."""
Line = Annotated[ExactLine, AfterValidator(hide_secrets)]
Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT_CHARS), Storable, AfterValidator(hide_secrets)]
Id = Annotated[int, Field(ge=0, lt=2**53)]


Usd = Annotated[
    Decimal,
    PlainSerializer(format_usd, return_type=str, when_used="json"),
    WithJsonSchema({"type": "string", "description": "US dollars, as a decimal string"}),
]
"""Dollars in an output."""

UsdAmount = Annotated[Decimal, Field(ge=0, le=MAX_USD, allow_inf_nan=False, strict=False)]
"""Dollars in an input or in the config."""


class Input(BaseModel):
    """What a caller sends. Unknown keys and wrong types are refused, never coerced."""

    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


class Nothing(Input):
    pass


class Waitable(Input):
    """The input of an operation that may call `Tx.wait_for`."""

    wait_seconds: float = Field(default=0, ge=0, le=MAX_WAIT_SECONDS)
    """How long to wait for a better answer."""


class Output(BaseModel):
    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True, defer_build=True
    )


class Refusal(Output):
    """An outcome that took no effect, so a repeat with the same idempotency key tries again."""


class Ok(Output):
    status: Literal["ok"] = "ok"
