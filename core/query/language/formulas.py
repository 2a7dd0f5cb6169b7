"""Reads a named metric's arithmetic. It is only parsed, never evaluated as Python."""

import ast
from decimal import Decimal, InvalidOperation
from functools import lru_cache

Formula = str | Decimal | tuple[str, "Formula", "Formula"]
"""A field's name, a number, or a sign with its two sides."""

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


@lru_cache(maxsize=1_024)
def read_formula(text: str) -> Formula:
    text = " ".join(text.splitlines()).strip()

    def read(node: ast.expr) -> Formula:
        match node:
            case ast.BinOp() if type(node.op) in _SIGNS:
                return _SIGNS[type(node.op)], read(node.left), read(node.right)
            case ast.UnaryOp(op=ast.USub()):
                return "-", Decimal(0), read(node.operand)
            case ast.Name() | ast.Attribute():
                return ast.unparse(node)
            case ast.Constant(value=str(name)):
                return name
            case ast.Constant():
                return Decimal(ast.get_source_segment(text, node) or "")
        raise SyntaxError

    try:
        return read(ast.parse(text, mode="eval").body)
    except (SyntaxError, InvalidOperation):
        raise ValueError(
            "an expression is made of fields, numbers, + - * / and brackets; quote a name that has spaces"
        ) from None
