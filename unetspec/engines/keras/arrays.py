"""The pipeline's array operations on Keras tensors, whichever framework is under them."""

from collections.abc import Callable, Sequence

import numpy as np
from keras import ops

from unetspec.engines.keras.frameworks import INDEX_TYPE
from unetspec.pipeline.arrays import Array, ArrayOps, ElementType, Pending, Region, Tensor


class KerasOps(ArrayOps):
    def upload(self, array: Array) -> Tensor:
        return ops.convert_to_tensor(np.require(array, requirements=("C", "W")))

    def fetch(self, compute: Callable[[], Sequence[Tensor]]) -> Pending:
        tensors = compute()
        return lambda: list(map(ops.convert_to_numpy, tensors))

    def constant(self, values: tuple[float, ...]) -> Tensor:
        return ops.convert_to_tensor(np.array(values, np.float32))

    def zeros(self, shape: Sequence[int]) -> Tensor:
        return ops.zeros(tuple(shape), "float32")

    def cast(self, x: Tensor, to: ElementType) -> Tensor:
        return ops.cast(x, INDEX_TYPE if to == "index" else to)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return ops.reshape(x, tuple(shape))

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return ops.concatenate(list(parts), axis)

    def flip(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        for axis in axes:
            x = ops.flip(x, axis)
        return x

    def take(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        return ops.take(x, index, axis)

    def add_at(self, total: Tensor, region: Region, values: Tensor) -> Tensor:
        corner = [part.start for part in region] + [0] * (len(total.shape) - len(region))
        return ops.slice_update(total, corner, total[region] + values)

    def where(self, condition: Tensor, x: Tensor, other: int) -> Tensor:
        return ops.where(condition, x, ops.convert_to_tensor(other, x.dtype))

    def minimum(self, x: Tensor, limit: Tensor | float) -> Tensor:
        return ops.minimum(x, limit)

    def maximum(self, x: Tensor, limit: Tensor | float) -> Tensor:
        return ops.maximum(x, limit)

    def floor(self, x: Tensor) -> Tensor:
        return ops.floor(x)

    def abs(self, x: Tensor) -> Tensor:
        return ops.abs(x)

    def exp(self, x: Tensor) -> Tensor:
        return ops.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return ops.log(x)

    def log_sigmoid(self, x: Tensor) -> Tensor:
        return ops.log_sigmoid(x)

    def log_softmax(self, x: Tensor) -> Tensor:
        return ops.log_softmax(x)

    def argmax(self, x: Tensor) -> Tensor:
        return ops.cast(ops.argmax(x, -1), "uint8")

    def sum_channels(self, x: Tensor) -> Tensor:
        return ops.sum(x, -1, keepdims=True)

    def total(self, x: Tensor) -> Tensor:
        return ops.sum(x, tuple(range(len(x.shape) - 1)))
