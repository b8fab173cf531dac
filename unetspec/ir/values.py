"""Evaluates written values against the params in scope."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from unetspec.diagnostics import Diagnostic, Span, SpecError, did_you_mean, listed
from unetspec.ir import expressions, limits
from unetspec.ir.expressions import Expression, ExpressionError, Number, Operation, Param
from unetspec.ir.written import Items, Scalar, Table, Written

LONGEST_FORMULA = 24
_AXIS_SEPARATOR = re.compile(r"×|(?:(?<=\d)|(?<=\d )|(?<=any)|(?<=any ))[xX](?= ?(?:\d|any))")
_COMMA_LIST = re.compile(r"\(([^()]*,[^()]*)\)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+|\d+(_\d{3})+")


class Value(NamedTuple):
    """`data` is a number, a word, None, a tuple of data, or a mapping of keys to Values."""

    data: object
    span: Span
    formula: Expression | None = None  # how generated code computes it from params
    roots: frozenset[str] = frozenset()  # the spec's params that it depends on
    origin: Span | None = None  # where a param's value was written
    size: int = 1


class Reported(Exception):
    """A value has an error, which is already on the list."""


@dataclass
class Ledger:
    """What all scopes of one elaboration share."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    fixed: set[str] = field(default_factory=set)  # params that generated code must bake in
    steps: int = 0

    def fail(self, diagnostic: Diagnostic) -> Reported:
        self.diagnostics.append(diagnostic)
        self.spend(20, diagnostic.span)
        return Reported()

    def spend(self, steps: int, span: Span) -> None:
        self.steps += steps
        if self.steps > limits.EXPANSION_STEPS:
            message = f"the spec expands to more than {limits.EXPANSION_STEPS:,} rows and values"
            raise SpecError([*self.diagnostics, Diagnostic("limit", message, span)])


class Scope:
    """Params by name. Those that are `pending` are evaluated when first asked for."""

    def __init__(
        self,
        ledger: Ledger,
        known: Mapping[str, Value | None],
        pending: Mapping[str, Written],
        outer: Scope | None = None,
    ) -> None:
        self.ledger, self.outer = ledger, outer
        self.known = dict(known)  # None marks a param with an error
        self.pending = pending
        self._open: list[str] = []

    def names(self) -> list[str]:
        return [*self.known, *self.pending, *(self.outer.names() if self.outer else ())]

    def lookup(self, name: str, span: Span) -> Value | None:
        # A default such as `width: width * 2` means the spec's param of that name.
        if self.outer and (self._open[-1:] == [name] or not self._declares(name)):
            return self.outer.lookup(name, span)
        if not self._declares(name):
            return None
        if name not in self.known:
            self._settle(name, span)
        value = self.known[name]
        if value is None:
            raise Reported
        return value

    def _declares(self, name: str) -> bool:
        return name in self.known or name in self.pending

    def _settle(self, name: str, span: Span) -> None:
        if name in self._open:
            raise self.ledger.fail(Diagnostic("recursion", f"`{name}` depends on itself", span))
        if len(self._open) >= limits.NESTING:
            message = f"params depend on each other more than {limits.NESTING} deep"
            raise self.ledger.fail(Diagnostic("limit", message, span))
        self._open.append(name)
        try:
            self._settle_what_it_names(self.pending[name])
            value = self.evaluate(self.pending[name])
            if self.outer is None and not value.roots:
                value = value._replace(formula=Param(name, of_spec=True), roots=frozenset([name]))
            self.known[name] = value
        except Reported:
            self.known[name] = None
        finally:
            self._open.pop()

    def _settle_what_it_names(self, written: Written) -> None:
        """Keeps the stack shallow, however params and parentheses are nested in each other."""
        waiting = [written]
        while waiting:
            item = waiting.pop()
            if isinstance(item, Scalar):
                for name in re.findall(r"(?<![\w.])[A-Za-z_]\w*", item.text or ""):
                    self.lookup(name, item.span)
            else:
                waiting.extend(item.items if isinstance(item, Items) else item.values.values())

    def evaluate(self, written: Written) -> Value:
        self.ledger.spend(1, written.span)
        if isinstance(written, Scalar):
            return self._scalar(written)
        if isinstance(written, Table):
            values = {key: self.evaluate(item) for key, item in written.values.items()}
            return self._compound(values, list(values.values()), written.span)
        return self._list([self.evaluate(item) for item in written.items], written.span)

    def _list(self, items: list[Value], span: Span) -> Value:
        return self._compound(tuple(item.data for item in items), items, span)

    def _compound(self, data: object, parts: list[Value], span: Span) -> Value:
        size = 1 + sum(part.size for part in parts)
        if size > limits.LIST_VALUES:
            message = f"this holds more than {limits.LIST_VALUES} values"
            raise self.ledger.fail(Diagnostic("limit", message, span))
        return Value(data, span, None, frozenset().union(*(p.roots for p in parts)), size=size)

    def _scalar(self, written: Scalar) -> Value:
        text, span = written.text, written.span
        if text is None:
            return Value(None, span)
        if text.isidentifier() and (value := self.lookup(text, span)):
            return value._replace(span=span, origin=value.origin or value.span)
        if axes := _axes(text):
            return self._list([self.evaluate(Scalar(axis, span)) for axis in axes], span)
        if text.isidentifier():
            return Value(text, span)
        try:
            plain = re.sub("[,_]", "", text) if _THOUSANDS.fullmatch(text) else text
            return self._arithmetic(expressions.parse(plain), span)
        except ExpressionError as error:
            message = f"cannot read `{text[:40]}`: {error}"
            raise self.ledger.fail(Diagnostic("bad-value", message, span, _hint(text))) from None

    def _arithmetic(self, expression: Expression, span: Span) -> Value:
        if isinstance(expression, Param):
            return self._operand(expression.name, span)
        if not isinstance(expression, Operation):
            return Value(expression, span)
        self.ledger.spend(1, span)
        operands = [self._arithmetic(operand, span) for operand in expression.operands]
        data = _elementwise(expression.symbol, [operand.data for operand in operands])
        roots = frozenset().union(*(operand.roots for operand in operands))
        formula = _formula(expression.symbol, operands) if isinstance(data, Number) else None
        if formula is None:
            self.ledger.fixed |= roots
        return Value(data, span, formula, roots, size=max(operand.size for operand in operands))

    def _operand(self, name: str, span: Span) -> Value:
        if value := self.lookup(name, span):
            return value
        raise self.ledger.fail(self.unknown_param(name, span))

    def unknown_param(self, name: str, span: Span) -> Diagnostic:
        names = dict.fromkeys(self.names())
        fallback = f"the params here are {listed(names)}" if names else "declare it under `params`"
        hint = did_you_mean(name, names) or fallback
        return Diagnostic("unknown-param", f"there is no param `{name[:40]}`", span, hint)


