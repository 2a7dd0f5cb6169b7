"""The OpenAPI document, from which the SDKs and the reference page are generated in turn."""

from importlib.metadata import version
from typing import Any, Literal

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from towline.core.app import registry
from towline.core.base.models import Output


class Failure(Output):
    status: Literal["error"]
    code: str
    message: str
    retryable: bool


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _header(name: str, description: str) -> dict[str, Any]:
    return {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}


def document() -> dict[str, Any]:
    operations = registry.operations
    wanted: list[tuple[str, JsonSchemaMode, TypeAdapter[Any]]] = [("", "serialization", TypeAdapter(Failure))]
    for name, operation in operations.items():
        wanted += [
            (name, "validation", TypeAdapter(operation.input)),
            (name, "serialization", operation.output),
        ]
    schemas, shared = TypeAdapter.json_schemas(wanted, ref_template="#/components/schemas/{model}")
    paths = {}
    for name, operation in operations.items():
        headers = [_header("Towline-Agent", "An identity of this token, from agents.register.")]
        if operation.kind == "write":
            headers.append(_header("Idempotency-Key", "Makes a repeat within 24 hours harmless."))
        paths[f"/v1/{name}"] = {
            "post": {
                "operationId": name,
                "description": operation.description,
                "tags": [name.partition(".")[0]],
                "x-kind": operation.kind,
                "x-roles": sorted(operation.roles),
                "x-needs-identity": operation.needs_identity,
                "x-tool": operation.tool,
                "parameters": headers,
                "requestBody": _json(schemas[name, "validation"]),
                "responses": {
                    "200": {"description": "An expected outcome.", **_json(schemas[name, "serialization"])},
                    "default": {"description": "A failure.", **_json(schemas["", "serialization"])},
                },
            }
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Towline", "version": version("towline")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
