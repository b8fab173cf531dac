"""Normalisation layers."""

from collections.abc import Sequence

from pydantic import Field

from unetspec.ir.arguments import Count, Flag, Positive, Share
from unetspec.ir.ops.base import Op, Weight, learned
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.rules import OpError, Rules, Shape

ONE_VALUE = "it would normalise a single value, which leaves only zeros"


class Norm(Op):
    adjustable = ("epsilon", "momentum", "groups")

    epsilon: Positive = Field(1e-5, description="Added to the variance.")
    affine: Flag = Field(True, description="Whether it learns a scale and a shift.")
    frozen: Flag = Field(
        False, description="Whether training leaves it, and its statistics, alone."
    )

    def weights(self, channels: int, rank: int) -> tuple[Weight, ...]:
        names = ("weight", "bias") if self.affine else ()
        return tuple(learned(name, (channels,), self.frozen) for name in names)

    def effect(self) -> Effect:
        return Effect("computes")


class BatchNorm(Norm):
    """Normalises each channel over the batch, and keeps running statistics for inference."""

    kind = "batch_norm"

    momentum: Share = Field(0.1, description="The new batch's weight in the running statistics.")

    def weights(self, channels: int, rank: int) -> tuple[Weight, ...]:
        statistics = ("running_mean", "running_var")
        running = (Weight(name, (channels,), "running_stats") for name in statistics)
        return (*super().weights(channels, rank), *running)


class InstanceNorm(Norm):
    """Normalises each channel of each image."""

    kind = "instance_norm"
    needs_axes = True
    sees_whole_image = True

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        rules.product(inputs[0].sizes, 2, False, ONE_VALUE)
        return inputs[0]


class GroupNorm(Norm):
    """Normalises groups of channels of each image."""

    kind = "group_norm"
    sees_whole_image = True

    groups: Count = Field(description="How many groups; it must divide the channels.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        (source,) = inputs
        if source.channels % self.groups:
            message = f"{self.groups} groups do not divide {source.channels} channels"
            raise OpError("channel-mismatch", message, "groups")
        if source.channels == self.groups:
            rules.product(source.sizes, 2, False, ONE_VALUE)
        return source


class LayerNorm(Norm):
    """Normalises the channels at each position."""

    kind = "layer_norm"
