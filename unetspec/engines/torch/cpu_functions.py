"""Keeps tensors channels-last and narrow through the CPU functions that would undo that.

One tensor in the other layout makes each sum and gradient that meets it ten times slower. Only
shallow 3D convolutions are widened, to get their gradients right.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from unetspec.engines.shallow import is_shallow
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


def _instance_norm(
    function: Any,
    input: Tensor,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    **_: Any,
) -> Tensor:
    """A batch norm of each image alone, whose kernel takes either layout."""
    images = [
        F.batch_norm(image, None, None, weight, bias, True, eps=eps)
        for image in torch.split(input, 1)
    ]
    return torch.cat(images) if images[1:] else images[0]


def _without_autocast(function: Any, *arguments: Any, **keywords: Any) -> Any:
    with torch.autocast("cpu", enabled=False):
        return function(*arguments, **keywords)


def _convolve(dilation_at: int, function: Any, x: Tensor, *arguments: Any, **keywords: Any) -> Any:
    dilation = keywords.get("dilation") or (arguments[dilation_at:] or [(1, 1, 1)])[0]
    if torch.is_grad_enabled() and is_shallow(x.shape[2:], arguments[0].shape[2:], dilation):
        return _without_autocast(function, x.float(), *arguments, **keywords).to(x.dtype)
    return function(x, *arguments, **keywords)


FASTER: dict[Any, Callable[..., Any]] = {
    Tensor.narrow: _narrow,
    Tensor.__getitem__: _index,
    F.instance_norm: _instance_norm,
    F.max_pool3d: _without_autocast,  # these two only pick values, so float32 would gain nothing
    F.pad: _without_autocast,
    F.conv3d: partial(_convolve, 4),
    F.conv_transpose3d: partial(_convolve, 6),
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
