"""Faster forms of the two stock layers that are slowest on a CPU. They keep the same weights."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unetspec.engines.masks import SHIFTS, long_mask

TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


class CpuDropout(nn.Dropout):
    """Takes each mask from a random place in one long draw: drawing anew is a fifth of a step."""

    masks = torch.empty(0)

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        if (len(self.masks), self.masks.dtype) != (input.numel() + SHIFTS, input.dtype):
            self.masks = torch.from_numpy(long_mask(input.numel(), self.p)).to(input.dtype)
        strides = torch.empty_like(input, device="meta").stride()
        return input * self.masks.as_strided(input.shape, strides, int(torch.randint(SHIFTS, ())))


class SubpixelConvTranspose(nn.Module):
    """A plain convolution for each phase of the stride, with the results interleaved."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer

    @staticmethod
    def suits(layer: Any) -> bool:
        """The stock kernel is slow only where the stride does not divide the window."""
        plain = set(layer.dilation) == {1} and not any(layer.output_padding)
        return plain and any(
            k > s and k % s for k, s in zip(layer.kernel_size, layer.stride, strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        layer, rank = self.layer, x.ndim - 2
        axes = list(zip(x.shape[2:], layer.kernel_size, layer.stride, layer.padding, strict=True))
        taps = [-(-k // s) for _, k, s, _ in axes]
        weight = F.pad(layer.weight, [side for _, k, s, _ in axes[::-1] for side in (0, -k % s)])
        weight = weight.reshape(
            *weight.shape[:2], *(n for pair in zip(taps, layer.stride, strict=True) for n in pair)
        )
        # (in, out, tap, phase, …) becomes (phases and out, in, taps), with the taps reversed.
        weight = weight.permute(*range(3, 2 * rank + 2, 2), 1, 0, *range(2, 2 * rank + 2, 2))
        weight = weight.flatten(0, rank).flip(list(range(2, rank + 2)))
        bias = None if layer.bias is None else layer.bias.repeat(len(weight) // len(layer.bias))
        convolve: Any = (F.conv1d, F.conv2d, F.conv3d)[rank - 1]
        padding, ones = [n - 1 for n in taps], [1] * rank
        y: Tensor = convolve(x, weight, bias, ones, padding, ones, 1).movedim(1, -1)
        size = [n * s for n, s in zip(y.shape[1:], layer.stride, strict=False)]
        y = y.reshape(*y.shape[:-1], *layer.stride, -1)
        y = y.permute(0, *(a + skip for a in range(1, rank + 1) for skip in (0, rank)), -1)
        kept = (slice(p, (n - 1) * s + k - p) for n, k, s, p in axes)
        return y.reshape(len(y), *size, -1).movedim(-1, 1)[..., *kept]  # type: ignore[index]


def speed_up(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Dropout:
                setattr(parent, name, CpuDropout(child.p))
            elif isinstance(child, TRANSPOSED) and SubpixelConvTranspose.suits(child):
                setattr(parent, name, SubpixelConvTranspose(child))
