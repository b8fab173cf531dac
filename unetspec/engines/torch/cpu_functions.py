"""Keeps tensors channels-last and narrow through the CPU functions that would undo that.

One tensor in the other layout makes each sum and gradient that meets it ten times slower.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from unetspec.engines.torch.cpu import convolve_soundly
from unetspec.engines.torch.cpu_convolution import convolve
from unetspec.engines.torch.cpu_gradients import GroupNorm, Prelu
from unetspec.ir.graph import Graph
from unetspec.ir.ops import Add, BatchNorm, Conv, Relu
from unetspec.passes.weighted import Weighted


def _narrow(function: Any, x: Tensor, axis: int, start: int, length: int) -> Tensor:
    """A slice's gradient is laid out in the order of the sliced tensor's axes."""
    if axis < 2:
        return x.narrow(axis, start, length)
    return (
        x
        if length == x.shape[axis]
        else x.movedim(1, -1).narrow(axis - 1, start, length).movedim(-1, 1)
    )


class _Crop(torch.autograd.Function):
    """Pads the gradient once, where slicing would copy it for each axis."""

    @staticmethod
    def forward(context: Any, x: Tensor, parts: tuple[slice, ...]) -> Tensor:
        kept = [(range(size)[part], size) for size, part in zip(x.shape[2:], parts, strict=True)]
        context.padding = [n for own, size in reversed(kept) for n in (own.start, size - own.stop)]
        return x[..., *parts]  # type: ignore[index]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return F.pad(gradient.movedim(1, -1), [0, 0, *context.padding]).movedim(-1, 1), None


def _index(function: Any, x: Tensor, key: Any) -> Any:
    parts = key[1:] if isinstance(key, tuple) and key[0] is ... else ()
    if 0 < len(parts) == x.ndim - 2 and all(
        isinstance(part, slice) and not part.step for part in parts
    ):
        return _Crop.apply(x, parts)
    return function(x, key)


def _group_norm(
    function: Any,
    input: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    if input.ndim < 4:  # such tensors are channels first, for which the stock kernel is quick
        return F.group_norm(input, groups, weight, bias, eps)
    weight = torch.ones(input.shape[1]) if weight is None else weight
    bias = torch.zeros(input.shape[1]) if bias is None else bias
    return GroupNorm.apply(input, groups, weight, bias, eps)


def _instance_norm(
    function: Any,
    input: Tensor,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    **_: Any,
) -> Any:
    return _group_norm(function, input, input.shape[1], weight, bias, eps)


def _prelu(function: Any, x: Tensor, slopes: Tensor) -> Any:
    return Prelu.apply(x, slopes)


def _without_autocast(function: Any, *arguments: Any, **keywords: Any) -> Any:
    with torch.autocast("cpu", enabled=False):
        return function(*arguments, **keywords)


def _convolve(function: Any, *arguments: Any, **keywords: Any) -> Any:
    if len(arguments) < 7:  # not from a stock layer
        return function(*arguments, **keywords)
    x, weight, bias, stride, padding, dilation, groups = arguments
    taps = weight.shape[2:]
    if torch.is_autocast_enabled("cpu"):
        return convolve_soundly(function, dilation, *arguments)
    is_lopsided = padding == "same" and any(k % 2 == 0 for k in taps)
    if max(*dilation, groups) > 1 or is_lopsided:
        return function(*arguments)
    if isinstance(padding, str):
        padding = [k // 2 if padding == "same" else 0 for k in taps]
    return convolve(x, weight, bias, tuple(stride), tuple(padding))


def _convolve_transposed(function: Any, *arguments: Any, **keywords: Any) -> Any:
    if len(arguments) < 8:
        return function(*arguments, **keywords)
    x, weight, bias, stride, padding, output_padding, groups, dilation = arguments
    if torch.is_autocast_enabled("cpu"):
        return convolve_soundly(function, dilation, *arguments)
    if max(*dilation, groups) > 1:
        return function(*arguments)
    return convolve(x, weight, bias, tuple(stride), tuple(padding), tuple(output_padding))


FASTER: dict[Any, Callable[..., Any]] = {
    Tensor.narrow: _narrow,
    Tensor.__getitem__: _index,
    F.instance_norm: _instance_norm,
    F.group_norm: _group_norm,
    F.prelu: _prelu,
    F.max_pool3d: _without_autocast,  # these two only pick values, so float32 would gain nothing
    F.pad: _without_autocast,
    F.conv1d: _convolve,
    F.conv2d: _convolve,
    F.conv3d: _convolve,
    F.conv_transpose2d: _convolve_transposed,
    F.conv_transpose3d: _convolve_transposed,
}


class KeepingLayout(TorchFunctionMode):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        net = Weighted(graph, {})
        sources = [net.private_input(node) for node, op in graph.ops() if isinstance(op, Relu)]
        self.faster = dict(FASTER)
        # Nothing else reads these, and their gradients do not need their own result.
        if all(node and isinstance(node.op, Conv | BatchNorm | Add) for node in sources):
            self.faster[F.relu] = lambda function, x, **_: x.relu_()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        faster = self.faster.get(func)
        return faster(func, *args, **kwargs or {}) if faster else func(*args, **kwargs or {})
