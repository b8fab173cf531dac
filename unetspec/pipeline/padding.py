"""Pads an image to a size that the network takes, and lines the result up with it."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple

import numpy as np

from unetspec.analysis.measures import Measures
from unetspec.analysis.size_set import Unsolved
from unetspec.analysis.tiling import margin
from unetspec.analysis.valid_sizes import nearest_working
from unetspec.pipeline.arrays import Array, ArrayOps, Region, Tensor


class Frame(NamedTuple):
    """One axis. The network reads `padded` pixels, of which the image's start at `before`."""

    size: int
    padded: int
    outputs: int
    margin: Fraction  # where the output starts, in padded pixels
    jump: Fraction  # the size of an output pixel

    @property
    def before(self) -> int:
        # ceil(margin - 1/2), which the planner asks for too often to do it in fractions
        return max(
            -(
                (self.margin.denominator - 2 * self.margin.numerator)
                // (2 * self.margin.denominator)
            ),
            0,
        )

    @property
    def covered(self) -> int:
        """How many of an image's pixels one pass gives a result for."""
        return min(int(self.outputs * self.jump), self.padded)

    def outputs_over(self, pixels: slice, tile_start: int) -> Array:
        """The output under each pixel's centre, for a tile that starts at that padded pixel."""
        first = pixels.start + self.before + Fraction(1, 2) - self.margin - tile_start
        return _floors(first / self.jump, 1 / self.jump, pixels.stop - pixels.start)

    def pixels_under(self) -> Array:
        """The padded pixel under each output's centre; the earlier one at a tie."""
        return -_floors(-self.margin - self.jump / 2, -self.jump, self.outputs) - 1


def _floors(first: Fraction, step: Fraction, count: int) -> Array:
    unit = first.denominator * step.denominator
    return (int(first * unit) + np.arange(count) * int(step * unit)) // unit


def frames_at(
    measures: Measures, path: str, padded: tuple[int, ...], sizes: tuple[int, ...]
) -> tuple[Frame, ...]:
    sized = measures.inference.at(padded)
    return tuple(
        Frame(size, padded[axis], sized.concrete(path)[axis], *margin(sized, path, axis))
        for axis, size in enumerate(sizes)
    )


def covering_size(measures: Measures, sizes: tuple[int, ...]) -> tuple[int, ...] | None:
    """The smallest good input whose first output covers an image of these sizes."""
    wanted = []
    for size, output, axis in zip(
        sizes, measures.inference.output.sizes, measures.axes, strict=True
    ):
        try:
            slope = output.trend.slope
            found = axis.smallest_covering(ceil(size * slope), "best") if axis and slope else None
        except Unsolved:
            found = None
        wanted.append(max(found or 0, size))
    nominal = measures.sized.sizes
    fits_nominal = all(n and size <= n for size, n in zip(wanted, nominal, strict=True))
    fallback = tuple(n or 0 for n in nominal) if fits_nominal else None
    return nearest_working(measures.inference, measures.axes, tuple(wanted)) or fallback


def mirrored_span(part: slice, size: int) -> slice:
    """The pixels of an axis that `part` shows, if the image is mirrored beyond its borders."""
    last = size - 1
    start = min(part.start, 2 * last - (part.stop - 1))
    stop = max(part.stop, 1 - part.start)
    return slice(max(start, 0), min(stop, size))


def mirrored_window(region: Region, shape: Sequence[int]) -> Region:
    return tuple(mirrored_span(part, size) for part, size in zip(region, shape, strict=True))


def pad_mirrored(xp: ArrayOps, window: Tensor, region: Region, shape: Sequence[int]) -> Tensor:
    """A region of an image from its `mirrored_window`, mirrored as often as it takes."""
    for axis, (part, size) in enumerate(zip(region, shape, strict=True)):
        if part.start < 0 or part.stop > size:
            period = max(2 * size - 2, 1)
            index = np.arange(part.start, part.stop) % period
            index = np.where(index < size, index, period - index)
            window = xp.take(window, xp.upload(index - mirrored_span(part, size).start), axis)
    return window


def picked(xp: ArrayOps, values: Tensor, indices: Sequence[Array]) -> Tensor:
    """Indexes the spatial axes of a batch, by slicing where that is all it takes."""
    for axis, index in enumerate(indices, start=1):
        first, last, size = int(index[0]), int(index[-1]), values.shape[axis]
        if first >= 0 and last < size and (np.diff(index) == 1).all():
            values = values[(slice(None),) * axis + (slice(first, last + 1),)]
        else:
            values = xp.take(values, xp.upload(index.clip(0, size - 1)), axis)
    return values
