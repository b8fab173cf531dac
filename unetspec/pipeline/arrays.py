"""The few array operations that the pipeline needs, and their NumPy form.

Each engine has a form for its own tensors. By custom the variable that holds one is `xp`.
Arithmetic, comparisons and slicing are left to the tensors' own operators.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # on the host
Tensor = Any  # on the device, in the framework's own type
Region = tuple[slice, ...]
ElementType = Literal["float32", "uint8", "index"]
Pending = Callable[[], Sequence[Array]]


class ArrayOps(Protocol):
    """Channels are the last axis. Only `fetch` may wait for the device."""

    def upload(self, array: Array) -> Tensor:
        """The same values, in the same type, on the device."""

    def fetch(self, compute: Callable[[], Sequence[Tensor]]) -> Pending:
        """Returns at once. Calling the result, in any thread, gives the values on the host."""

    def constant(self, values: tuple[float, ...]) -> Tensor:
        """A short float32 vector that is the same at every step."""

    def zeros(self, shape: Sequence[int]) -> Tensor: ...
    def cast(self, x: Tensor, to: ElementType) -> Tensor: ...
    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor: ...
    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor: ...
    def flip(self, x: Tensor, axes: Sequence[int]) -> Tensor: ...

    def take(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        """As `np.take`, for indices from 0 to the axis's last."""

    def add_at(self, total: Tensor, region: Region, values: Tensor) -> Tensor:
        """`total` with `values` added over a region of its first axes, in place if possible."""

    def where(self, condition: Tensor, x: Tensor, other: int) -> Tensor: ...
    def minimum(self, x: Tensor, limit: Tensor | float) -> Tensor: ...
    def maximum(self, x: Tensor, limit: Tensor | float) -> Tensor: ...
    def floor(self, x: Tensor) -> Tensor: ...
    def abs(self, x: Tensor) -> Tensor: ...
    def exp(self, x: Tensor) -> Tensor: ...
    def log(self, x: Tensor) -> Tensor: ...
    def log_sigmoid(self, x: Tensor) -> Tensor: ...
    def log_softmax(self, x: Tensor) -> Tensor: ...

    def argmax(self, x: Tensor) -> Tensor:
        """The first of the largest channels, in uint8 and without the channel axis."""

    def sum_channels(self, x: Tensor) -> Tensor:
        """Keeps the axis."""

    def total(self, x: Tensor) -> Tensor:
        """Each channel's sum over the whole batch, in all processes that share it."""


class NumpyOps(ArrayOps):
    def upload(self, array: Array) -> Tensor:
        return array

    def fetch(self, compute: Callable[[], Sequence[Tensor]]) -> Pending:
        # The thread that asks for the values works them out, and the network runs meanwhile.
        return compute

    def constant(self, values: tuple[float, ...]) -> Tensor:
        return np.array(values, np.float32)

    def zeros(self, shape: Sequence[int]) -> Tensor:
        return np.zeros(shape, np.float32)

    def cast(self, x: Tensor, to: ElementType) -> Tensor:
        return x.astype(np.intp if to == "index" else to, copy=False)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(shape)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return np.concatenate(parts, axis)

    def flip(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return np.flip(x, tuple(axes))

    def take(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        return x.take(index, axis)

    def add_at(self, total: Tensor, region: Region, values: Tensor) -> Tensor:
        total[region] += values
        return total

    def where(self, condition: Tensor, x: Tensor, other: int) -> Tensor:
        return np.where(condition, x, other)

    def minimum(self, x: Tensor, limit: Tensor | float) -> Tensor:
        return np.minimum(x, limit)

    def maximum(self, x: Tensor, limit: Tensor | float) -> Tensor:
        return np.maximum(x, limit)

    def floor(self, x: Tensor) -> Tensor:
        return np.floor(x)

    def abs(self, x: Tensor) -> Tensor:
        return np.abs(x)

    def exp(self, x: Tensor) -> Tensor:
        return np.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return np.log(x)

    def log_sigmoid(self, x: Tensor) -> Tensor:
        return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))

    def log_softmax(self, x: Tensor) -> Tensor:
        from scipy import special

        return special.log_softmax(x, -1)

    def argmax(self, x: Tensor) -> Tensor:
        # A loop over the few channels is far quicker than argmax along a short last axis.
        best, *others = np.moveaxis(x, -1, 0)
        found = np.zeros(x.shape[:-1], np.uint8)
        for index, channel in enumerate(others, start=1):
            np.maximum(found, (channel > best) * np.uint8(index), out=found)
            if index < len(others):
                best = np.maximum(best, channel)
        return found

    def sum_channels(self, x: Tensor) -> Tensor:
        return x.sum(-1, keepdims=True)

    def total(self, x: Tensor) -> Tensor:
        return np.array([channel.sum() for channel in np.moveaxis(x, -1, 0)])


NUMPY = NumpyOps()
