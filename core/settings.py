"""What a server takes from its environment: addresses and secrets. Rules are in the config."""

from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TOWLINE_", env_ignore_empty=True, validate_by_name=True, use_attribute_docstrings=True
    )

    data_dir: Path
    host: str = "127.0.0.1"
    port: int = Field(default=7420, ge=0, le=65535)
    public_url: str | None = Field(default=None, pattern=r"^https?://[^/\s]+/?$")
    """The address that other machines use, when a proxy stands in front."""
    database_url: SecretStr | None = None
    admin_token: SecretStr | None = None
    channel: str | None = None
    operators: str = ""
    slack_bot_token: SecretStr | None = Field(default=None, validation_alias="SLACK_BOT_TOKEN")
    slack_app_token: SecretStr | None = Field(default=None, validation_alias="SLACK_APP_TOKEN")
    slack_signing_secret: SecretStr | None = Field(default=None, validation_alias="SLACK_SIGNING_SECRET")
    slack_api_url: str = Field(default="https://slack.com/api/", validation_alias="SLACK_API_URL")

    @property
    def operator_ids(self) -> frozenset[str]:
        return frozenset(self.operators.replace(",", " ").split())

    @model_validator(mode="after")
    def _slack_is_whole_or_absent(self) -> Self:
        transport = self.slack_app_token or self.slack_signing_secret
        if self.slack_bot_token and not transport:
            raise ValueError("SLACK_BOT_TOKEN needs SLACK_APP_TOKEN (Socket Mode) or SLACK_SIGNING_SECRET")
        if transport and not self.slack_bot_token:
            raise ValueError("SLACK_APP_TOKEN and SLACK_SIGNING_SECRET need SLACK_BOT_TOKEN")
        return self
