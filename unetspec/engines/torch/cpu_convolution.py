"""Picks the fastest way to compute each of a float32 convolution's three results on a CPU.

The choice comes from a model of the costs and never from a trial, so that a run can be repeated.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import ceil, gcd, prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unetspec.engines.torch import winograd
from unetspec.engines.torch.chunks import chunks, read_inputs

Sizes = tuple[int, ...]

# In nanoseconds on two AVX2 cores, fitted to benchmarks/convolutions.py. Only ratios matter.
DIRECT_MAC, DIRECT_KERNEL_GRADIENT_MAC, PRODUCT_MAC = 1 / 95, 1 / 45, 1 / 80
PER_POINT_AND_AXIS, PER_OUTPUT, PER_WEIGHT, PER_CALL = 0.45, 2.0, 0.85, 300_000
# Wider vectors speed up the arithmetic, but not the copies.
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
ARITHMETIC = 0.6 if HAS_AVX512 else 1.0
MOST_COST = 0.9  # of the direct way's
LARGEST_KERNEL = 2**24  # values, once it is transformed
# Rounding grows with a tile's points: to 1e-5 of the largest output at 6, and to 1e-4 at 8 in 3D.
MOST_POINTS_IN_PREDICTION, MOST_POINTS_IN_TRAINING = 6, 8


class Tiles(NamedTuple):
    """Winograd's tile for each result, or None for the direct way."""

    output: Sizes | None
    input_gradient: Sizes | None = None
    kernel_gradient: Sizes | None = None


@lru_cache(maxsize=1024)
def choose_tiles(shape: Sizes, kernel: Sizes, padding: Sizes, trains: bool) -> Tiles:
    batch, size, taps = shape[0], shape[2:], kernel[2:]
    outputs = [n + 2 * p - k + 1 for n, p, k in zip(size, padding, taps, strict=True)]
    if any(p >= k for p, k in zip(padding, taps, strict=True)):
        return Tiles(None)
    if not trains:
        return Tiles(_best_tile(batch, outputs, kernel, DIRECT_MAC, MOST_POINTS_IN_PREDICTION))
    return Tiles(
        _best_tile(batch, outputs, kernel, DIRECT_MAC, MOST_POINTS_IN_TRAINING),
        _best_tile(batch, size, kernel, DIRECT_MAC, MOST_POINTS_IN_TRAINING),
        _best_tile(batch, outputs, kernel, DIRECT_KERNEL_GRADIENT_MAC, MOST_POINTS_IN_TRAINING),
    )


def _best_tile(
    batch: int, outputs: Sequence[int], kernel: Sizes, direct_mac: float, most_points: int
) -> Sizes | None:
    filters, channels, *taps = kernel
    direct = prod(kernel) * (batch * prod(outputs) * direct_mac * ARITHMETIC + PER_WEIGHT)
    best, least = None, MOST_COST * direct
    choices = [range(2, most_points - k + 2) if k > 1 else [1] for k in taps]
    for tile in product(*choices):
        points = prod(m + k - 1 for m, k in zip(tile, taps, strict=True))
        tiles = batch * prod(ceil(n / m) for n, m in zip(outputs, tile, strict=True))
        weights = points * channels * filters
        copies = points * len(taps) * PER_POINT_AND_AXIS + prod(tile) * PER_OUTPUT
        cost = PER_CALL + tiles * copies * (channels + filters) / 2
        cost += weights * (tiles * PRODUCT_MAC * ARITHMETIC + PER_WEIGHT)
        if cost < least and weights <= LARGEST_KERNEL:
            best, least = tile, cost
    return best


