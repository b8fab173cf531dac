"""Pools, and the op that undoes one."""

from collections.abc import Sequence

from pydantic import Field, InstanceOf

from unetspec.ir.arguments import Counts, Flag, Padding, PerAxis, on_axis
from unetspec.ir.expressions import Expression
from unetspec.ir.ops.base import (
    Channels,
    Footprint,
    Locality,
    MemoryUse,
    Op,
    Weight,
    WholeImage,
    same_rank,
)
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.linear import PADDING_HELP
from unetspec.ir.ops.registry import register_op
from unetspec.ir.ops.rules import OpError, Rules, Shape
from unetspec.ir.ops.window import Window
from unetspec.ir.sizes import ONE


class Pool(Op):
    needs_axes = True
    per_axis = ("kernel", "stride", "padding")

    kernel: Counts = Field(description="The window's size, for all axes or for each.")
    stride: Counts | None = Field(None, description="The window's step; the kernel by default.")
    padding: Padding = Field("valid", description=PADDING_HELP)
    ceil: Flag = Field(False, description="Whether a last, partial window counts.")

    @property
    def step(self) -> PerAxis:
        return self.kernel if self.stride is None else self.stride

    def window(self, axis: int) -> Window:
        kernel, stride = on_axis(self.kernel, axis), on_axis(self.step, axis)
        window = Window.on_axis(axis, kernel, stride, 1, self.padding)
        if not self.ceil or window.padding is None:
            return window
        # PyTorch's rule: the last window must start on a real pixel.
        return window._replace(overhang=min(stride - 1, kernel - 1 - window.padding[1]))

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        if self.ceil and self.padding == "same":
            raise OpError("bad-value", "`ceil` does not go with `padding: same`", "ceil")
        sizes = []
        for axis, size in enumerate(inputs[0].sizes):
            window = self.window(axis)
            if max(window.padding or (0,)) > window.kernel // 2:
                raise OpError("bad-value", "a pool's padding is at most half its kernel", "padding")
            sizes.append(window.infer(axis, size, rules))
        return Shape(tuple(sizes), inputs[0].channels)

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint]:
        return [self.window(axis).footprint(sizes[0])]

    def locality(self) -> Locality:
        return "local"

    def output_channels(self, channels: Channels) -> Expression:
        return channels.inputs[0]

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0


@register_op
class MaxPool(Pool):
    """The largest value in each window. Padding never wins."""

    kind = "max_pool"

    def effect(self) -> Effect:
        return Effect("takes_maxima")

    def memory_use(self) -> MemoryUse:
        # Its indices take two floats each.
        return MemoryUse(backward_keeps="inputs", extra_kept=2, scratch=2)


@register_op
class AvgPool(Pool):
    """Each window's mean. Numeric padding counts as zeros; `same` padding does not count."""

    kind = "avg_pool"

    def effect(self) -> Effect:
        if isinstance(self.padding, str):
            return Effect("averages")
        sides = self.padding if isinstance(self.padding, tuple) else (self.padding,)
        return Effect("averages", zeros=any(side not in (0, (0, 0)) for side in sides))

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="inputs")


@register_op
class MaxUnpool(Op):
    """Puts each value back where a `max_pool` found its maximum, and zeros elsewhere."""

    kind = "max_unpool"
    needs_axes = True
    row_arguments = ("indices",)

    indices: str = Field(description="The `max_pool` row to undo.")
    pool: InstanceOf[MaxPool] = Field(exclude=True)

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        values, pooled, source = inputs
        same_rank(values, pooled)
        if values.channels != pooled.channels:
            raise OpError(
                "channel-mismatch",
                f"its input has {values.channels} channels, but `{self.indices}` "
                f"has indices for {pooled.channels}",
            )
        for axis, sizes in enumerate(zip(values.sizes, pooled.sizes, strict=True)):
            rules.equal(axis, *sizes, operands=(0, 1))
        return source

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint | None]:
        window = self.pool.window(axis)
        back = window.transposed_footprint(before=-window.footprint(size).taps(0)[0])
        return [back, back, None]

    def effect(self) -> Effect:
        return Effect("picks_values", zeros=True)

    def locality(self) -> Locality:
        return "local"

    def output_channels(self, channels: Channels) -> Expression:
        return channels.inputs[0]

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0

    def memory_use(self) -> MemoryUse:
        # It scatters into a padded copy.
        return MemoryUse(backward_keeps="inputs", scratch=3)


class GlobalPool(WholeImage):
    needs_axes = True

    keep_axes: Flag = Field(False, description="Whether the axes stay, at size 1.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        return Shape((ONE,) * inputs[0].rank if self.keep_axes else (), inputs[0].channels)

    def output_channels(self, channels: Channels) -> Expression:
        return channels.inputs[0]

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing")


@register_op
class GlobalAvgPool(GlobalPool):
    """Each channel's mean over the whole image."""

    kind = "global_avg_pool"

    def effect(self) -> Effect:
        return Effect("averages")


@register_op
class GlobalMaxPool(GlobalPool):
    """Each channel's largest value in the whole image."""

    kind = "global_max_pool"

    def effect(self) -> Effect:
        return Effect("takes_maxima")
