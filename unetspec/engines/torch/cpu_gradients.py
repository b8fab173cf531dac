"""PReLU, group norm and instance norm from kernels that are quick on channels-last CPU tensors.

The stock gradients of the first two are not vectorised there, and the third changes the layout.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    """(channels,) or (images, channels), to broadcast against `like` in its own type."""
    return values.to(like.dtype).view(*values.shape, *[1] * (like.ndim - 2))


class Prelu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(x, slopes)
        return F.prelu(x, slopes.to(x.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, slopes = context.saved_tensors
        above = torch.ops.aten.threshold_backward(gradient, x, 0)
        below = gradient - above
        of_x = above.addcmul_(below, _per_channel(slopes, x))
        of_slopes = below.mul_(x).sum([0, *range(2, x.ndim)])
        return of_x, of_slopes.sum_to_size(slopes.shape).to(slopes.dtype)


class GroupNorm(torch.autograd.Function):
    """Batch norm's kernels give each image's sums per channel, which are then pooled by group."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, groups: int, weight: Tensor, bias: Tensor, epsilon: float
    ) -> Tensor:
        # The kernel works in the type of the running statistics, which it is given for that alone.
        unused = torch.zeros(x.shape[1]), torch.ones(x.shape[1])
        found = [torch.batch_norm_update_stats(image, *unused, 0) for image in torch.split(x, 1)]
        means, variances = (torch.stack(column) for column in zip(*found, strict=True))
        mean = _group_mean(means, groups)
        inverse = (_group_mean(variances + (means - mean) ** 2, groups) + epsilon).rsqrt()
        context.save_for_backward(x, weight, mean, inverse)
        context.groups = groups
        scale = weight * inverse
        return _scaled_and_shifted(x, scale, bias - mean * scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, inverse = context.saved_tensors
        sums = [
            torch.ops.aten.native_batch_norm_backward(
                own, image, weight, None, None, *statistics, True, 0, [False, True, True]
            )[1:]
            for own, image, *statistics in zip(
                torch.split(gradient, 1), torch.split(x, 1), mean, inverse, strict=True
            )
        ]
        of_weight, of_bias = (torch.stack(column) for column in zip(*sums, strict=True))
        share = -inverse / x[0, 0].numel()
        scale = share * inverse * _group_mean(weight * of_weight, context.groups)
        shift = share * _group_mean(weight * of_bias, context.groups) - scale * mean
        of_x = _scaled_and_shifted(x, scale, shift)
        of_x.addcmul_(gradient, _per_channel(weight * inverse, x))
        return of_x, None, of_weight.sum(0), of_bias.sum(0), None


def _group_mean(values: Tensor, groups: int) -> Tensor:
    """For each image and channel, its group's mean. The kernels take it to be contiguous."""
    grouped = values.view(len(values), groups, -1)
    return grouped.mean(2, keepdim=True).expand_as(grouped).flatten(1).contiguous()


def _scaled_and_shifted(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    result = torch.empty_like(x)
    return torch.addcmul(_per_channel(shift, x), x, _per_channel(scale, x), out=result)