class Window(NamedTuple):
    stride: Sizes
    padding: Sizes
    output_padding: Sizes | None  # None unless it is transposed

    def arguments(self) -> tuple[Any, ...]:
        """As ATen takes them."""
        ones, is_transposed = [1] * len(self.stride), self.output_padding is not None
        extra = self.output_padding or [0] * len(ones)
        return self.stride, self.padding, ones, is_transposed, extra, 1


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes | None = None,
) -> Any:
    """With a dilation of 1 and one group. It is transposed if it has an `output_padding`."""
    window, tiles = Window(stride, padding, output_padding), Tiles(None)
    trains = torch.is_grad_enabled()
    if output_padding is None and max(stride) == 1:
        tiles = choose_tiles(x.shape, weight.shape, padding, trains)
    if any(tiles) or (trains and _suits_unfolding(weight)):
        return Convolution.apply(x, weight, bias, window, tiles)
    return torch.convolution(x, weight, bias, *window.arguments())


def _suits_unfolding(weight: Tensor) -> bool:
    """Without AVX-512, oneDNN's channels-last kernel gradient is slower than a matrix product."""
    return not HAS_AVX512 and weight.ndim > 3 and max(weight.shape[:2]) >= 32


def _unfolded_kernel_gradient(x: Tensor, gradient: Tensor, taps: Sizes, window: Window) -> Tensor:
    if window.output_padding is not None:
        x, gradient = gradient, x
    x, gradient = x.movedim(1, -1), gradient.movedim(1, -1)
    filters, columns = gradient.shape[-1], prod(taps) * x.shape[-1]
    total = None
    for region in chunks(gradient.shape[:-1], [1] * len(taps), columns):
        pairs = zip(region[1:], window.stride, strict=True)
        starts = [slice(part.start * step, (part.stop - 1) * step + 1) for part, step in pairs]
        patches = read_inputs(x, (region[0], *starts), window.padding, taps)
        for axis, (length, step) in enumerate(zip(taps, window.stride, strict=True), start=1):
            patches = patches.unfold(axis, length, step)
        patches = patches.movedim(len(taps) + 1, -1).reshape(-1, columns)
        own = gradient[region].reshape(-1, filters)
        # A long sum into a small result is shared between threads only if it is cut into parts.
        parts = gcd(len(own), torch.get_num_threads()) if len(own) > filters else 1
        found = torch.bmm(own.reshape(parts, -1, filters).mT, patches.reshape(parts, -1, columns))
        found = found.sum(0) if parts > 1 else found[0]
        total = found if total is None else total.add_(found)
    assert total is not None
    return total.view(filters, *taps, -1).movedim(-1, 1)


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, tiles: Tiles
    ) -> Tensor:
        context.save_for_backward(x, weight)
        context.window, context.tiles = window, tiles
        if tiles.output is None:
            return torch.convolution(x, weight, bias, *window.arguments())
        # Detached, since autograd forbids changing a view in place, as a ReLU will.
        return winograd.convolve(x, weight, bias, window.padding, tiles.output).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), window, tiles = context.saved_tensors, context.window, context.tiles
        taps, axes = weight.shape[2:], list(range(2, x.ndim))
        needs_x, needs_weight, needs_bias = context.needs_input_grad[:3]
        of_x = of_weight = None
        if needs_x and tiles.input_gradient:
            rest = [k - 1 - p for k, p in zip(taps, window.padding, strict=True)]
            mirrored = weight.flip(axes).transpose(0, 1)
            of_x = winograd.convolve(gradient, mirrored, None, rest, tiles.input_gradient)
        if needs_weight and (tile := tiles.kernel_gradient):
            of_weight = winograd.kernel_gradient(x, gradient, taps, window.padding, tile)
        elif needs_weight and _suits_unfolding(weight):
            of_weight = _unfolded_kernel_gradient(x, gradient, taps, window)
        left = [needs_x and of_x is None, needs_weight and of_weight is None, False]
        if any(left):
            direct = torch.ops.aten.convolution_backward(
                gradient, x, weight, None, *window.arguments(), left
            )
            of_x = direct[0] if left[0] else of_x
            of_weight = direct[1] if left[1] else of_weight
        of_bias = gradient.sum([0, *axes]) if needs_bias else None
        return of_x, of_weight, of_bias, None, None
