"""Copied into generated PyTorch code, each only where it is used. Never imported."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Layer = TypeVar("Layer", bound=nn.Module)


def zeros(layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def truncated_normal(weight: Tensor, variance: float) -> None:
    std = math.sqrt(variance) / 0.87962566  # what a cut at two deviations leaves
    nn.init.trunc_normal_(weight, std=std, a=-2 * std, b=2 * std)


def he_normal(layer: Layer) -> Layer:
    """Start from a truncated He normal kernel and a zero bias, as Keras does."""
    weight = zeros(layer).get_parameter("weight")
    truncated_normal(weight, 2 / weight[0].numel())
    return layer


def glorot_normal(layer: Layer) -> Layer:
    """Start from a truncated Glorot normal kernel and a zero bias, as Keras does."""
    weight = zeros(layer).get_parameter("weight")
    truncated_normal(weight, 2 / (weight[0].numel() + weight[:, 0].numel()))
    return layer


def he_uniform(layer: Layer) -> Layer:
    nn.init.kaiming_uniform_(zeros(layer).get_parameter("weight"), nonlinearity="relu")
    return layer


def glorot_uniform(layer: Layer) -> Layer:
    nn.init.xavier_uniform_(zeros(layer).get_parameter("weight"))
    return layer


def bilinear(layer: Layer, groups: int = 1) -> Layer:
    """Start as linear interpolation of each channel on its own."""
    weight = zeros(layer).get_parameter("weight")
    kernel = torch.eye(len(weight) // groups, weight.shape[1]).repeat(groups, 1)
    for size in weight.shape[2:]:
        tent = 1 - (torch.arange(size) - (size - 1) / 2).abs() / ((size + 1) // 2)
        kernel = kernel[..., None] * tent
    with torch.no_grad():
        weight.copy_(kernel)
    return layer


def frozen(layer: Layer) -> Layer:
    return layer.requires_grad_(False)


class FrozenBatchNorm(nn.BatchNorm1d):
    """Uses its stored statistics in training too. It works in any rank."""

    def forward(self, input: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return F.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)


class Chain(nn.ModuleList):
    """Like nn.Sequential, but every module also gets the other inputs."""

    def forward(self, x: Tensor, *others: Tensor) -> Tensor:
        for module in self:
            x = module(x, *others)
        return x


def same_padding(x: Tensor, kernel: Sequence[int], stride: Sequence[int]) -> list[int]:
    """TensorFlow's "same" padding for this input, in the order that F.pad takes."""
    sides: list[int] = []
    for size, k, s in zip(x.shape[2:], kernel, stride, strict=True):
        total = torch.sym_max(k - 1 - (size - 1) % s, 0)
        sides = [total // 2, total - total // 2, *sides]
    return sides


def pad_same(
    x: Tensor, kernel: Sequence[int], stride: Sequence[int], value: float = 0.0
) -> Tensor:
    return F.pad(x, same_padding(x, kernel, stride), value=value)


def avg_pool_uncounted(
    x: Tensor, kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    """Average pooling that leaves its padding out of the count."""
    pool: Any = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[len(kernel) - 1]
    real = F.pad(torch.ones_like(x[:1, :1]), padding)
    sums: Tensor = pool(F.pad(x, padding), kernel, stride)
    return sums.div(pool(real, kernel, stride))


def max_unpool(
    x: Tensor,
    source: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int] = (),
) -> Tensor:
    """Put each value where pooling `source` finds that window's maximum."""
    pool: Any = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[len(kernel) - 1]
    padded = F.pad(source.detach(), padding, value=-math.inf)
    indices = pool(padded, kernel, stride, return_indices=True)[1].flatten(2)
    values = x.flatten(2)
    result = torch.zeros_like(padded, dtype=x.dtype).flatten(2)
    if any(k > s for k, s in zip(kernel, stride, strict=True)):
        # Of overlapping windows that chose one pixel, the last wins.
        window = torch.arange(values.shape[2], device=x.device).expand_as(indices)
        last = result.long().scatter_reduce(2, indices, window, "amax")
        values = values * (last.gather(2, indices) == window)
    result = result.scatter_add(2, indices, values).view(padded.shape)
    return F.pad(result, [-side for side in padding])


def resize_nearest(x: Tensor, size: Sequence[int]) -> Tensor:
    """By pixel centres. F.interpolate rounds a centre on a border either way."""
    for axis, wanted in enumerate(size, start=2):
        centres = (2 * torch.arange(wanted, device=x.device) + 1) * x.shape[axis]
        x = x.index_select(axis, centres // (2 * wanted))
    return x


def crop_to(x: Tensor, size: Sequence[int], offset: Sequence[int] = ()) -> Tensor:
    """Crop from `offset`, or at the centre with the odd pixel cut at the end."""
    for axis, wanted in enumerate(size):
        start = offset[axis] if offset else (x.shape[axis + 2] - wanted) // 2
        x = x.narrow(axis + 2, start, wanted)
    return x


def crop_to_smallest(*tensors: Tensor) -> list[Tensor]:
    size = list(tensors[0].shape[2:])
    for x in tensors[1:]:
        size = [torch.sym_min(a, b) for a, b in zip(size, x.shape[2:], strict=True)]
    return [crop_to(x, size) for x in tensors]


def pad_to(
    x: Tensor, size: Sequence[int], offset: Sequence[int] = (), mode: str = "constant"
) -> Tensor:
    """Pad `offset` before, or evenly with the odd pixel added at the end."""
    sides: list[int] = []
    for axis, wanted in enumerate(size):
        total = wanted - x.shape[axis + 2]
        before = offset[axis] if offset else total // 2
        sides = [before, total - before, *sides]
    return F.pad(x, sides, mode=mode)


def pixel_shuffle(x: Tensor, factor: Sequence[int]) -> Tensor:
    """F.pixel_shuffle for any rank, and a factor per axis."""
    rank, size = len(factor), x.shape[2:]
    pairs = (axis + skip for axis in range(2, 2 + rank) for skip in (rank, 0))
    x = x.unflatten(1, (-1, *factor)).permute(0, 1, *pairs)
    return x.reshape(*x.shape[:2], *(n * f for n, f in zip(size, factor, strict=True)))
