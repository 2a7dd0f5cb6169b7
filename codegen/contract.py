"""The OpenAPI document, in the shape that every generator wants."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from towline.adapters.http.openapi import document

Schema = dict[str, Any]

NOTICE = "Written by `make generate`: do not edit."


@dataclass(frozen=True)
class Field:
    name: str
    schema: Schema
    required: bool

    @property
    def description(self) -> str:
        return " ".join(self.schema.get("description", "").split())


@dataclass(frozen=True)
class Operation:
    name: str
    description: str
    kind: str
    roles: list[str]
    needs_identity: bool
    tool: str | None
    input: Schema
    output: Schema

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]

    @property
    def verb(self) -> str:
        return self.name.partition(".")[2].replace(".", "_")


class Contract:
    def __init__(self) -> None:
        openapi = document()
        self.schemas: dict[str, Schema] = openapi["components"]["schemas"]
        self.operations = [
            Operation(
                post["operationId"],
                post["description"],
                post["x-kind"],
                post["x-roles"],
                post["x-needs-identity"],
                post["x-tool"],
                post["requestBody"]["content"]["application/json"]["schema"],
                post["responses"]["200"]["content"]["application/json"]["schema"],
            )
            for post in (path["post"] for path in openapi["paths"].values())
        ]

    def groups(self) -> dict[str, list[Operation]]:
        return {name: list(members) for name, members in groupby(self.operations, lambda each: each.group)}

    def fields(self, schema: Schema) -> list[Field]:
        if "$ref" in schema:
            schema = self.schemas[schema["$ref"].rpartition("/")[2]]
        required = schema.get("required", ())
        return [Field(name, field, name in required) for name, field in schema.get("properties", {}).items()]


def type_name(reference: str) -> str:
    return "".join(filter(str.isalnum, reference.rpartition("/")[2]))


@dataclass(frozen=True)
class Language:
    """How one language spells JSON Schema's types."""

    scalars: dict[str, str]
    anything: str
    array: str
    mapping: str
    literal: Callable[[Any], str]
    reference: str = "{}"

    def spell(self, schema: Schema | bool) -> str:
        if not isinstance(schema, dict):
            return self.anything
        if "$ref" in schema:
            return self.reference.format(type_name(schema["$ref"]))
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return " | ".join(dict.fromkeys(map(self.spell, choices)))
        if "const" in schema or "enum" in schema:
            return self.literal(schema.get("enum") or [schema["const"]])
        match schema.get("type"):
            case "array":
                return self.array.format(self.spell(schema.get("items", True)))
            case "object":
                return self.mapping.format(self.spell(schema.get("additionalProperties", True)))
            case list(kinds):
                return " | ".join(self.spell(schema | {"type": kind}) for kind in kinds)
            case kind:
                return self.scalars.get(schema.get("format", "")) or self.scalars.get(
                    str(kind), self.anything
                )
