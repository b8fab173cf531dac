"""The pipeline's array operations on PyTorch tensors, on any device."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unetspec.engines.torch.distributed import sum_over_group
from unetspec.pipeline.arrays import Array, ArrayOps, ElementType, Pending, Region

TYPES = {"float32": torch.float32, "uint8": torch.uint8, "index": torch.int64}


class TorchOps(ArrayOps):
    def __init__(self, device: torch.device, in_group: bool = False) -> None:
        self.device, self.in_group = device, in_group
        self.is_cuda = device.type == "cuda"
        self._constants: dict[tuple[float, ...], Tensor] = {}

    def staged(self, array: Array) -> Tensor:
        """On the host, and pinned for a card: any other copy would wait for its queue to empty."""
        tensor = torch.from_numpy(np.require(array, requirements=("C", "W")))
        return tensor.pin_memory() if self.is_cuda else tensor

    def upload(self, array: Array) -> Tensor:
        return self.staged(array).to(self.device, non_blocking=self.is_cuda)

    def fetch(self, compute: Callable[[], Sequence[Tensor]]) -> Pending:
        if not self.is_cuda:
            return lambda: [tensor.numpy(force=True) for tensor in compute()]
        copies = [tensor.contiguous().to("cpu", non_blocking=True) for tensor in compute()]
        copied = torch.cuda.current_stream(self.device).record_event()

        def wait() -> list[Array]:
            copied.synchronize()
            return [copy.numpy() for copy in copies]

        return wait

    def constant(self, values: tuple[float, ...]) -> Tensor:
        if values not in self._constants:
            self._constants[values] = self.upload(np.array(values, np.float32))
        return self._constants[values]

    def zeros(self, shape: Sequence[int]) -> Tensor:
        return torch.zeros(shape, dtype=torch.float32, device=self.device)

    def cast(self, x: Tensor, to: ElementType) -> Tensor:
        return x.to(TYPES[to])

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(shape)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(parts), axis)

    def flip(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.flip(list(axes))

    def take(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        if x.dtype == torch.uint16:  # few kernels take it, and this one only moves values
            return self.take(x.view(torch.int16), index, axis).view(torch.uint16)
        return x[(slice(None),) * axis + (index,)]

    def add_at(self, total: Tensor, region: Region, values: Tensor) -> Tensor:
        total[region].add_(values)
        return total

    def where(self, condition: Tensor, x: Tensor, other: int) -> Tensor:
        return x.masked_fill(~condition, other)

    def minimum(self, x: Tensor, limit: Tensor | float) -> Tensor:
        return x.clamp_max(limit)

    def maximum(self, x: Tensor, limit: Tensor | float) -> Tensor:
        return x.clamp_min(limit)

    def floor(self, x: Tensor) -> Tensor:
        return x.floor()

    def abs(self, x: Tensor) -> Tensor:
        return x.abs()

    def exp(self, x: Tensor) -> Tensor:
        return x.exp()

    def log(self, x: Tensor) -> Tensor:
        return x.log()

    def log_sigmoid(self, x: Tensor) -> Tensor:
        return F.logsigmoid(x)

    def log_softmax(self, x: Tensor) -> Tensor:
        return x.log_softmax(-1)

    def argmax(self, x: Tensor) -> Tensor:
        return x.max(-1).indices.to(torch.uint8)

    def sum_channels(self, x: Tensor) -> Tensor:
        return x.sum(-1, keepdim=True)

    def total(self, x: Tensor) -> Tensor:
        own = x.sum(tuple(range(x.ndim - 1)))
        return sum_over_group(own) if self.in_group else own
