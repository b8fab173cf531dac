"""How a source's tensor arranges the values of one of our rows.

Reshapes and transposes only change the view, and become rows only if a layer needs them to.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from unetspec.importers.draft import Array, Misfit, Unsupported

CHANNELS, BATCH = -1, -2


class Part(NamedTuple):
    """The batch, a whole spatial axis, or one factor of the channels."""

    axis: int
    size: int = 0  # of a factor of the channels
    step: int = 1


View = tuple[tuple[Part, ...], ...]  # for each of the tensor's axes, what it runs through


def plain_view(rank: int, channels: int, first: bool) -> View:
    spatial, own = [(Part(axis),) for axis in range(rank)], (Part(CHANNELS, channels),)
    return ((Part(BATCH),), *([own, *spatial] if first else [*spatial, own]))


def joined(parts: Sequence[Part]) -> tuple[Part, ...]:
    """With neighbouring factors of the channels put back together."""
    result: list[Part] = []
    for part in parts:
        last = result[-1] if result else None
        if last and last.axis == part.axis == CHANNELS and last.step == part.size * part.step:
            part = part._replace(size=part.size * result.pop().size)
        result.append(part)
    return tuple(result)


def regrouped(parts: Sequence[tuple[Part, int]], shape: Sequence[int]) -> View:
    """The view after a reshape, from the parts in order with their sizes."""
    total, known = prod(size for _, size in parts), prod(n for n in shape if n != -1)
    shape = [total // max(known, 1) if n == -1 else n for n in shape]
    if prod(shape) != total:
        raise Misfit(f"it cannot reshape {total:,} values to {list(shape)}")
    waiting, view = list(reversed(parts)), []
    for wanted in shape:
        taken = []
        while wanted > 1:
            part, size = waiting.pop()
            if wanted % size and (part.axis != CHANNELS or size % wanted):
                raise Unsupported("it reshapes across a spatial axis")
            if wanted % size:
                waiting.append((part._replace(size=size // wanted), size // wanted))
                part, size = Part(CHANNELS, wanted, part.step * size // wanted), wanted
            taken.append(part)
            wanted //= size
        view.append(joined(taken))
    return tuple(view)


def positions(parts: Sequence[Part], shape: Sequence[int]) -> Array:
    """For each place along these parts, its index among the row's channels-last values."""
    found = np.zeros(1, np.int64)
    for axis, size, step in parts:
        count, pace = (size, step) if axis == CHANNELS else (shape[axis], prod(shape[axis + 1 :]))
        found = np.add.outer(found, np.arange(count) * pace).ravel()
    return found
