"""The TypeScript package's types and tool definitions."""

import json

from codegen.contract import NOTICE, Contract, Language, type_name
from towline.core.query.language.definitions import definitions

_TYPES = Language(
    {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"},
    "unknown",
    "Array<{}>",
    "Record<string, {}>",
    lambda values: " | ".join(map(json.dumps, values)),
)


def module(contract: Contract) -> str:
    lines = [f"// {NOTICE}"]
    for name, schema in contract.schemas.items():
        if fields := contract.fields(schema):
            lines.append(f"\nexport interface {type_name(name)} {{")
            for field in fields:
                lines += _comment(field.description)
                lines.append(f"  {field.name}{'' if field.required else '?'}: {_TYPES.spell(field.schema)};")
            lines.append("}")
        else:
            lines.append(f"\nexport type {type_name(name)} = {_TYPES.spell(schema)};")
    lines.append("\nexport interface Operations {")
    for operation in contract.operations:
        shapes = f"input: {_TYPES.spell(operation.input)}; output: {_TYPES.spell(operation.output)}"
        lines += [*_comment(operation.description), f'  "{operation.name}": {{ {shapes} }};']
    lines.append("}\n\nexport const toolDefinitions = {")
    operation_of = {operation.tool: operation.name for operation in contract.operations}
    for tool in definitions("schema"):
        lines.append(f"  {tool['name']}: {json.dumps(tool | {'operation': operation_of[tool['name']]})},")
    return "\n".join([*lines, "} as const;\n"])


def _comment(text: str) -> list[str]:
    return [f"  /** {' '.join(text.split()).replace('*/', '* /')} */"] if text else []
