"""The Slack app's manifest, and the link that creates an app from it."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml


def text(public_url: str | None = None) -> str:
    """The manifest for Socket Mode or, given the server's public address, for signed requests."""
    source = Path(__file__).with_name("manifest.yml").read_text(encoding="utf-8")
    if public_url is None:
        return source
    manifest: dict[str, Any] = yaml.safe_load(source)
    url, settings = f"{public_url.rstrip('/')}/slack/events", manifest["settings"]
    settings["socket_mode_enabled"] = False
    settings["event_subscriptions"]["request_url"] = settings["interactivity"]["request_url"] = url
    for command in manifest["features"]["slash_commands"]:
        command["url"] = url
    return yaml.safe_dump(manifest, sort_keys=False)


def link(public_url: str | None = None) -> str:
    return f"https://api.slack.com/apps?new_app=1&manifest_yaml={quote(text(public_url), safe='')}"


def scopes() -> list[str]:
    wanted: list[str] = yaml.safe_load(text())["oauth_config"]["scopes"]["bot"]
    return wanted
