"""Crops and pads."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from unetspec.ir.arguments import Amounts, Offsets, on_axis, one_of, sides_on_axis
from unetspec.ir.expressions import Expression
from unetspec.ir.ops.base import (
    Channels,
    Footprint,
    Locality,
    MemoryUse,
    Op,
    Weight,
    same_rank,
    shifted,
)
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.registry import register_op
from unetspec.ir.ops.rules import OpError, Rules, Shape
from unetspec.ir.sizes import Size

PadMode = Literal["zeros", "reflect", "replicate"]


class Border(Op):
    needs_axes = True
    per_axis = ("amount", "offset")
    row_arguments = ("like",)
    direction: ClassVar[int]

    amount: Amounts | None = Field(None, description="Pixels, written like numeric padding.")
    like: str | None = Field(None, description="The row whose size to take.")
    offset: Offsets | None = Field(
        None, description="With `like`, the amount before. Centred by default."
    )

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        if (self.like is None) == (self.amount is None):
            raise OpError("bad-value", f"`{self.kind}` takes either `amount` or `like`")
        if self.offset is not None and self.like is None:
            raise OpError("bad-value", "`offset` goes with `like`", "offset")
        source = inputs[0]
        same_rank(source, inputs[-1])
        sizes = []
        for axis, size in enumerate(source.sizes):
            if self.amount is None:
                result = inputs[1].sizes[axis]
            else:
                result = size + sum(sides_on_axis(self.amount, axis)) * self.direction
            self._demand(axis, size, result, rules)
            sizes.append(result)
        return Shape(tuple(sizes), source.channels)

    @abstractmethod
    def _demand(self, axis: int, size: Size, result: Size, rules: Rules) -> None:
        """States what it needs of the sizes on one axis."""

    def _before(self, axis: int, total: Size) -> Size:
        if self.amount is not None:
            return Size(sides_on_axis(self.amount, axis)[0])
        return total // 2 if self.offset is None else Size(on_axis(self.offset, axis))

    @property
    @abstractmethod
    def mirrors(self) -> bool:
        """Whether it fills the borders by reflection."""

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint | None]:
        before = self._before(axis, Size(abs(size - sizes[0]))).constant
        footprint = shifted(-self.direction * before)
        if self.mirrors:
            footprint = footprint._replace(mirrors=True)
        return [footprint] if self.like is None else [footprint, None]

    def locality(self) -> Locality:
        return "by_margin"

    def output_channels(self, channels: Channels) -> Expression:
        return channels.inputs[0]

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing")


@register_op
class Crop(Border):
    """Cuts the borders off. A centred crop cuts the odd pixel at the end."""

    kind = "crop"
    direction = -1

    def _demand(self, axis: int, size: Size, result: Size, rules: Rules) -> None:
        need = size - result + 1 if self.like is None else result + on_axis(self.offset or 0, axis)
        rules.at_least(axis, size, need, "its input has size {have}, but the crop needs {need}")
        if self.like is not None and self.offset is None:
            rules.centred_crop(axis, size - result)

    def effect(self) -> Effect:
        return Effect("picks_positions")

    @property
    def mirrors(self) -> bool:
        return False


@register_op
class Pad(Border):
    """Adds borders. A centred pad adds the odd pixel at the end."""

    kind = "pad"
    direction = 1

    mode: Annotated[PadMode, one_of(PadMode)] = Field("zeros", description="What fills them.")

    def _demand(self, axis: int, size: Size, result: Size, rules: Rules) -> None:
        if self.like is not None:
            need = size + on_axis(self.offset or 0, axis)
            rules.at_least(axis, result, need, "it cannot pad from size {need} down to {have}")
        if self.mode == "reflect":
            before = self._before(axis, result - size)
            for side in (before, result - size - before):
                problem = "its input has size {have}, but reflecting that far needs {need}"
                rules.at_least(axis, size, side + 1, problem)

    def effect(self) -> Effect:
        return Effect("picks_positions", zeros=self.mode == "zeros")

    @property
    def mirrors(self) -> bool:
        return self.mode == "reflect"
