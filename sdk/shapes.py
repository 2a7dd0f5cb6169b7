"""The type of a JSON object, without the time that importing `typing` takes."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Json = dict[str, "Any"]
