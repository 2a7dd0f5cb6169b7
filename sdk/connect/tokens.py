"""Chooses the token that a CLI's agents will use. It is never an operator's."""

import json

from towline.sdk.connect.health import CHECK_SECONDS
from towline.sdk.errors import ApiError, ClientError
from towline.sdk.home import write_private
from towline.sdk.hook.link import Link, credentials_file


def is_operator(link: Link) -> bool:
    """Agents may not list tokens. This raises if the server is not there or does not know the token."""
    try:
        link.call("tokens.list", {}, CHECK_SECONDS)
    except ApiError as error:
        if error.code == "forbidden":
            return False
        raise
    return True


def for_agents(cli: str, url: str, offered: str | None, name: str | None, owner: str | None) -> Link:
    """The offered token if it is an agent's, else the stored one if it still works, else a new one."""
    link = Link(url, offered) if offered else None
    wants_new = bool(name or owner)
    if link and not is_operator(link):
        if wants_new:
            raise ClientError("--name and --owner make a new token, and that takes an operator's token.")
        return link
    if not wants_new and (saved := Link.saved(cli)) and saved.url == url.rstrip("/"):
        try:
            if not is_operator(saved):
                return saved
        except ApiError:
            if link is None:
                raise
    if link is None:
        raise ClientError(
            f"There is no token for {url}. Type `/towline connect` in Slack and run the command that it "
            "gives you, or pass --url and --token."
        )
    return Link(
        url, link.call("tokens.create", {"name": name or cli, "owner": owner}, CHECK_SECONDS)["token"]
    )


def save(cli: str, link: Link) -> None:
    path = credentials_file(cli)
    try:
        # A home folder may be a repository of dotfiles.
        write_private(path.with_name(".gitignore"), "*\n")
        write_private(path, json.dumps({"url": link.url, "token": link.token, "share": link.shares}) + "\n")
    except OSError as error:
        raise ClientError(f"Cannot write {path}: {error.strerror}.") from None
