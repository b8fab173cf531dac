"""Reads turned and zoomed patches out of a flat pool of pixels, on the device.

Every tensor has the same shape whatever is drawn, so a step can be compiled and replayed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from unetspec.pipeline.arrays import ArrayOps, Tensor


class Windows(NamedTuple):
    """For each patch of a batch, the box of its image that it lies in, and how it lies there.

    A patch passes its window's border only where that is the image's border.
    """

    start: Tensor  # (batch,): the pool's row of the window's first pixel
    strides: Tensor  # (batch, axes): rows between neighbours; 0 on an axis of one pixel
    last: Tensor  # (batch, axes): the window's size less one
    centre: Tensor  # (batch, axes): the patch's centre in the window
    matrix: Tensor  # (batch, axes, axes): from the patch's axes to the window's


def interpolate(xp: ArrayOps, pool: Tensor, windows: Windows, grid: Sequence[Tensor]) -> Tensor:
    """Linearly, in float32, with the image mirrored beyond its borders.

    `grid` has, for each axis, the positions to read relative to the patch's centre.
    """
    rank = len(grid)
    first_corner, strides, fractions = _per_patch(xp, windows.start, rank), [], []
    for axis, position in enumerate(_positions(xp, windows, grid)):
        last = _per_patch(xp, windows.last[:, axis], rank)
        mirrored = last - xp.abs(position % xp.maximum(2 * last, 1.0) - last)
        below = xp.minimum(xp.floor(mirrored), last - 1)
        strides.append(_per_patch(xp, windows.strides[:, axis], rank))
        fractions.append((mirrored - below)[..., None])
        first_corner = first_corner + xp.cast(below, "index") * strides[axis]

    def between(corner: Tensor, axis: int) -> Tensor:
        if axis == rank:
            return xp.cast(xp.take(pool, corner, 0), "float32")
        lower = between(corner, axis + 1)
        upper = between(corner + strides[axis], axis + 1)
        return lower + (upper - lower) * fractions[axis]

    return between(first_corner, 0)


def nearest(
    xp: ArrayOps, pool: Tensor, windows: Windows, grid: Sequence[Tensor], beyond: int
) -> Tensor:
    """The nearest pixel's own value, and `beyond` outside the window."""
    rank = len(grid)
    row, inside = _per_patch(xp, windows.start, rank), None
    for axis, position in enumerate(_positions(xp, windows, grid)):
        pixel = xp.floor(position + 0.5)
        clipped = xp.minimum(xp.maximum(pixel, 0.0), _per_patch(xp, windows.last[:, axis], rank))
        row = row + xp.cast(clipped, "index") * _per_patch(xp, windows.strides[:, axis], rank)
        inside = pixel == clipped if inside is None else inside & (pixel == clipped)
    assert inside is not None
    return xp.where(inside[..., None], xp.take(pool, row, 0), beyond)


def _positions(xp: ArrayOps, windows: Windows, grid: Sequence[Tensor]) -> list[Tensor]:
    """Where each point of the grid lies in its window, with a tensor for each axis."""
    rank, positions = len(grid), []
    for axis in range(rank):
        position = _per_patch(xp, windows.centre[:, axis], rank)
        for own, offsets in enumerate(grid):
            along = xp.reshape(offsets, [-1 if a == own else 1 for a in range(rank)])
            position = position + _per_patch(xp, windows.matrix[:, axis, own], rank) * along
        positions.append(position)
    return positions


def _per_patch(xp: ArrayOps, values: Tensor, rank: int) -> Tensor:
    return xp.reshape(values, (-1,) + (1,) * rank)
