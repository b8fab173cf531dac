"""Formulas in params, tidied and printed as Python."""

from collections.abc import Callable

from unetspec.backends.code import literal
from unetspec.ir.expressions import PRECEDENCE, Expression, Operation, Param, combine, total


def substitute(expression: Expression, value_of: Callable[[Param], Expression]) -> Expression:
    if isinstance(expression, Operation):
        operands = [substitute(operand, value_of) for operand in expression.operands]
        changed = combine(expression.symbol, *operands)
        return expression if changed == expression else total([(changed, 1)])
    return value_of(expression) if isinstance(expression, Param) else expression


def python(expression: Expression, name_of: Callable[[Param], str], weakest: int = 0) -> str:
    if isinstance(expression, Param):
        return name_of(expression)
    if not isinstance(expression, Operation):
        return literal(expression)
    if expression.symbol not in PRECEDENCE:
        return f"{expression.symbol}({', '.join(python(o, name_of) for o in expression.operands)})"
    strength = PRECEDENCE[expression.symbol]
    left, right = expression.operands
    text = (
        f"{python(left, name_of, strength)} {expression.symbol} "
        f"{python(right, name_of, strength + 1)}"
    )
    return f"({text})" if strength < weakest else text


def is_integral(expression: Expression, param_is_whole: Callable[[Param], bool]) -> bool:
    """Whether Python's own arithmetic gives an int."""
    if isinstance(expression, Operation):
        operands = (is_integral(operand, param_is_whole) for operand in expression.operands)
        return expression.symbol != "/" and all(operands)
    return (
        param_is_whole(expression) if isinstance(expression, Param) else isinstance(expression, int)
    )
