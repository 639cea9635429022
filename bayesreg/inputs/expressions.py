"""The arithmetic that a formula may do on columns. Nothing in a formula is ever run as Python."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

_OF_NUMPY = ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt", "square", "tanh")
_FUNCTIONS: dict[str, Any] = {name: getattr(np, name) for name in _OF_NUMPY} | {"I": operator.pos}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip


def evaluate(text: str, column: Callable[[str], Any]) -> Any:
    """The value of an expression, given a function from a column's name to its numbers."""
    quoted = re.findall(r"`([^`]*)`", text)
    names = {f"_quoted_{at}_": name for at, name in enumerate(quoted)}
    standins = iter(names)
    source = re.sub(r"`[^`]*`", lambda _: next(standins), text).replace("^", "**")

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float64(number)
            case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
                return column(names.get(name, name))  # a dot is part of a name, as in R
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                sides = value(left), value(right)
                return np.where(np.isnan(sides[0] + sides[1]), np.nan, _OPERATORS[type(op)](*sides))
            case ast.Call(function, [argument], []) if (
                name := ast.unparse(function).removeprefix("np.")
            ) in _FUNCTIONS:
                return _FUNCTIONS[name](value(argument))
        raise _not_allowed(text)

    try:
        with np.errstate(all="ignore"):  # NaN and infinity are reported with the term's name
            return value(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, OverflowError):
        raise _not_allowed(text) from None


def _not_allowed(text: str) -> ValueError:
    return ValueError(
        f"A formula cannot compute {text!r}. It allows arithmetic, comparisons with numbers, C() "
        f"for a factor, and the functions {', '.join(_FUNCTIONS)}. Add anything else to the table "
        "as a column."
    )
