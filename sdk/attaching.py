"""The `attachFile` tool over the bridge, which runs beside the agent and so can read a file by its path."""

import base64
from pathlib import Path
from typing import Any

from towline.sdk.errors import ClientError

TOOL = "attachFile"
MAX_BYTES = 2_500_000
"""The server's limit, checked here so that a large file is never read."""


def offer_path(tools: list[dict[str, Any]]) -> None:
    """In the list of tools, `path` takes the place of `content_base64`, which a model cannot write."""
    for tool in tools:
        if tool["name"] == TOOL:
            schema = tool["inputSchema"]
            del schema["properties"]["content_base64"]
            schema["properties"]["path"] = {
                "type": "string",
                "description": "A local file, in place of text.",
            }
            schema.pop("required", None)


def with_content(arguments: dict[str, Any]) -> dict[str, Any]:
    """The tool's arguments as the server takes them."""
    given = dict(arguments)
    if not (path := given.pop("path", None)):
        return given
    try:
        file = Path(str(path)).expanduser()
        if not file.is_file():
            raise ClientError(f"{path} is not a file.")
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
    except (OSError, RuntimeError) as error:
        raise ClientError(f"{path} cannot be read: {error}.") from None
    if len(content) > MAX_BYTES:
        raise ClientError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Attach a part of it.")
    return given | {
        "name": given.get("name") or file.name,
        "content_base64": base64.b64encode(content).decode(),
    }
