"""Ops that join several inputs."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from unetspec.diagnostics import listed
from unetspec.ir.arguments import one_of
from unetspec.ir.expressions import Expression, Number, Operation, total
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
from unetspec.ir.sizes import Size, smaller

FitMode = Literal["none", "crop"]


class Merge(Op):
    arity: ClassVar[tuple[int, int | None]] = (2, None)

    fit: Annotated[FitMode, one_of(FitMode)] = Field(
        "none", description="`crop` centre-crops every input to the smallest."
    )

    def sized(self, inputs: Sequence[Shape]) -> list[int]:
        """The inputs whose sizes must meet."""
        return list(range(len(inputs)))

    @abstractmethod
    def channels(self, counts: Sequence[int]) -> int:
        """The output's, from those of the inputs."""

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        sized = self.sized(inputs)
        first = inputs[sized[0]]
        for index, shape in enumerate(inputs):
            if shape.rank or index in sized:
                same_rank(first, shape)
        channels = self.channels([shape.channels for shape in inputs])
        sizes = (
            self._meet(axis, {index: inputs[index].sizes[axis] for index in sized}, rules)
            for axis in range(first.rank)
        )
        return Shape(tuple(sizes), channels)

    def _meet(self, axis: int, sizes: dict[int, Size], rules: Rules) -> Size:
        if self.fit == "crop":
            smallest = reduce(smaller, dict.fromkeys(sizes.values()))
            for size in sizes.values():
                rules.centred_crop(axis, size - smallest)
            return smallest
        first, *others = sizes
        for other in others:
            rules.equal(axis, sizes[first], sizes[other], (first, other))
        # They are equal wherever the network runs, so the simplest formula serves for all.
        return min(sizes.values(), key=lambda size: (not size.terms, size.period, size.depth))

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint]:
        return [shifted(max(source - size, 0) // 2) for source in sizes]

    def locality(self) -> Locality:
        return "by_margin"


@register_op
class Concat(Merge):
    """Joins the inputs' channels, in the order of `from`."""

    kind = "concat"

    def channels(self, counts: Sequence[int]) -> int:
        return sum(counts)

    def effect(self) -> Effect:
        return Effect("concatenates")

    def output_channels(self, channels: Channels) -> Expression:
        return total((formula, 1) for formula in channels.inputs)

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing")


class Arithmetic(Merge):
    symbol: ClassVar[str]

    def sized(self, inputs: Sequence[Shape]) -> list[int]:
        images = [index for index, shape in enumerate(inputs) if not shape.pooled]
        return images or [max(range(len(inputs)), key=lambda index: inputs[index].rank)]

    def channels(self, counts: Sequence[int]) -> int:
        if len(set(counts) - {1}) > 1:
            raise OpError(
                "channel-mismatch",
                f"its inputs have {listed(counts)} channels",
                help="a `conv` with `kernel: 1` changes the channels; only one channel broadcasts",
            )
        return max(counts)

    def output_channels(self, channels: Channels) -> Expression:
        widest = max(shape.channels for shape in channels.shapes)
        if widest > 1:
            return channels.inputs[[shape.channels for shape in channels.shapes].index(widest)]
        # All have one channel now, but a param may widen any of them.
        candidates: list[Expression] = []
        for formula in channels.inputs:
            if isinstance(formula, Operation) and formula.symbol == "max":
                candidates += formula.operands
            else:
                candidates.append(formula)
        open_ones = tuple(dict.fromkeys(f for f in candidates if not isinstance(f, Number)))
        if len(open_ones) > 1:
            return Operation("max", open_ones)
        return open_ones[0] if open_ones else 1

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0


@register_op
class Add(Arithmetic):
    """The sum. One channel, or a globally pooled input, is broadcast."""

    kind = "add"
    symbol = "+"

    def effect(self) -> Effect:
        return Effect("adds")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing")


@register_op
class Subtract(Arithmetic):
    """The first input less the second, broadcast as for `add`."""

    kind = "subtract"
    symbol = "-"
    arity = (2, 2)

    def effect(self) -> Effect:
        return Effect("subtracts")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing")


@register_op
class Multiply(Arithmetic):
    """The product, broadcast as for `add`."""

    kind = "multiply"
    symbol = "*"

    def effect(self) -> Effect:
        return Effect("multiplies")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="inputs")
