"""How commands reach a server: by `TOWLINE_URL` and `TOWLINE_TOKEN`, or as admin of the local one."""

import json
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from towline.cli import agent_session

if TYPE_CHECKING:
    from towline.sdk.client import Client


def record_local_server(url: str, data_dir: Path) -> None:
    """Note where the server and its admin token are. A service with no home folder goes without."""
    from towline.sdk.home import LOCAL_SERVER_FILE, home, write_private

    with suppress(OSError):
        write_private(home() / LOCAL_SERVER_FILE, json.dumps({"url": url, "data_dir": str(data_dir)}))


def local_server() -> dict[str, str]:
    """The `url` and `data_dir` of the server that was last started here, or else the defaults."""
    from towline.sdk.home import DEFAULT_URL, LOCAL_SERVER_FILE, default_data_dir, home

    local = {"url": DEFAULT_URL, "data_dir": str(default_data_dir())}
    with suppress(OSError, ValueError):
        local = json.loads((home() / LOCAL_SERVER_FILE).read_text())
    return local


def usual_url() -> str:
    return (os.environ.get("TOWLINE_URL") or local_server()["url"]).rstrip("/")


def own_token() -> str | None:
    """A person's token for `usual_url`. The local admin token goes only to the server that it belongs to."""
    from towline.sdk.home import ADMIN_TOKEN_FILE

    local = local_server()
    token = os.environ.get("TOWLINE_TOKEN") or os.environ.get("TOWLINE_ADMIN_TOKEN")
    if not token and usual_url().replace("//localhost:", "//127.0.0.1:") == local["url"]:
        with suppress(OSError, ValueError):
            token = (Path(local["data_dir"]) / ADMIN_TOKEN_FILE).read_text(encoding="utf-8-sig").strip()
    return token


def address() -> tuple[str, str | None]:
    """The URL and token to use."""
    if agent_session.is_inside():
        return agent_session.address(usual_url())
    if token := own_token():
        return usual_url(), token
    return _connected_address() or (usual_url(), None)


def _connected_address() -> tuple[str, str] | None:
    """What `towline connect` stored, which is all that a teammate's laptop has."""
    from towline.sdk.hook.dialects import DIALECTS
    from towline.sdk.hook.link import Link

    wanted = os.environ.get("TOWLINE_URL", "").rstrip("/")
    for link in filter(None, map(Link.saved, DIALECTS)):
        if wanted in ("", link.url):
            return link.url, link.token
    return None


def connect(session: str | None = None) -> "Client":
    """A client that closes with the command. With `session`, it acts as an identity.

    `TOWLINE_AGENT` names an identity that is already registered, and takes precedence. Next comes that of
    the agent CLI's session that runs this command.
    """
    from towline.sdk.client import Client

    client = Client(*address(), identity=os.environ.get("TOWLINE_AGENT") or None)
    click.get_current_context().with_resource(client)
    if not client.endpoint.identity:
        _, registration = agent_session.find()
        if registration or session:
            client.register(**registration or {"host": socket.gethostname(), "session": session or ""})
    return client


def call(operation: str, /, **arguments: Any) -> dict[str, Any]:
    return connect().call(operation, **arguments)
