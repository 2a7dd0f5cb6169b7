"""Points a CLI's requests to its model at the server's gateway, and takes that back."""

import shlex
from pathlib import Path
from typing import NamedTuple

import httpx

from towline.sdk.connect.entries import SERVER_NAME
from towline.sdk.connect.files import SettingsFile, Table
from towline.sdk.drive import http_options
from towline.sdk.errors import ClientError
from towline.sdk.home import home, write_private
from towline.sdk.hook.link import Link
from towline.sdk.wire import unreachable

PROBE_SECONDS = 10
FORMATS = {"claude": "anthropic", "codex": "openai", "gemini": "gemini"}
"""What each CLI speaks, which is also the name of its usual provider."""


class Route(NamedTuple):
    provider: str
    url: str
    token: str
    server_has_key: bool


def find(cli: str, link: Link, provider: str) -> Route:
    url = f"{link.url}/gateway/{provider}"
    try:
        with httpx.Client(**http_options(link.url)) as http:
            answer = http.get(url, headers={"Towline-Token": link.token}, timeout=PROBE_SECONDS)
    except httpx.HTTPError as error:
        raise unreachable(link.url, error) from None
    if answer.status_code != 200 or answer.json()["format"] != FORMATS[cli]:
        raise ClientError(
            f"The server has no gateway for {provider} in the {FORMATS[cli]} format. An operator can add "
            f"[gateway.{provider}] to its config. Nothing was changed."
        )
    return Route(provider, url, link.token, answer.json()["has_key"])


def _record(cli: str) -> SettingsFile:
    """It notes the provider, and what the settings held before."""
    return SettingsFile(home() / "agents" / f"{cli}-gateway.json")


def provider_in_use(cli: str) -> str | None:
    return _record(cli).document.get("provider")


def plan(cli: str, settings: SettingsFile, route: Route | None) -> SettingsFile:
    """Changes the CLI's `settings`, and gives the record of that."""
    record = _record(cli)
    table = settings.table("env") if cli == "claude" else settings.document
    for name, value in record.document.pop("before", {}).items():
        table.pop(name, None) if value is None else table.update({name: value})
    record.document.clear()
    if route:
        wanted = _settings(cli, route, table)
        record.document.update(provider=route.provider, before={name: table.get(name) for name in wanted})
        table.update(wanted)
    if cli == "claude":
        settings.put("env", table)
    elif cli == "codex":
        providers = settings.table("model_providers")
        if route:
            providers[SERVER_NAME] = _codex_provider(route)
        elif record.changed:
            providers.pop(SERVER_NAME, None)
        settings.put("model_providers", providers)
    return record


def _settings(cli: str, route: Route, present: Table) -> Table:
    if cli != "claude":
        return {"model_provider": SERVER_NAME} if cli == "codex" else {}
    headers = [present.get("ANTHROPIC_CUSTOM_HEADERS"), f"Towline-Token: {route.token}"]
    wanted = {"ANTHROPIC_BASE_URL": route.url, "ANTHROPIC_CUSTOM_HEADERS": "\n".join(filter(None, headers))}
    return wanted | ({"ANTHROPIC_AUTH_TOKEN": route.token} if route.server_has_key else {})


def _codex_provider(route: Route) -> Table:
    return {
        "name": "Towline",
        "base_url": route.url,
        "wire_api": "responses",
        "requires_openai_auth": not route.server_has_key,
        "http_headers": {"Towline-Token": route.token},
    }


def gemini_script() -> Path:
    return home() / "agents" / "gemini-gateway.sh"


def finish(cli: str, settings: Path, route: Route | None) -> str | None:
    """Call this once the settings are saved. Returns what the user should know."""
    if route is None:
        if cli == "gemini":
            gemini_script().unlink(missing_ok=True)
        return None
    whose = "the server's key" if route.server_has_key else "your own key or login"
    words = f"Requests to the model go through {route.url} with {whose}, and fail while the server is down."
    if cli != "gemini":
        settings.chmod(0o600)
        return f"{words} {settings} now holds the token, so keep it out of any repository."
    # Gemini CLI has no setting for this, and skips its own .env file wherever a project has one.
    variables = {"GOOGLE_GEMINI_BASE_URL": route.url}
    if route.server_has_key:
        variables["GEMINI_API_KEY"] = route.token
    else:
        variables["GEMINI_CLI_CUSTOM_HEADERS"] = f"Towline-Token: {route.token}"
    write_private(gemini_script(), "".join(f"export {n}={shlex.quote(v)}\n" for n, v in variables.items()))
    script = shlex.quote(str(gemini_script()))
    return (
        "Gemini CLI reads its base URL only from the environment. Sign it in with an API key, and add this "
        f"to your shell's profile:\n  if [ -r {script} ]; then . {script}; fi\nThen: {words}"
    )
