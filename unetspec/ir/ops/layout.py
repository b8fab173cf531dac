"""Ops that move values between axes and channels."""

from collections.abc import Sequence
from math import prod

from pydantic import Field

from unetspec.diagnostics import shape_text
from unetspec.ir.arguments import Count, Counts, FixedShape, Index, on_axis
from unetspec.ir.expressions import Expression, combine, total
from unetspec.ir.ops.base import (
    Channels,
    Footprint,
    Locality,
    MemoryUse,
    Op,
    Pointwise,
    Weight,
    WholeImage,
    enlarged,
)
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.registry import register_op
from unetspec.ir.ops.rules import OpError, Rules, Shape
from unetspec.ir.sizes import Size


class Regrouping(Op):
    """Only moves values, or leaves some out."""

    def effect(self) -> Effect:
        return Effect("regroups")

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing")


@register_op
class Flatten(Regrouping, WholeImage):
    """Makes a vector, in channels-last order."""

    kind = "flatten"

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        return Shape((), inputs[0].channels, flattened=inputs[0].sizes)

    def output_channels(self, channels: Channels) -> Expression:
        return total([(channels.inputs[0], channels.positions or 1)])


@register_op
class Reshape(Regrouping, WholeImage):
    """Gives the same values a fixed shape, in channels-last order."""

    kind = "reshape"

    shape: FixedShape = Field(description="The new shape, channels last.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        (source,) = inputs
        values = prod(self.shape)
        problem = f"its input does not have the {values:,} values of {shape_text(self.shape)}"
        if values % source.channels:
            raise OpError("fixed-size", problem, "shape")
        rules.product(source.sizes, values // source.channels, True, problem)
        return Shape(tuple(map(Size, self.shape[:-1])), self.shape[-1])

    def output_channels(self, channels: Channels) -> Expression:
        return self.shape[-1]


@register_op
class PixelShuffle(Regrouping):
    """Trades channels for resolution, in PyTorch's channel order."""

    kind = "pixel_shuffle"
    needs_axes = True
    per_axis = ("factor",)

    factor: Counts = Field(description="The enlargement, for all axes or for each.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        (source,) = inputs
        factors = [on_axis(self.factor, axis) for axis in range(source.rank)]
        if source.channels % prod(factors):
            message = f"it needs a multiple of {prod(factors)} channels, not {source.channels}"
            raise OpError("channel-mismatch", message, "factor")
        sizes = (size * factor for size, factor in zip(source.sizes, factors, strict=True))
        return Shape(tuple(sizes), source.channels // prod(factors))

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint]:
        return [enlarged(on_axis(self.factor, axis))]

    def locality(self) -> Locality:
        return "local"

    def output_channels(self, channels: Channels) -> Expression:
        factors = (on_axis(self.factor, axis) for axis in range(channels.shapes[0].rank))
        return combine("//", channels.inputs[0], prod(factors))


@register_op
class SliceChannels(Regrouping, Pointwise):
    """Keeps the channels from `start` up to, but without, `stop`."""

    kind = "slice_channels"
    adjustable = ("start", "stop")

    start: Index = Field(0, description="The first channel that is kept, counted from 0.")
    stop: Count | None = Field(None, description="The first that is not; by default none.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        (source,) = inputs
        stop = self.stop or source.channels
        if not self.start < stop <= source.channels:
            message = f"it cannot keep {self.start} to {stop} of {source.channels} channels"
            raise OpError("channel-mismatch", message, "stop")
        return Shape(source.sizes, stop - self.start)

    def output_channels(self, channels: Channels) -> Expression:
        stop = channels.argument("stop") if self.stop else channels.inputs[0]
        return total([(stop, 1), (channels.argument("start"), -1)])
