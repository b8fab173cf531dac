"""Keeps tensors channels-last and narrow through the CPU functions that would undo that.

One tensor in the other layout makes each sum and gradient that meets it ten times slower.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _narrow(function: Any, x: Tensor, axis: int, start: int, length: int) -> Tensor:
    """A slice's gradient is laid out in the order of the sliced tensor's axes."""
    if axis < 2:
        return x.narrow(axis, start, length)
    return (
        x
        if length == x.shape[axis]
        else x.movedim(1, -1).narrow(axis - 1, start, length).movedim(-1, 1)
    )


def _index(function: Any, x: Tensor, key: Any) -> Any:
    is_crop = (
        isinstance(key, tuple)
        and key[0] is ...
        and len(key) == x.ndim - 1 > 2
        and all(isinstance(part, slice) for part in key[1:])
    )
    return x.movedim(1, -1)[:, *key[1:]].movedim(-1, 1) if is_crop else function(x, key)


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
    """These only pick values, so float32 would gain nothing."""
    with torch.autocast("cpu", enabled=False):
        return function(*arguments, **keywords)


FASTER: dict[Any, Callable[..., Any]] = {
    Tensor.narrow: _narrow,
    Tensor.__getitem__: _index,
    F.instance_norm: _instance_norm,
    F.max_pool3d: _without_autocast,
    F.pad: _without_autocast,
}


class KeepingLayout(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        faster = FASTER.get(func)
        return faster(func, *args, **kwargs or {}) if faster else func(*args, **kwargs or {})
