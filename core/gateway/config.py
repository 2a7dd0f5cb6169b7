import re
from typing import Annotated, Literal

from pydantic import AfterValidator, AnyHttpUrl, Field, field_validator

from towline.core.base.config import ConfigPart, Section

FormatName = Literal["anthropic", "openai", "gemini"]

BUILT_IN: dict[str, tuple[FormatName, str]] = {
    "anthropic": ("anthropic", "https://api.anthropic.com"),
    "openai": ("openai", "https://api.openai.com/v1"),
    "gemini": ("gemini", "https://generativelanguage.googleapis.com"),
}


def _plain(url: AnyHttpUrl) -> AnyHttpUrl:
    if url.query or url.fragment or url.username or url.password:
        raise ValueError(
            "give only the scheme, host, port and path. A key goes in the variable key_env names"
        )
    return url


class Provider(Section):
    url: Annotated[AnyHttpUrl, AfterValidator(_plain)] | None = None
    """The base URL that the provider's own SDK would be given."""
    format: FormatName | None = None
    key_env: str | None = None
    """The variable that holds the provider's key on the server."""

    @field_validator("key_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("give the name of a variable, such as ANTHROPIC_API_KEY, and not the key itself")
        return name


class GatewayConfig(ConfigPart):
    gateway: dict[str, Provider] = Field(default_factory=dict)
    """The providers that are served. With none, the gateway is off."""

    @field_validator("gateway")
    @classmethod
    def _each_is_known(cls, providers: dict[str, Provider]) -> dict[str, Provider]:
        for name, provider in providers.items():
            if not re.fullmatch(r"[a-z0-9_-]{1,40}", name):
                raise ValueError("a provider's name has only lower-case letters, digits, - and _")
            if name not in BUILT_IN and not (provider.url and provider.format):
                raise ValueError(f"{name} needs a url and a format, as it is none of {', '.join(BUILT_IN)}")
        return providers
