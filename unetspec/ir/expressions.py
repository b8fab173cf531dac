"""Arithmetic on params: its tree, its parser and its exact evaluation."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

from unetspec.ir import limits

Number = int | Fraction


class ExpressionError(ValueError):
    """Text that is not arithmetic, or arithmetic that has no result."""


@dataclass(frozen=True)
class Param:
    name: str
    of_spec: bool = False  # a block's own param may shadow the spec's


@dataclass(frozen=True)
class Operation:
    symbol: str
    operands: tuple["Expression", ...]

    @cached_property
    def length(self) -> int:
        return 1 + sum(o.length if isinstance(o, Operation) else 1 for o in self.operands)


Expression = Number | Param | Operation

PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "//": 2}
_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": Fraction,
    "//": operator.floordiv,
    "min": min,
    "max": max,
}
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[A-Za-z_]\w*|//|\S", re.ASCII)
_SANE_NUMBER = re.compile(r"[\d.]{1,30}([eE][-+]?\d{1,2})?")


def calculate(symbol: str, operands: list[Number]) -> Number:
    try:
        return _bounded(_FUNCTIONS[symbol](*operands))
    except ZeroDivisionError:
        raise ExpressionError("it divides by zero") from None


def _bounded(number: Number) -> Number:
    if (
        not -limits.MAGNITUDE <= number <= limits.MAGNITUDE
        or number.denominator > limits.MAGNITUDE**6
    ):
        raise ExpressionError("the number is out of range")
    return number.numerator if number.denominator == 1 else number


def combine(symbol: str, *operands: Expression) -> Expression:
    """An operation, or its result where every operand is a number."""
    numbers = [o for o in operands if isinstance(o, Number)]
    if len(numbers) == len(operands):
        return calculate(symbol, numbers)
    return Operation(symbol, operands)


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    tokens = _TOKEN.findall(text.replace("−", "-"))
    if len(tokens) > limits.EXPRESSION_TOKENS:
        raise ExpressionError(f"it has more than {limits.EXPRESSION_TOKENS} terms and signs")
    parser = _Parser(tokens)
    expression = parser.expression()
    parser.expect("")
    return expression


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self.ahead = ["", *reversed(tokens)]

    def expect(self, token: str) -> None:
        if self.ahead[-1] != token:
            raise self.surprise()
        self.ahead.pop()

    def accept(self, token: str) -> bool:
        return self.ahead[-1] == token and bool(self.ahead.pop())

    def surprise(self) -> ExpressionError:
        token = self.ahead[-1]
        return ExpressionError(f"`{token[:20]}` is out of place" if token else "it ends too early")

    def expression(self, weakest: int = 1) -> Expression:
        left = self.operand()
        while PRECEDENCE.get(self.ahead[-1], 0) >= weakest:
            symbol = self.ahead.pop()
            left = combine(symbol, left, self.expression(PRECEDENCE[symbol] + 1))
        return left

    def operand(self) -> Expression:
        if self.accept("-"):
            return combine("*", -1, self.operand())
        if self.accept("+"):
            return self.operand()
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        token = self.ahead[-1]
        if token.isascii() and token.isidentifier():
            self.ahead.pop()
            return self.call(token) if self.accept("(") else Param(token)
        if not (token.isascii() and token.lstrip(".")[:1].isdigit()):
            raise self.surprise()
        if not _SANE_NUMBER.fullmatch(token):
            raise ExpressionError("the number is out of range")
        return _bounded(Fraction(self.ahead.pop()))

    def call(self, function: str) -> Expression:
        if function not in ("min", "max"):
            raise ExpressionError(f"the only functions are `min` and `max`, not `{function[:20]}`")
        operands = [self.expression()]
        while self.accept(","):
            operands.append(self.expression())
        self.expect(")")
        return combine(function, *operands) if len(operands) > 1 else operands[0]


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
