"""Formulas in params, tidied and printed as Python."""

from collections.abc import Callable, Iterable

from unetspec.backends.code import literal
from unetspec.ir.expressions import PRECEDENCE, Expression, Number, Operation, Param, combine


def substitute(expression: Expression, value_of: Callable[[Param], Expression]) -> Expression:
    if isinstance(expression, Operation):
        operands = [substitute(operand, value_of) for operand in expression.operands]
        changed = combine(expression.symbol, *operands)
        return expression if changed == expression else total([(changed, 1)])
    return value_of(expression) if isinstance(expression, Param) else expression


def total(parts: Iterable[tuple[Expression, Number]]) -> Expression:
    """The sum of each expression times its factor, with like terms collected."""
    factors: dict[Expression, Number] = {}
    waiting = list(parts)[::-1]
    while waiting:
        part, factor = waiting.pop()
        symbol, (a, b) = (
            (part.symbol, part.operands[:2]) if isinstance(part, Operation) else ("", (0, 0))
        )
        if symbol in ("+", "-"):
            waiting += [(b, factor if symbol == "+" else -factor), (a, factor)]
        elif symbol == "*" and isinstance(b, Number):
            waiting.append((a, factor * b))
        elif symbol == "*" and isinstance(a, Number):
            waiting.append((b, factor * a))
        elif isinstance(part, Number):
            factors[1] = factors.get(1, 0) + part * factor
        else:
            factors[part] = factors.get(part, 0) + factor
    result: Expression = 0
    for part, factor in sorted(factors.items(), key=lambda item: (item[1] < 0, item[0] == 1)):
        if factor:
            size = -factor if result and factor < 0 else factor
            term = part if size == 1 else combine("*", part, size)
            result = combine("+" if factor > 0 else "-", result, term) if result else term
    return result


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
