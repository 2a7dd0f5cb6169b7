"""Shortens a tool's input schema, which a model pays for in every request.

Every parameter stays, with its type and choices. The limits go: the server checks them, and names one
that a call breaks.
"""

from collections.abc import Collection
from typing import Any

Schema = dict[str, Any]

_KEPT = ("type", "description", "required", "enum", "const", "$ref")


def shorten(schema: Schema, self_evident: Collection[str]) -> Schema:
    """The parameters named in `self_evident` lose their descriptions."""
    return _Shortener(schema, self_evident).run()


class _Shortener:
    def __init__(self, schema: Schema, self_evident: Collection[str]) -> None:
        self._schema, self._self_evident = schema, self_evident
        self._definitions: Schema = schema.get("$defs", {})
        self._said: set[str] = set()
        self._shared: Schema = {}

    def run(self) -> Schema:
        short = self._part(self._schema)
        short.pop("description", None)
        return short | ({"$defs": self._shared} if self._shared else {})

    def _part(self, schema: Schema, name: str = "") -> Schema:
        short = {key: schema[key] for key in _KEPT if key in schema}
        description = " ".join(short.pop("description", "").split())
        if description and description not in self._said and name not in self._self_evident:
            self._said.add(description)
            short["description"] = description
        if schema.get("default") and "const" not in schema and not isinstance(schema["default"], list):
            short["default"] = schema["default"]
        if "enum" in schema and str(self._schema).count(str(schema["enum"])) > 2 and len(schema["enum"]) > 4:
            # A long list of choices that recurs is written once.
            shared: Schema = {key: short.pop(key) for key in ("type", "enum") if key in short}
            name = next((key for key, part in self._shared.items() if part == shared), name)
            if self._shared.setdefault(name, shared) == shared:
                return short | {"$ref": f"#/$defs/{name}"}
            short |= shared
        if "properties" in schema:
            short["properties"] = {key: self._part(part, key) for key, part in schema["properties"].items()}
        if "items" in schema:
            short["items"] = self._part(schema["items"])
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return self._either(options) | short
        if "$ref" in short:
            return self._referred(short.pop("$ref")) | short
        return short

    def _referred(self, reference: str) -> Schema:
        """A definition that is used once goes where it is used."""
        name = reference.rpartition("/")[2]
        if str(self._schema).count(repr(reference)) == 1:
            return self._part(self._definitions[name])
        if name not in self._shared:
            # Reserved first, since a definition may refer to itself.
            self._shared[name] = {}
            self._shared[name] = self._part(self._definitions[name])
        return {"$ref": reference}

    def _either(self, options: list[Schema]) -> Schema:
        """Null is left out, as it says no more than leaving the parameter out."""
        parts = [self._part(_undescribed(option)) for option in options if option.get("type") != "null"]
        if len(parts) == 1:
            return parts[0]
        plain = [part["type"] for part in parts if part.keys() == {"type"} and isinstance(part["type"], str)]
        others = [part for part in parts if part.keys() != {"type"} or part["type"] not in plain]
        if "number" in plain and "integer" in plain:
            plain.remove("integer")
        merged = [{"type": plain if len(plain) > 1 else plain[0]}] if plain else []
        return {"anyOf": merged + others} if others else merged[0]


def _undescribed(option: Schema) -> Schema:
    return {key: value for key, value in option.items() if key != "description"}
