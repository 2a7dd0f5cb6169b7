"""Shortens a tool's input schema, which a model pays for in every request.

Every parameter stays, with its type and choices. The limits go: the server checks them, and names one
that a call breaks.
"""

from collections.abc import Collection
from typing import Any

Schema = dict[str, Any]


def shorten(schema: Schema, self_evident: Collection[str]) -> Schema:
    """The parameters named in `self_evident` lose their descriptions."""
    definitions = schema.get("$defs", {})
    short = _part(schema, definitions)
    for name, parameter in short.get("properties", {}).items():
        description = schema["properties"][name].get("description")
        if description and name not in self_evident:
            parameter["description"] = " ".join(description.split())
    return short


def _part(schema: Schema, definitions: Schema) -> Schema:
    short: Schema = {key: schema[key] for key in ("type", "required", "enum", "const") if key in schema}
    if schema.get("default") and not isinstance(schema["default"], list):
        short["default"] = schema["default"]
    if "properties" in schema:
        short["properties"] = {name: _part(part, definitions) for name, part in schema["properties"].items()}
    if "items" in schema:
        short["items"] = _part(schema["items"], definitions)
    if "$ref" in schema:
        return _part(definitions[schema["$ref"].rpartition("/")[2]], definitions) | short
    if options := schema.get("anyOf") or schema.get("oneOf"):
        # Null says no more than leaving the parameter out.
        parts = [_part(option, definitions) for option in options if option.get("type") != "null"]
        return _either(parts) | short
    return short


def _either(parts: list[Schema]) -> Schema:
    if len(parts) == 1:
        return parts[0]
    if all(part.keys() == {"type"} and isinstance(part["type"], str) for part in parts):
        return {"type": [part["type"] for part in parts]}
    return {"anyOf": parts}
