"""Cuts a convolution on channels-last tensors into parts that stay in a CPU's cache."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor

CHUNK_VALUES_PER_THREAD = 2**19
FEWEST_TILES = 128  # of a chunk, so that reading the kernel is not most of a product


def chunks(
    shape: Sequence[int], tile: Sequence[int], values_per_tile: int
) -> Iterator[tuple[slice, ...]]:
    """Regions of whole tiles that cover a batch's outputs, and may pass their far ends."""
    room = max(CHUNK_VALUES_PER_THREAD * torch.get_num_threads() // values_per_tile, FEWEST_TILES)
    parts: list[list[slice]] = []
    for size, step in reversed(list(zip(shape, (1, *tile), strict=True))):
        tiles = ceil(size / step)
        each = ceil(tiles / ceil(tiles / room))
        starts = range(0, tiles, each)
        parts.insert(0, [slice(at * step, min(at + each, tiles) * step) for at in starts])
        room = max(room // each, 1)
    return product(*parts)


def read_inputs(
    x: Tensor, region: Sequence[slice], padding: Sequence[int], taps: Sequence[int]
) -> Tensor:
    """The inputs that a region of outputs reads, with zeros beyond the borders."""
    inside, borders = [region[0]], [0, 0]
    for part, size, before, length in zip(region[1:], x.shape[1:], padding, taps, strict=False):
        start, stop = part.start - before, part.stop - before + length - 1
        first, end = (min(max(at, 0), size) for at in (start, stop))
        inside.append(slice(first, end))
        leading = min(max(-start, 0), stop - start)
        borders[2:2] = leading, stop - start - leading - (end - first)
    return F.pad(x[tuple(inside)], borders) if any(borders) else x[tuple(inside)]
