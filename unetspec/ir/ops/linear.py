"""Convolutions and dense layers."""

from abc import abstractmethod
from collections.abc import Sequence
from math import prod
from typing import Annotated, Literal

from pydantic import Field

from unetspec.ir.arguments import Count, Counts, Flag, Offsets, Padding, on_axis, one_of
from unetspec.ir.expressions import Expression
from unetspec.ir.ops.base import (
    Channels,
    Footprint,
    Locality,
    MemoryUse,
    Op,
    Pointwise,
    Weight,
    WeightKind,
    learned,
)
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.registry import register_op
from unetspec.ir.ops.rules import OpError, Rules, Shape
from unetspec.ir.ops.window import Window, split

Init = Literal["he_normal", "he_uniform", "glorot_normal", "glorot_uniform", "zeros", "bilinear"]
PADDING_HELP = (
    "`valid` and `same` follow TensorFlow's rules, numbers PyTorch's: one for all sides, "
    "one per axis, or [before, after] per axis."
)


class Linear(Op):
    fuses = True

    bias: Flag = Field(True, description="Whether to add a learned bias.")
    frozen: Flag = Field(False, description="Whether training leaves the kernel and bias alone.")
    init: Annotated[Init, one_of(Init)] = Field("he_normal", description="The kernel's start.")

    @abstractmethod
    def kernel_shape(self, channels: int, rank: int) -> tuple[int, ...]:
        """For an input with these channels and this many spatial axes."""

    def _kernel_and_bias(self, source: Shape, kind: WeightKind, width: int) -> tuple[Weight, ...]:
        shape = self.kernel_shape(source.channels, source.rank)
        kernel = learned("weight", shape, kind, self.frozen)
        return (kernel, learned("bias", (width,), "shift", self.frozen)) if self.bias else (kernel,)

    def _kernel_size(self, source: Sequence[int]) -> int:
        return prod(self.kernel_shape(source[-1], len(source) - 1))

    def effect(self) -> Effect:
        return Effect("computes")


class Convolution(Linear):
    needs_axes = True
    adjustable = ("filters", "groups")

    filters: Count = Field(description="Channels of the output.")
    kernel: Counts = Field(description="The window's size, for all axes or for each.")
    stride: Counts = Field(1, description="The window's step, for all axes or for each.")
    padding: Padding = Field("valid", description=PADDING_HELP)
    dilation: Counts = Field(1, description="The distance between the kernel's taps.")

    def window(self, axis: int) -> Window:
        geometry = (on_axis(value, axis) for value in (self.kernel, self.stride, self.dilation))
        kernel, stride, dilation = geometry
        return Window.on_axis(axis, kernel, stride, dilation, self.padding)

    def _kernel(self, rank: int) -> list[int]:
        return [on_axis(self.kernel, axis) for axis in range(rank)]

    def locality(self) -> Locality:
        return "local"

    def output_channels(self, channels: Channels) -> Expression:
        return channels.argument("filters")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="inputs", reorders=True)


@register_op
class Conv(Convolution):
    """A convolution in 1, 2 or 3 dimensions."""

    kind = "conv"
    per_axis = ("kernel", "stride", "padding", "dilation")

    groups: Count = Field(1, description="Groups of channels that are convolved apart.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        (source,) = inputs
        if source.channels % self.groups or self.filters % self.groups:
            raise OpError(
                "channel-mismatch",
                f"{self.groups} groups must divide both the {source.channels} input channels "
                f"and the {self.filters} filters",
                "groups",
            )
        sizes = (self.window(a).infer(a, size, rules) for a, size in enumerate(source.sizes))
        return Shape(tuple(sizes), self.filters)

    def kernel_shape(self, channels: int, rank: int) -> tuple[int, ...]:
        return (self.filters, channels // self.groups, *self._kernel(rank))

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return self._kernel_and_bias(inputs[0], "kernel", self.filters)

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return self._kernel_size(inputs[0]) * prod(output[:-1])

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint]:
        return [self.window(axis).footprint(sizes[0])]


@register_op
class ConvTranspose(Convolution):
    """A transposed convolution, or up-convolution."""

    kind = "conv_transpose"
    per_axis = (*Conv.per_axis, "output_padding")

    output_padding: Offsets = Field(0, description="Added at the end; with numeric padding only.")

    def trim(self, axis: int) -> tuple[int, int]:
        """What is cut from each end of the full result. Below zero, the end is extended."""
        window = self.window(axis)
        spare = window.extent - window.stride
        if isinstance(self.padding, str) or window.padding is None:
            return split(spare) if self.padding == "same" and spare > 0 else (0, min(spare, 0))
        return window.padding[0], window.padding[1] - on_axis(self.output_padding, axis)

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        sizes = []
        for axis, size in enumerate(inputs[0].sizes):
            window = self.window(axis)
            self._check_output_padding(on_axis(self.output_padding, axis), window)
            kept = window.extent - sum(self.trim(axis))
            sizes.append((size - 1) * window.stride + kept)
            if kept < 1:
                rules.at_least(axis, sizes[-1], 1, "its padding leaves an output of size {have}")
        return Shape(tuple(sizes), self.filters)

    def _check_output_padding(self, amount: int, window: Window) -> None:
        if amount and isinstance(self.padding, str):
            message = f"`output_padding` goes with numeric padding, not with `{self.padding}`"
            raise OpError("bad-value", message, "output_padding", "give `padding` as a number")
        if amount >= max(window.stride, window.dilation):
            message = "`output_padding` must be smaller than the stride or the dilation"
            raise OpError("bad-value", message, "output_padding")

    def kernel_shape(self, channels: int, rank: int) -> tuple[int, ...]:
        return (channels, self.filters, *self._kernel(rank))

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return self._kernel_and_bias(inputs[0], "transposed_kernel", self.filters)

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return self._kernel_size(inputs[0]) * prod(inputs[0][:-1])

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint]:
        return [self.window(axis).transposed_footprint(self.trim(axis)[0])]


@register_op
class Dense(Linear, Pointwise):
    """A fully connected layer. On an image it acts on each position's channels."""

    kind = "dense"
    adjustable = ("units",)

    units: Count = Field(description="Channels of the output.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        if self.init == "bilinear":
            raise OpError("bad-value", "`bilinear` needs a kernel with spatial axes", "init")
        return Shape(inputs[0].sizes, self.units)

    def kernel_shape(self, channels: int, rank: int) -> tuple[int, ...]:
        return (self.units, channels)

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return self._kernel_and_bias(inputs[0], "kernel", self.units)

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return self._kernel_size(inputs[0]) * prod(output[:-1])

    def output_channels(self, channels: Channels) -> Expression:
        return channels.argument("units")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="inputs")
