"""Several processes, as `torchrun` starts them, training as if on one joined batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed, nn

from unetspec.engines.base import ProcessGroup

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", "0"))


@contextmanager
def joined(device: torch.device) -> Iterator[ProcessGroup]:
    starts = int(os.environ.get("WORLD_SIZE", "1")) > 1 and not distributed.is_initialized()
    if starts:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        together = distributed.is_available() and distributed.is_initialized()
        yield (
            ProcessGroup(distributed.get_rank(), distributed.get_world_size())
            if together
            else ProcessGroup()
        )
    finally:
        if starts:
            distributed.destroy_process_group()


class _SumOverGroup(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        distributed.all_reduce(x := x.clone(memory_format=torch.contiguous_format))
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return sum_over_group(gradient)


def sum_over_group(x: Tensor) -> Tensor:
    result: Tensor = _SumOverGroup.apply(x)
    return result


class SharedBatchNorm(nn.Module):
    """nn.SyncBatchNorm runs on GPUs only."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x: Tensor) -> Any:
        norm = self.norm
        if not self.training:
            return norm(x)
        values = x.float().movedim(1, -1)
        axes = tuple(range(x.ndim - 1))
        count = values[..., 0].numel() * distributed.get_world_size()
        mean = sum_over_group(values.sum(axes)) / count
        variance = sum_over_group((values - mean).square().sum(axes)) / count
        with torch.no_grad():
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
        values = (values - mean) * (variance + norm.eps).rsqrt()
        return (
            (values * norm.weight + norm.bias if norm.affine else values).movedim(-1, 1).to(x.dtype)
        )


def shared(model: nn.Module, device: torch.device) -> nn.Module:
    """The model with the group's batch statistics and averaged gradients. Its weights stay."""
    sharing: Any = (
        nn.SyncBatchNorm.convert_sync_batchnorm if device.type == "cuda" else SharedBatchNorm
    )
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) in BATCH_NORMS:  # not a frozen one
                setattr(parent, name, sharing(child))
    # A row that only lends its size to another gets no gradient.
    return nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
