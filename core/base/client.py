"""The name of the client package that a server hands out."""

from functools import cache
from importlib.metadata import version

CLIENT_PACKAGE = "towline-client"


@cache
def wheel_name() -> str:
    """Installers go by the file's name, so an address that they are given must end with it."""
    return f"{CLIENT_PACKAGE.replace('-', '_')}-{version('towline')}-py3-none-any.whl"
