"""Normalisation layers."""

from collections.abc import Sequence

from pydantic import Field

from unetspec.ir.arguments import Count, Flag, Positive, Share
from unetspec.ir.expressions import Expression
from unetspec.ir.ops.base import (
    Channels,
    MemoryUse,
    Op,
    Pointwise,
    Weight,
    WholeImage,
    learned,
)
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.registry import register_op
from unetspec.ir.ops.rules import OpError, Rules, Shape

ONE_VALUE = "it would normalise a single value, which leaves only zeros"


class Norm(Op):
    """Keeps its input's shape, and may learn a scale and a shift for each channel."""

    family = "norm"
    adjustable = ("epsilon", "momentum", "groups")

    epsilon: Positive = Field(1e-5, description="Added to the variance.")
    affine: Flag = Field(True, description="Whether it learns a scale and a shift.")
    frozen: Flag = Field(
        False, description="Whether training leaves it, and its statistics, alone."
    )

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        return inputs[0]

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        if not self.affine:
            return ()
        shape = (inputs[0].channels,)
        return (
            learned("weight", shape, "scale", self.frozen),
            learned("bias", shape, "shift", self.frozen),
        )

    def effect(self) -> Effect:
        return Effect("computes")

    def output_channels(self, channels: Channels) -> Expression:
        return channels.inputs[0]

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="inputs")


@register_op
class BatchNorm(Norm, Pointwise):
    """Normalises each channel over the batch, and keeps running statistics for inference."""

    kind = "batch_norm"

    momentum: Share = Field(0.1, description="The new batch's weight in the running statistics.")

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        shape = (inputs[0].channels,)
        return (
            *super().weights(inputs),
            Weight("running_mean", shape, "shift", "running_stats"),
            Weight("running_var", shape, "scale", "running_stats"),
        )


@register_op
class InstanceNorm(Norm, WholeImage):
    """Normalises each channel of each image."""

    kind = "instance_norm"
    needs_axes = True

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        rules.product(inputs[0].sizes, 2, False, ONE_VALUE)
        return inputs[0]


@register_op
class GroupNorm(Norm, WholeImage):
    """Normalises groups of channels of each image."""

    kind = "group_norm"

    groups: Count = Field(description="How many groups; it must divide the channels.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        (source,) = inputs
        if source.channels % self.groups:
            message = f"{self.groups} groups do not divide {source.channels} channels"
            raise OpError("channel-mismatch", message, "groups")
        if source.channels == self.groups:
            rules.product(source.sizes, 2, False, ONE_VALUE)
        return source


@register_op
class LayerNorm(Norm, Pointwise):
    """Normalises the channels at each position."""

    kind = "layer_norm"
    for_one_channel = "another norm"