@lru_cache(maxsize=4096)
def _axes(text: str) -> tuple[str, ...]:
    """The parts of `3x3`, `3 × 3` or `(3, 3)`."""
    if bracketed := _COMMA_LIST.fullmatch(text):
        return tuple(part.strip() for part in bracketed[1].removesuffix(",").split(","))
    parts = _AXIS_SEPARATOR.split(text) if re.match(r"\d|any|.*×", text) else []
    return tuple(part.strip() for part in parts) if len(parts) > 1 else ()


def _hint(text: str) -> str | None:
    if re.fullmatch(r"\d+,\d+", text):
        return "write a decimal with a point, and a list in brackets"
    if re.fullmatch(r"\d+( +\d+)+", text):
        return "separate a list's items with commas"
    return "use straight quotes, or none" if re.search("[\u201c\u201d\u2018\u2019]", text) else None


def _elementwise(symbol: str, operands: list[object]) -> object:
    lengths = {len(operand) for operand in operands if isinstance(operand, tuple)}
    if len(lengths) > 1:
        raise ExpressionError("its lists differ in length")
    if lengths:
        return tuple(
            _elementwise(symbol, [o[index] if isinstance(o, tuple) else o for o in operands])
            for index in range(lengths.pop())
        )
    numbers = [operand for operand in operands if isinstance(operand, Number)]
    if len(numbers) < len(operands):
        raise ExpressionError("a param in it is not a number")
    return expressions.calculate(symbol, numbers)


def _formula(symbol: str, operands: list[Value]) -> Expression | None:
    parts = [o.data if o.formula is None else o.formula for o in operands]
    formula = expressions.combine(symbol, *(p for p in parts if isinstance(p, Expression)))
    if not isinstance(formula, Operation) or formula.length > LONGEST_FORMULA:
        return None
    # In floating point, flooring a fraction can land on the wrong side.
    inexact = _divides(formula) or not all(isinstance(o.data, int) for o in operands)
    return None if symbol == "//" and inexact else formula


def _divides(expression: Expression) -> bool:
    if isinstance(expression, Operation):
        return expression.symbol == "/" or any(map(_divides, expression.operands))
    return isinstance(expression, Number) and expression.denominator != 1
