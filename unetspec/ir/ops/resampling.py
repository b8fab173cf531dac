"""Ops that change the resolution by interpolating."""

from collections.abc import Sequence
from fractions import Fraction
from math import gcd
from typing import Annotated, Literal

from pydantic import Field

from unetspec.ir.arguments import Counts, Flag, on_axis, one_of
from unetspec.ir.expressions import Expression
from unetspec.ir.ops.base import (
    Channels,
    Footprint,
    Locality,
    MemoryUse,
    Op,
    Weight,
    same_rank,
)
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.registry import register_op
from unetspec.ir.ops.rules import OpError, Rules, Shape
from unetspec.ir.sizes import Size

Mode = Literal["nearest", "linear"]


class Resampling(Op):
    needs_axes = True

    mode: Annotated[Mode, one_of(Mode)] = Field(
        "nearest", description="`nearest` goes by pixel centres; `linear` works in any rank."
    )
    align_corners: Flag = Field(
        False, description="Whether the corner pixels' centres meet; with `linear` only."
    )

    def _check_mode(self) -> None:
        if self.align_corners and self.mode != "linear":
            raise OpError("bad-value", "`align_corners` needs `mode: linear`", "align_corners")

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint | None]:
        source = sizes[0]

        def taps(position: int) -> range:
            if self.mode == "nearest":
                at, over = (2 * position + 1) * source // (2 * size), 0
            elif self.align_corners:
                at, over = divmod(position * (source - 1), max(size - 1, 1))
            else:
                at, over = divmod((2 * position + 1) * source - size, 2 * size)
            return range(at, at + (2 if over else 1))

        common = 1 if self.align_corners else gcd(source, size)
        centre = Fraction(source - size, 2 * size)
        footprint = Footprint(taps, centre, size // common, source // common)
        return [footprint] if len(sizes) == 1 else [footprint, None]

    def effect(self) -> Effect:
        return Effect("picks_positions" if self.mode == "nearest" else "averages")

    def output_channels(self, channels: Channels) -> Expression:
        return channels.inputs[0]

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing")


@register_op
class Upsample(Resampling):
    """Enlarges by a whole factor."""

    kind = "upsample"
    per_axis = ("factor",)

    factor: Counts = Field(description="The enlargement, for all axes or for each.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        self._check_mode()
        sizes = (size * on_axis(self.factor, axis) for axis, size in enumerate(inputs[0].sizes))
        return Shape(tuple(sizes), inputs[0].channels)

    def locality(self) -> Locality:
        return "by_corners" if self.align_corners else "local"


@register_op
class Resize(Resampling):
    """Resamples to another row's size, or to a fixed one, without antialiasing."""

    kind = "resize"
    per_axis = ("size",)
    row_arguments = ("like",)

    like: str | None = Field(None, description="The row whose size to take.")
    size: Counts | None = Field(None, description="A fixed size, for all axes or for each.")

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        self._check_mode()
        if (self.like is None) == (self.size is None):
            raise OpError("bad-value", "`resize` takes either `like` or `size`")
        source = inputs[0]
        if self.size is None:
            same_rank(source, inputs[1])
            return Shape(inputs[1].sizes, source.channels)
        sizes = (Size(on_axis(self.size, axis)) for axis in range(source.rank))
        return Shape(tuple(sizes), source.channels)

    def locality(self) -> Locality:
        return "by_corners" if self.align_corners else "by_ratio"
