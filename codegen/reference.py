"""The reference page."""

import json

from codegen.contract import NOTICE, Contract, Field, Language, Schema, type_name

_WORDS = Language(
    {name: name for name in ("string", "integer", "number", "boolean", "null")} | {"date-time": "time"},
    "any",
    "list of {}",
    "map of {}",
    lambda values: " | ".join(f"`{json.dumps(value)}`" for value in values),
    "[{0}](#{0})",
)
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "over {}",
    "maximum": "at most {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} items",
}


def page(contract: Contract) -> str:
    lines = [
        "# Operations",
        f"<!-- {NOTICE} -->",
        "Each operation is `POST /v1/<name>` with a JSON object. [The HTTP API](api.md) covers tokens, "
        "idempotency and failures. An input marked `?` is optional.",
    ]
    for operation in contract.operations:
        who = ", ".join(f"{role}s" for role in operation.roles)
        notes = [f"For {who}."]
        notes += ["A token must name an identity."] * operation.needs_identity
        notes += [f"MCP tool `{operation.tool}`."] * bool(operation.tool)
        notes.append(f"Answers {_spell(operation.output)}.")
        lines += [f"## {operation.name}", operation.description, " ".join(notes)]
        lines += _table("Input", contract.fields(operation.input))
    lines.append("# Shapes")
    outputs = json.dumps([contract.schemas, [operation.output for operation in contract.operations]])
    for name, schema in contract.schemas.items():
        if f'/{name}"' in outputs:
            lines.append(f'### <a id="{type_name(name)}"></a>{type_name(name)}')
            lines += [schema["description"]] if "description" in schema else []
            lines += _table("Field", contract.fields(schema)) or [_spell(schema)]
    return "\n\n".join(lines) + "\n"


def _spell(schema: Schema) -> str:
    return _WORDS.spell(schema).replace(" | ", " or ")


def _table(heading: str, fields: list[Field]) -> list[str]:
    rows = [f"| {heading} | Type | Meaning |", "|---|---|---|"]
    for field in fields:
        first = field.schema.get("anyOf", [field.schema])[0]
        facts = [_spell(field.schema).removesuffix("" if field.required else " or null")]
        facts += [
            text.format(f"{first[key]:,.15g}")
            for key, text in _BOUNDS.items()
            if 0 < first.get(key, 0) < 1e15
        ]
        if not field.required and field.schema.get("default") not in (None, [], {}, ""):
            facts.append(f"default `{json.dumps(field.schema['default'])}`")
        meaning = field.description.replace("|", "\\|")
        rows.append(f"| `{field.name}{'' if field.required else '?'}` | {', '.join(facts)} | {meaning} |")
    return ["\n".join(rows)] if fields else []
