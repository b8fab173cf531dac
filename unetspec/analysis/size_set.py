"""A set of sizes in its one canonical form, and how people read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import lcm
from typing import NamedTuple

from unetspec.diagnostics import listed

WIDEST_PATTERN = 2**22
MOST_LISTED = 2**16


class Unsolved(Exception):
    """The answer is past the solver's limits."""


class Progression(NamedTuple):
    """first, first + step, …, with `length` members or without end."""

    first: int
    step: int = 1
    length: int | None = None

    @property
    def last(self) -> int | None:
        return None if self.length is None else self.first + self.step * (self.length - 1)


@dataclass(frozen=True)
class SizeSet:
    """`also`, and each n from `min` to `max` whose remainder by `period` is in `residues`."""

    min: int
    max: int | None
    period: int
    residues: tuple[int, ...]
    also: tuple[int, ...] = ()

    def __contains__(self, n: int) -> bool:
        regular = self.min <= n <= (self.max or n) and n % self.period in self.residues
        return regular or n in self.also

    def at_least(self, n: int) -> int | None:
        """The smallest member from n up."""
        start = max(n, self.min)
        regular = start + min((residue - start) % self.period for residue in self.residues)
        found = [regular] if regular <= (self.max or regular) else []
        return min([*found, *(member for member in self.also if member >= n)], default=None)

    def at_most(self, n: int) -> int | None:
        """The largest member up to n."""
        start = min(n, self.max or n)
        regular = start - min((start - residue) % self.period for residue in self.residues)
        found = [regular] if regular >= self.min else []
        return max([*found, *(member for member in self.also if member <= n)], default=None)

    def around(self, n: int) -> list[int]:
        return sorted({size for size in (self.at_most(n), self.at_least(n)) if size})

    def members(self, start: int = 1) -> Iterator[int]:
        while member := self.at_least(start):
            yield member
            start = member + 1

    @property
    def rule(self) -> str:
        if self.min == self.max:
            return f"only {self.min}"
        if self.period == 1:
            return f"all from {self.min}" + (f" to {self.max}" if self.max else "")
        if len(self.residues) > 1:
            return f"{self.period}k + {{{listed(self.residues, 'or', most=6)}}}"
        return f"{self.period}k" + (f" + {self.residues[0]}" if self.residues[0] else "")

    def __str__(self) -> str:
        text = self.rule
        if self.period > 1:
            *first, more = [*islice(self.members(self.min), 4), None][:4]
            end = [] if more is None else ["…", self.max]
            text += ": " + ", ".join(str(item) for item in (*first, *end) if item)
        return text + (f"; also {listed(self.also, most=6)}" if self.also else "")

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"residues": list(self.residues), "also": list(self.also)}


def canonical(parts: Sequence[Progression]) -> SizeSet | None:
    """The union of disjoint progressions, with the smallest period and then the lowest start."""
    if not parts:
        return None
    if len(parts) == 1:
        (part,) = parts
        step = 1 if part.length == 1 else part.step
        return SizeSet(part.first, part.last, step, (part.first % step,))
    lowest = min(part.first for part in parts)
    settled = max(part.last or part.first for part in parts) + 1
    endless = [part.step for part in parts if part.length is None]
    cycle = lcm(*endless) if endless else 0
    if settled + cycle - lowest > WIDEST_PATTERN:
        raise Unsolved
    member = bytearray(settled + cycle - lowest)
    for part in parts:
        where = slice(part.first - lowest, part.last and part.last - lowest + 1, part.step)
        member[where] = b"\1" * len(range(*where.indices(len(member))))
    if not endless:
        period = _shortest_period(member)
        return SizeSet(lowest, settled - 1, period, _residues(member[:period], lowest, period))
    tail = member[-cycle:]
    period = (tail + tail).find(tail, 1)
    residues = _residues(tail[:period], settled, period)
    gap = member.rfind(0)
    regular = frozenset(residues)
    while gap >= 0 and (member[gap] or (gap + lowest) % period not in regular):
        gap -= 1
    unbroken = SizeSet(lowest + gap + 1, None, period, residues)
    start = unbroken.at_least(1) or 0
    also = tuple(
        n
        for n in range(lowest, settled)
        if member[n - lowest] and (n < start or n % period not in regular)
    )
    if len(also) > MOST_LISTED:
        raise Unsolved
    return SizeSet(start, None, period, residues, also)


def _residues(pattern: bytearray, start: int, period: int) -> tuple[int, ...]:
    return tuple(sorted((start + index) % period for index, flag in enumerate(pattern) if flag))


def _shortest_period(pattern: bytearray) -> int:
    view = memoryview(pattern)
    return next(shift for shift in range(1, len(pattern) + 1) if pattern.startswith(view[shift:]))
