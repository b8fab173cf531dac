"""The size of one axis, as an exact formula in the input's size `n`.

A size is a constant plus whole multiples of atoms. Atoms are interned and simplified as they
are made, so the many rows that keep a size share one formula.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from math import ceil, floor, gcd, lcm
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

AtomKind = Literal["n", "floor", "min"]


class Trend(NamedTuple):
    """A size grows as `slope * n`. With a `band`, it stays that close to the line for all n."""

    slope: Fraction
    band: tuple[Fraction, Fraction] | None


@dataclass(frozen=True, eq=False)
class Atom:
    kind: AtomKind
    operands: tuple[Size, ...]
    divisor: int
    trend: Trend
    period: int
    depth: int
    serial: int


@dataclass(frozen=True, slots=True)
class Size:
    constant: int
    terms: tuple[tuple[Atom, int], ...] = ()

    def __add__(self, other: Size | int) -> Size:
        if isinstance(other, int):
            return Size(self.constant + other, self.terms) if other else self
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        terms = sorted((t for t in factors.items() if t[1]), key=lambda t: t[0].serial)
        return Size(self.constant + other.constant, tuple(terms))

    def __sub__(self, other: Size | int) -> Size:
        return self + other * -1

    def __mul__(self, by: int) -> Size:
        return Size(self.constant * by, tuple((atom, f * by) for atom, f in self.terms if by))

    def __floordiv__(self, divisor: int) -> Size:
        quotient, remainder = divmod(self.constant, divisor)
        whole = Size(quotient, tuple((a, f // divisor) for a, f in self.terms if f % divisor == 0))
        rest = [(atom, factor) for atom, factor in self.terms if factor % divisor]
        if not rest:
            return whole
        common = gcd(divisor, *(factor for _, factor in rest))
        inner = Size(remainder // common, tuple((atom, f // common) for atom, f in rest))
        return whole + _floor(inner, divisor // common)

    def __mod__(self, divisor: int) -> Size:
        return self - self // divisor * divisor

    @property
    def period(self) -> int:
        """A step of n over which the size rises evenly."""
        return lcm(*(atom.period for atom, _ in self.terms))

    @property
    def depth(self) -> int:
        return max((atom.depth for atom, _ in self.terms), default=0)

    @property
    def trend(self) -> Trend:
        slope = sum((atom.trend.slope * factor for atom, factor in self.terms), Fraction(0))
        low = high = Fraction(self.constant)
        for atom, factor in self.terms:
            if atom.trend.band is None:
                return Trend(slope, None)
            ends = [end * factor for end in atom.trend.band]
            low, high = low + min(ends), high + max(ends)
        return Trend(slope, (low, high))


_serials = count()
_atoms: WeakValueDictionary[tuple[object, ...], Atom] = WeakValueDictionary()


def _atom(kind: AtomKind, operands: tuple[Size, ...], divisor: int, trend: Trend) -> Size:
    key = (kind, divisor, *((o.constant, *((a.serial, f) for a, f in o.terms)) for o in operands))
    atom = _atoms.get(key)
    if atom is None:
        period = lcm(*(operand.period for operand in operands))
        period *= (trend.slope * period).denominator
        depth = 1 + max((operand.depth for operand in operands), default=0)
        atom = _atoms[key] = Atom(kind, operands, divisor, trend, period, depth, next(_serials))
    return Size(0, ((atom, 1),))


def _floor(inner: Size, divisor: int) -> Size:
    (atom, factor), *others = inner.terms
    if not others and factor == 1 and atom.kind == "floor":
        return (atom.operands[0] + inner.constant * atom.divisor) // (atom.divisor * divisor)
    slope, band = inner.trend
    band = band and ((band[0] - divisor + 1) / divisor, band[1] / divisor)
    return _atom("floor", (inner,), divisor, Trend(slope / divisor, band))


def smaller(a: Size, b: Size) -> Size:
    slope, band = (a - b).trend
    if band and slope >= 0 and ceil(slope + band[0]) >= 0:
        return b
    if band and slope <= 0 and floor(slope + band[1]) <= 0:
        return a
    first, second = a.trend, b.trend
    if slope == 0 and first.band and second.band:
        band = min(first.band[0], second.band[0]), min(first.band[1], second.band[1])
    else:
        band = None
    return _atom("min", (a, b), 1, Trend(min(first.slope, second.slope), band))


N = _atom("n", (), 1, Trend(Fraction(1), (Fraction(0), Fraction(0))))
ONE = Size(1)


class SizesAt:
    """Evaluates formulas at one n. Asked in row order, it never recurses deeply."""

    def __init__(self, n: int | None, least: Callable[[list[int]], int] = min) -> None:
        self.n, self.least = n, least
        self._known: dict[Atom, int] = {}

    def get(self, size: Size) -> int | None:
        return None if self.n is None and size.terms else self(size)

    def __call__(self, size: Size) -> int:
        total = size.constant
        for atom, factor in size.terms:
            if atom not in self._known:
                values = [self(operand) for operand in atom.operands] or [
                    0 if self.n is None else self.n
                ]
                self._known[atom] = self.least(values) // atom.divisor
            total += factor * self._known[atom]
        return total
