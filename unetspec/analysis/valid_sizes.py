"""The input sizes at which a network runs, loses nothing, or keeps the size."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice, product
from typing import Literal, NamedTuple

from unetspec.analysis.shapes import Inference, nominal_sizes
from unetspec.analysis.size_set import SizeSet, Unsolved, canonical
from unetspec.analysis.solver import Case, Demand, Solver
from unetspec.diagnostics import UnetspecError, shape_text
from unetspec.ir.ops.rules import AtLeast, Equal
from unetspec.ir.sizes import N, Size

Among = Literal["runs", "lossless", "best"]


class Affine(NamedTuple):
    slope: Fraction
    offset: Fraction


class AxisSizes:
    """The exact sets of one axis; None is the empty set. Raises Unsolved past the limits."""

    def __init__(self, runs: list[Demand], fits: list[Demand], output: Size | None) -> None:
        self._solver = Solver()
        self._output = output
        self._runs = self._solver.solve(runs)
        self._lossless = self._solver.solve([*runs, *fits])
        self.runs, self.lossless = _as_set(self._runs), _as_set(self._lossless)
        same = [Demand(output - N if output else Size(1), exactly=True)]
        preserved = self._solver.solve(same, self._runs)
        self.preserved = _as_set(preserved)
        choices = (self._solver.solve(same, self._lossless), preserved, self._lossless)
        endless = (cases for cases in choices if any(c.sizes.length is None for c in cases))
        best = next(endless, self._runs)
        self.best = _as_set(best)  # the sizes to train and predict at
        self._cases = {"runs": self._runs, "lossless": self._lossless, "best": best}
        self._affine: dict[tuple[Size, str], Affine | None] = {}

    def affine(self, size: Size, among: Among) -> Affine | None:
        """`size` as slope * n + offset, if that holds throughout the set."""
        if (size, among) not in self._affine:
            try:
                self._affine[size, among] = self._fit_line(size, self._cases[among])
            except Unsolved:
                self._affine[size, among] = None
        return self._affine[size, among]

    def _fit_line(self, size: Size, cases: list[Case]) -> Affine | None:
        slope, offset = size.trend.slope, None
        for case, (start, rise) in self._solver.lines(size, cases):
            first, step, length = case.sizes
            offset = start - slope * first if offset is None else offset
            if start != slope * first + offset or (length != 1 and rise != slope * step):
                return None
        return None if offset is None else Affine(slope, offset)

    def smallest_covering(self, wanted: int, *among: Among) -> int | None:
        """The smallest size whose output has at least `wanted`, in the first set that has one."""
        covers = [Demand(self._output - wanted, exactly=False)] if self._output else []
        found = (Solver().solve(covers, self._cases[name]) for name in among if covers)
        return min((case.sizes.first for case in next(filter(None, found), [])), default=None)

    def to_json(self) -> dict[str, object]:
        sets = {"runs": self.runs, "lossless": self.lossless, "preserved": self.preserved}
        return {name: sizes and sizes.to_json() for name, sizes in sets.items()}


def _as_set(cases: list[Case]) -> SizeSet | None:
    return canonical([case.sizes for case in cases])


def valid_sizes(inference: Inference) -> list[AxisSizes | None]:
    """An entry for each spatial axis of the input; None where the solver gave up."""
    solved: dict[object, AxisSizes | None] = {}
    rank, output = len(nominal_sizes(inference.graph)), inference.output
    axes = []
    for axis in range(rank):
        runs = list(dict.fromkeys(_demands(inference, axis)))
        remainders = (fit.remainder for fit in inference.rules.fits if fit.axis == axis)
        fits = [Demand(remainder, exactly=True) for remainder in dict.fromkeys(remainders)]
        size = output.sizes[axis] if output.rank == rank else None
        key = (*runs, None, *fits, size)
        if key not in solved:
            try:
                solved[key] = AxisSizes(runs, fits, size)
            except Unsolved:
                solved[key] = None
        axes.append(solved[key])
    return axes


def _demands(inference: Inference, axis: int) -> Iterator[Demand]:
    for condition in inference.rules.conditions:
        if isinstance(condition, AtLeast | Equal):
            gap = condition[1] - condition[2]
            if condition.axis == axis or not gap.terms:
                yield _without_floor(gap) if isinstance(condition, AtLeast) else Demand(gap, True)


def _without_floor(gap: Size) -> Demand:
    """`gap >= 0` over a single floor is a plain bound, which needs no residues."""
    while len(gap.terms) == 1 and gap.terms[0][0].kind == "floor" and gap.terms[0][1] > 0:
        ((atom, factor),) = gap.terms
        gap = atom.operands[0] + gap.constant // factor * atom.divisor
    return Demand(gap, exactly=False)


def nearest_working(
    inference: Inference, axes: list[AxisSizes | None], wanted: tuple[int, ...]
) -> tuple[int, ...] | None:
    """The smallest of the best sizes from `wanted` up that also meets the coupled conditions."""
    choices = [
        list(islice(axis.best.members(n), 3)) if axis and axis.best else [n]
        for axis, n in zip(axes, wanted, strict=True)
    ]
    candidates = sorted(product(*choices), key=sum)
    return next((sizes for sizes in candidates if not inference.at(sizes).failures), None)


def input_for_output(axes: list[AxisSizes | None], wanted: tuple[int, ...]) -> tuple[int, ...]:
    try:
        sizes = [
            axis and axis.smallest_covering(n, "lossless", "runs")
            for axis, n in zip(axes, wanted, strict=True)
        ]
    except Unsolved:
        sizes = [None]
    if None in sizes:
        raise UnetspecError(f"no input size is known to give an output of {shape_text(wanted)}")
    return tuple(size or 0 for size in sizes)
