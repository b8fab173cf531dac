"""Follows a network's sizes at many input sizes at once.

Source code computes crops and pads from shapes. Its arithmetic is repeated here on arrays with
one value for each probed input size, which tells a constant from "the size of that row".
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from unetspec.importers.draft import Misfit, Unsupported
from unetspec.ir.arguments import Dimensions
from unetspec.ir.ops.rules import AtLeast, Condition, Equal
from unetspec.ir.sizes import Size, SizesAt

Extent = Any  # a number, or an array with one for each probe
PROBES = 8193
PACES = (1, 7, 11)  # the axes grow unequally, so that no one is taken for another
FIRST_UNKNOWN, APART = 256, 4608


def at_each(sizes: Extent) -> SizesAt:
    return SizesAt(sizes, lambda values: reduce(np.minimum, values))


class Probes:
    def __init__(self, sizes: Dimensions, open_sizes: bool) -> None:
        """The first probe is at `sizes`. With `open_sizes` false it is the only one."""
        steps = np.arange(PROBES if open_sizes or None in sizes else 1)
        inputs: list[Extent] = [
            FIRST_UNKNOWN + APART * axis + steps
            if n is None
            else n + PACES[axis] * steps * open_sizes
            for axis, n in enumerate(sizes)
        ]
        self._axes = [*map(at_each, inputs)]
        self._axes += [SizesAt(None)] * (len(PACES) - len(sizes))
        self._valid = np.ones(len(steps), bool)
        self._given = None not in sizes

    def extent(self, axis: int, size: Size) -> Extent:
        return self._axes[axis](size)

    def require(self, conditions: Sequence[Condition]) -> None:
        """Drops the probes at which the network does not run."""
        for condition in conditions:
            if isinstance(condition, AtLeast | Equal):
                a, b = (self.extent(condition.axis, size) for size in condition[1:3])
                valid = self._valid & (a == b if isinstance(condition, Equal) else a >= b)
                if not (valid[0] if self._given else valid.any()):
                    raise Misfit(f"sizes {self.example(a)} and {self.example(b)} do not fit")
                self._valid = valid

    def same(self, a: Extent, b: Extent) -> bool:
        return self.always(np.equal(a, b))

    def always(self, truth: Extent) -> bool:
        return bool(np.all(truth | ~self._valid))

    def example(self, extent: Extent) -> Any:
        """At the first probe at which the network runs."""
        values = np.ravel(extent)
        return values[self._valid.argmax() if len(values) > 1 else 0].item()

    def is_constant(self, *extents: Extent) -> bool:
        return all(self.same(extent, self.example(extent)) for extent in extents)

    def constant(self, extent: Extent) -> Any:
        if not self.is_constant(extent):
            raise Unsupported("one of its arguments depends on the input's size")
        return self.example(extent)
