"""Finds every n at which formulas in n meet their conditions, by refining congruences.

A case is a progression of n on which each atom met so far is linear in the progression's index.
A floor splits a case by residue, a minimum splits it where the lines cross, and a condition
narrows it.
"""

from collections.abc import Iterable, Iterator
from math import gcd
from typing import NamedTuple

from unetspec.analysis.size_set import Progression, Unsolved
from unetspec.ir.sizes import Atom, Size

LONGEST_PERIOD = 2**16
DEEPEST_FORMULA = 200
MOST_STEPS = 400_000


class Demand(NamedTuple):
    """`size` is zero if `exactly`, or else at least zero."""

    size: Size
    exactly: bool


class Line(NamedTuple):
    start: int
    rise: int


class Case(NamedTuple):
    sizes: Progression
    lines: dict[Atom, Line]

    def part(self, skip: int, every: int = 1, stop: int | None = None) -> "Case | None":
        """The members at index skip, skip + every, …, below index `stop`."""
        first, step, length = self.sizes
        ends = [end for end in (length, stop) if end is not None]
        kept = -((skip - min(ends)) // every) if ends else None
        if kept is not None and kept <= 0:
            return None
        stretch = 0 if kept == 1 else every  # one size needs no further splitting
        lines = {
            atom: Line(start + rise * skip, rise * stretch)
            for atom, (start, rise) in self.lines.items()
        }
        return Case(Progression(first + step * skip, step * every, kept), lines)

    def where_not_negative(self, line: Line) -> "Case | None":
        start, rise = line
        if rise > 0:
            return self if start >= 0 else self.part(-(start // rise))
        if start < 0:
            return None
        return self.part(0, stop=start // -rise + 1) if rise else self

    def where_zero(self, line: Line) -> "Case | None":
        if not line.rise:
            return None if line.start else self
        index, remainder = divmod(-line.start, line.rise)
        return None if remainder or index < 0 else self.part(index, stop=index + 1)


class _Split(Exception):
    def __init__(self, parts: Iterable[Case | None]) -> None:
        self.parts = parts


class Solver:
    """Raises Unsolved past its limits, which all of its calls share."""

    def __init__(self) -> None:
        self.steps = 0

    def solve(self, demands: Iterable[Demand], within: list[Case] | None = None) -> list[Case]:
        cases = [Case(Progression(1), {})] if within is None else within
        # Short periods first: they rule most residues out before those multiply.
        for size, exactly in sorted(dict.fromkeys(demands), key=lambda demand: demand.size.period):
            narrow = Case.where_zero if exactly else Case.where_not_negative
            narrowed = (narrow(case, line) for case, line in self.lines(size, cases))
            cases = [case for case in narrowed if case]
        return cases

    def lines(self, size: Size, cases: list[Case]) -> Iterator[tuple[Case, Line]]:
        """Splits the cases until `size` is linear on each."""
        if size.depth > DEEPEST_FORMULA:
            raise Unsolved
        waiting = list(cases)
        while waiting:
            case = waiting.pop()
            self._spend(1)
            try:
                yield case, self._line(size, case)
            except _Split as split:
                for part in split.parts:
                    self._spend(1 + len(case.lines) // 4)
                    waiting += [part] if part else []

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise Unsolved

    def _line(self, size: Size, case: Case) -> Line:
        start, rise = size.constant, 0
        for atom, factor in size.terms:
            line = case.lines.get(atom)
            if line is None:
                line = case.lines[atom] = self._atom(atom, case)
            start, rise = start + factor * line.start, rise + factor * line.rise
        return Line(start, rise)

    def _atom(self, atom: Atom, case: Case) -> Line:
        first, step, length = case.sizes
        if atom.kind == "n":
            return Line(first, 0 if length == 1 else step)
        a, *other = (self._line(operand, case) for operand in atom.operands)
        if atom.kind == "floor":
            ways = atom.divisor // gcd(a.rise, atom.divisor)
            if ways == 1:
                return Line(a.start // atom.divisor, a.rise // atom.divisor)
            if length is None and step * ways > LONGEST_PERIOD:
                raise Unsolved
            raise _Split(case.part(skip, ways) for skip in range(min(ways, length or ways)))
        (b,) = other
        a_wins = case.where_not_negative(Line(b.start - a.start, b.rise - a.rise))
        b_wins = case.where_not_negative(Line(a.start - b.start - 1, a.rise - b.rise))
        if a_wins and b_wins:
            raise _Split([a_wins, b_wins])
        return a if a_wins else b
