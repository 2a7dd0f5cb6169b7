"""What to say when this client and its server are of different releases."""

import re
from contextlib import suppress

import httpx

VERSION_HEADER = "Towline-Version"
FIRST_RELEASE = "0.1.0"
"""Its server names no version."""


def own_version() -> str:
    # Imported here because it is slow, and seldom needed.
    from importlib.metadata import PackageNotFoundError, version

    with suppress(PackageNotFoundError):
        return version("towline-client")
    return version("towline")


def mismatch(response: httpx.Response) -> str | None:
    """Which of the two to upgrade, going by one of the server's responses. None if they are alike."""
    ours, theirs = own_version(), response.headers.get(VERSION_HEADER, FIRST_RELEASE)
    if _numbers(ours) == _numbers(theirs):
        return None
    advice = "Upgrade the server."
    if _numbers(ours) < _numbers(theirs):
        advice = "Upgrade the client, with the lines that `/towline connect` prints."
    return f"The server runs Towline {theirs} and this client {ours}. {advice}"


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:3]]
