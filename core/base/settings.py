"""What a server takes from its environment: addresses and secrets. Rules are in the config."""

import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import unquote

from pydantic import AfterValidator, AnyHttpUrl, Field, SecretStr, TypeAdapter, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

_PASSWORDS = re.compile(r"//[^:/@]*:([^/@]+)@|[?&]password=([^&]+)")


def checked_secret(text: str) -> str:
    """One that came from a file may end in a line break. What else no header can carry is refused."""
    if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", secret := text.strip()):
        raise ValueError("it must be one line of ASCII, and not empty")
    if secret[0] == secret[-1] and secret[0] in "'\"":
        raise ValueError("remove the quotation marks around it")
    return secret


def _database_url(url: SecretStr) -> SecretStr:
    """The driver would take part of such a password for the host, and repeat it in its errors."""
    text = url.get_secret_value().strip()
    authority, _, path = text.partition("://")[2].partition("/")
    if authority.count("@") > 1 or "@" in path.partition("?")[0]:
        raise ValueError("write an @ in the password as %40, and a / as %2F")
    return SecretStr(text)


def _http_url(text: str) -> AnyHttpUrl:
    try:
        return TypeAdapter(AnyHttpUrl).validate_python(text)
    except ValueError:
        raise ValueError("it must be a URL that begins with http:// or https://") from None


def _origin(text: str) -> str:
    """As a browser writes it: in lower case, and without the scheme's own port."""
    url = _http_url(text)
    if url.path != "/" or url.query or url.fragment or url.username:
        raise ValueError("give only the scheme, host and port, as in https://towline.example.com")
    return str(url).rstrip("/")


def _base_url(text: str) -> str:
    return f"{str(_http_url(text)).rstrip('/')}/"


def _user_ids(text: str) -> str:
    if not all(re.fullmatch(r"[UW]\w+", user) for user in text.replace(",", " ").split()):
        raise ValueError("give Slack member ids such as U012AB3CD, with commas between them, not names")
    return text


Secret = Annotated[
    SecretStr, AfterValidator(lambda given: SecretStr(checked_secret(given.get_secret_value())))
]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TOWLINE_",
        env_ignore_empty=True,
        validate_by_name=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    data_dir: Path
    host: str = "127.0.0.1"
    port: int = Field(default=7420, ge=0, le=65535)
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    """The address that other machines use, when a proxy stands in front."""
    database_url: Annotated[SecretStr, AfterValidator(_database_url)] | None = None
    admin_token: Secret | None = None
    channel: str | None = None
    operators: Annotated[str, AfterValidator(_user_ids)] = ""
    slack_bot_token: Secret | None = Field(default=None, validation_alias="SLACK_BOT_TOKEN")
    slack_app_token: Secret | None = Field(default=None, validation_alias="SLACK_APP_TOKEN")
    slack_signing_secret: Secret | None = Field(default=None, validation_alias="SLACK_SIGNING_SECRET")
    slack_api_url: Annotated[str, AfterValidator(_base_url)] = Field(
        default="https://slack.com/api/", validation_alias="SLACK_API_URL"
    )

    @property
    def operator_ids(self) -> frozenset[str]:
        return frozenset(self.operators.replace(",", " ").split())

    def secrets(self) -> list[str]:
        """What no log may show."""
        values = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        url = self.database_url.get_secret_value() if self.database_url else ""
        passwords = ["".join(found) for found in _PASSWORDS.findall(url)]
        return [*values, *passwords, *map(unquote, passwords)]

    @model_validator(mode="after")
    def _slack_is_whole_or_absent(self) -> Self:
        transport = self.slack_app_token or self.slack_signing_secret
        if self.slack_bot_token and not transport:
            raise ValueError("SLACK_BOT_TOKEN needs SLACK_APP_TOKEN (Socket Mode) or SLACK_SIGNING_SECRET")
        if transport and not self.slack_bot_token:
            raise ValueError("SLACK_APP_TOKEN and SLACK_SIGNING_SECRET need SLACK_BOT_TOKEN")
        return self
