"""Ways around the faults of PyTorch's CPU kernels. Each computes the same from the same weights."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unetspec.engines.onednn import breaks_bfloat16_gradient

CONVOLUTIONS = {nn.Conv1d: F.conv1d, nn.Conv2d: F.conv2d, nn.Conv3d: F.conv3d}
TRANSPOSED = {
    nn.ConvTranspose1d: F.conv_transpose1d,
    nn.ConvTranspose2d: F.conv_transpose2d,
    nn.ConvTranspose3d: F.conv_transpose3d,
}


def convolve_soundly(function: Any, dilation: Sequence[int], x: Tensor, *others: Any) -> Any:
    """A convolution under autocast, in float32 where its gradient would be corrupt."""
    is_at_risk = torch.is_grad_enabled() and x.ndim == 5
    if not (is_at_risk and breaks_bfloat16_gradient(x.shape[2:], others[0].shape[2:], dilation)):
        return function(x, *others)
    with torch.autocast("cpu", enabled=False):
        return function(x.float(), *others).to(x.dtype)


def guard_strided_pointwise(model: nn.Module) -> None:
    """Keeps strided 1×1 convolutions away from oneDNN's kernel gradient.

    On channels-last tensors with few channels it writes past its workspace, in float32 too, so
    that the process crashes or hangs then or later (uxlfoundation/oneDNN#6035).
    """
    layers: list[Any] = list(model.modules())
    for layer in layers:
        stock = type(layer)
        if stock not in CONVOLUTIONS and stock not in TRANSPOSED:
            continue
        if max(layer.kernel_size) == 1 and max(layer.stride) > 1:
            layer.__class__ = _guarded(stock)


def _guarded(stock: Any) -> type:
    def forward(layer: Any, x: Tensor) -> Any:
        if not torch.is_grad_enabled():
            return stock.forward(layer, x)
        if stock in TRANSPOSED:
            return _with_wider_kernel(TRANSPOSED[stock], layer, x)
        return _on_picked_positions(CONVOLUTIONS[stock], layer, x)

    return type(stock.__name__, (stock,), {"forward": forward})


def _on_picked_positions(convolve: Any, layer: Any, x: Tensor) -> Any:
    """Takes the stride by slicing."""
    if any(layer.padding):
        x = F.pad(x, [n for n in reversed(layer.padding) for _ in range(2)])
    picked = tuple(slice(None, None, step) for step in layer.stride)
    x = x.movedim(1, -1)[(slice(None), *picked)].contiguous().movedim(-1, 1)
    return convolve(x, layer.weight, layer.bias, groups=layer.groups)


def _with_wider_kernel(convolve: Any, layer: Any, x: Tensor) -> Any:
    """Adds a tap of zero to the last axis, and cuts off what that adds to the output."""
    kernel = F.pad(layer.weight, [0, 1])
    geometry = layer.stride, layer.padding, layer.output_padding, layer.groups, layer.dilation
    return convolve(x, kernel, layer.bias, *geometry)[..., : -layer.dilation[-1]]
