"""The Python SDK's answer types and typed methods."""

import json
import keyword
import subprocess
import sys
import textwrap
from dataclasses import replace

from codegen.contract import NOTICE, Contract, Field, Language, Operation, type_name

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_STORED = Language(_SCALARS, "Any", "list[{}]", "dict[str, {}]", lambda values: f"Literal{values!r}")
_ANSWER = replace(_STORED, reference="t.{}", array="builtins.list[{}]")
_ARGUMENT = replace(
    _ANSWER,
    scalars=_SCALARS | {"date-time": "str | datetime", "number": "float | Decimal"},
    array="Sequence[{}]",
    mapping="Mapping[str, {}]",
)


def types(contract: Contract) -> str:
    lines = [f'"""The shapes of answers and nested inputs. {NOTICE}"""', "from __future__ import annotations"]
    lines.append("from typing import Any, Literal, NotRequired, TypeAlias, TypedDict")
    inputs = {type_name(operation.input.get("$ref", "")) for operation in contract.operations}
    for reference, schema in contract.schemas.items():
        name, fields = type_name(reference), contract.fields(schema)
        if name in inputs and f'/{reference}"' not in json.dumps(contract.schemas):
            continue
        spelt = {field.name: _key(field) for field in fields}
        if not fields:
            lines.append(f"{name}: TypeAlias = {_STORED.spell(schema)!r}")
        elif any(keyword.iskeyword(key) or not key.isidentifier() for key in spelt):
            lines.append(f"{name} = TypedDict({name!r}, {spelt!r})")
        else:
            lines += [f"class {name}(TypedDict):", *(f"    {key}: {kind}" for key, kind in spelt.items())]
    return _tidy(lines)


def methods(contract: Contract) -> str:
    lines = [
        f'"""One typed method for each operation. {NOTICE}"""',
        "from __future__ import annotations",
        "import builtins",
        "from collections.abc import Mapping, Sequence",
        "from datetime import datetime",
        "from decimal import Decimal",
        "from typing import TYPE_CHECKING, Any, Literal",
        "from towline.sdk.drive import Driver, Flow, driven",
        "from towline.sdk.session import Group, Session",
        "if TYPE_CHECKING:\n    from towline.sdk.generated import types as t",
    ]
    for group, operations in contract.groups().items():
        lines += [f"class {group.title()}(Group[Driver]):", *(_method(contract, each) for each in operations)]
    lines.append("class Operations(Session[Driver]):")
    for group in contract.groups():
        lines.append(f"    @property\n    def {group}(self) -> {group.title()}[Driver]:")
        lines.append(f"        return {group.title()}(self)")
    return _tidy(lines)


def _key(field: Field) -> str:
    return _STORED.spell(field.schema) if field.required else f"NotRequired[{_STORED.spell(field.schema)}]"


def _safe(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _method(contract: Contract, operation: Operation) -> str:
    fields = contract.fields(operation.input)
    parameters = ["self", "*"] if fields else ["self"]
    for field in fields:
        spelt = _ARGUMENT.spell(field.schema)
        optional = f"{spelt.removesuffix(' | None')} | None = None"
        parameters.append(f"{_safe(field.name)}: {spelt if field.required else optional}")
    arguments = ", ".join(f"{field.name!r}: {_safe(field.name)}" for field in fields)
    summary = "\n".join(textwrap.wrap(" ".join(operation.description.split()), 94, subsequent_indent=" " * 8))
    return (
        f"    @driven\n    def {_safe(operation.verb)}({', '.join(parameters)})"
        f" -> Flow[{_ANSWER.spell(operation.output)}]:\n"
        f'        """{summary}"""\n'
        f"        return self.request({operation.name!r}, {{{arguments}}})"
    )


def _tidy(lines: list[str]) -> str:
    text = "\n".join(lines)
    for step in (["format"], ["check", "--fix-only"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--quiet", "--stdin-filename", "sdk/generated/any.py"]
        text = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    return text
