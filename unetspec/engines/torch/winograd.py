"""Winograd's convolution (Lavin and Gray 2016) for float32 on a CPU, where oneDNN has none.

A tile of m outputs of an r-tap kernel takes m + r − 1 products on each axis, in place of m·r.
Everything is a matrix product on channels-last tensors, in chunks that stay in the cache.
"""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unetspec.engines.torch.chunks import chunks, read_inputs

# Where the polynomials are evaluated, besides infinity. Small ones keep the rounding small.
POINTS = (0, 1, -1, 2, -0.5, -2, 0.5)


class Transforms(NamedTuple):
    """For one axis: outputs = `output` @ ((`kernel` @ taps) * (`data` @ inputs))."""

    data: Tensor
    kernel: Tensor
    output: Tensor


@cache
def transforms(outputs: int, taps: int) -> Transforms:
    """By Toom and Cook's method."""
    points = np.array(POINTS[: outputs + taps - 2], float)

    def evaluation(terms: int) -> np.ndarray[tuple[int, ...], np.dtype[np.float64]]:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    data = np.linalg.inv(evaluation(len(points) + 1)).T
    parts = data, evaluation(taps), evaluation(outputs).T
    with torch.inference_mode(False):
        return Transforms(*(torch.tensor(part, dtype=torch.float32) for part in parts))


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, padding: Sequence[int], tile: Sequence[int]
) -> Tensor:
    """As PyTorch's convolution with a stride of 1. `tile` is the outputs of a tile on each axis."""
    x, (filters, channels, *taps) = x.movedim(1, -1), weight.shape
    axes = list(map(transforms, tile, taps))
    kernel = _on_each_axis(weight.movedim((1, 0), (-2, -1)), [axis.kernel for axis in axes])
    kernel = kernel.view(-1, channels, filters)
    size = [n + 2 * p - k + 1 for n, p, k in zip(x.shape[1:], padding, taps, strict=False)]
    result = x.new_empty(len(x), *size, filters)
    for region in chunks(result.shape[:-1], tile, len(kernel) * max(channels, filters)):
        data = _to_tiles(read_inputs(x, region, padding, taps), [axis.data for axis in axes], tile)
        products = torch.bmm(data, kernel)
        found, target = _from_tiles(products, axes, region), result[region]
        found = found[tuple(map(slice, target.shape))]
        if bias is None:
            target.copy_(found)
        else:
            torch.add(found, bias, out=target)
    return result.movedim(-1, 1)


def kernel_gradient(
    x: Tensor, gradient: Tensor, taps: Sequence[int], padding: Sequence[int], tile: Sequence[int]
) -> Tensor:
    x, gradient, rank = x.movedim(1, -1), gradient.movedim(1, -1), len(taps)
    channels, filters = x.shape[-1], gradient.shape[-1]
    axes = list(map(transforms, tile, taps))
    points = [len(axis.data) for axis in axes]
    total = None
    for region in chunks(gradient.shape[:-1], tile, prod(points) * max(channels, filters)):
        data = _to_tiles(read_inputs(x, region, padding, taps), [axis.data for axis in axes], tile)
        own = read_inputs(gradient, region, [0] * rank, [1] * rank)
        own = _to_tiles(own, [axis.output.T for axis in axes], tile).mT
        total = torch.bmm(own, data) if total is None else total.baddbmm_(own, data)
    assert total is not None
    found = _on_each_axis(total.view(*points, filters, channels), [a.kernel.T for a in axes])
    return found.view(*taps, filters, channels).movedim((-2, -1), (0, 1))


def _to_tiles(x: Tensor, matrices: Sequence[Tensor], tile: Sequence[int]) -> Tensor:
    """(images, *size, channels) becomes (points of a tile, tiles, channels)."""
    first, *others = matrices
    # The first axis's windows are runs of whole rows, which need no gathering.
    windows = x.unfold(1, first.shape[1], tile[0]).movedim(-1, 2).flatten(0, 1)
    x = _times(first, windows).view(len(windows), len(first), *x.shape[2:]).transpose(0, 1)
    for matrix, step in zip(others, tile[1:], strict=True):
        windows = x.unfold(2, matrix.shape[1], step).movedim(-1, 1)
        x = _times(matrix, windows).view(len(x) * len(matrix), -1, *x.shape[3:])
    return x


def _from_tiles(x: Tensor, axes: Sequence[Transforms], region: Sequence[slice]) -> Tensor:
    """The other way, an axis at a time from the last."""
    size, filters = [part.stop - part.start for part in region], x.shape[-1]
    for axis in reversed(range(1, len(axes))):
        outputs, points = axes[axis].output.shape
        rest = prod(size[axis + 2 :]) * filters
        x = _times(axes[axis].output, torch.unflatten(x, 0, (-1, points)))
        x = x.view(len(x), outputs, -1, size[axis + 1] // outputs, rest).movedim(1, 3)
    return _times(axes[0].output, x.transpose(0, 1)).view(*size, filters)


def _on_each_axis(x: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Transforms all axes but the last two. The result keeps their order, but not their shape."""
    values = prod(x.shape[-2:])
    for matrix in matrices:
        # Each in turn goes to the back. That makes a batch of products, which MKL does best.
        x = _times(matrix, x.reshape(matrix.shape[1], -1, values).transpose(0, 1))
    return x


def _times(matrix: Tensor, x: Tensor) -> Tensor:
    """Multiplies along the second axis, and flattens those after it."""
    return torch.bmm(matrix.expand(len(x), -1, -1), x.reshape(len(x), x.shape[1], -1))
