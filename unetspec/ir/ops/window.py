"""The geometry of a sliding window on one axis, shared by convolutions and pools."""

from fractions import Fraction
from math import gcd
from typing import Literal, NamedTuple

from unetspec.ir.arguments import Sides, sides_on_axis
from unetspec.ir.ops.base import Footprint
from unetspec.ir.ops.rules import Rules
from unetspec.ir.sizes import Size


class Window(NamedTuple):
    kernel: int
    stride: int
    dilation: int
    padding: tuple[int, int] | None  # None is a `same` that depends on the input's size
    overhang: int = 0  # how far `ceil` lets the last window pass the padding

    @classmethod
    def on_axis(
        cls,
        axis: int,
        kernel: int,
        stride: int,
        dilation: int,
        padding: Literal["valid", "same"] | Sides,
    ) -> "Window":
        if not isinstance(padding, str):
            return cls(kernel, stride, dilation, sides_on_axis(padding, axis))
        total = dilation * (kernel - 1) if padding == "same" else 0
        varies = total and stride > 1
        return cls(kernel, stride, dilation, None if varies else split(total))

    @property
    def extent(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def infer(self, axis: int, size: Size, rules: Rules) -> Size:
        # At any stride, `same` gives as many windows as the padding for stride 1 would.
        padding = self.extent - 1 if self.padding is None else sum(self.padding)
        least = self.extent - padding - self.overhang
        if least > 1:
            rules.at_least(axis, size, least, "its input has size {have}, but it needs {need}")
        if self.stride == 1:
            return size + (1 - least)
        if self.extent >= self.stride:
            rules.stride_fits(axis, (size if padding else size - self.extent) % self.stride)
        return (size - least) // self.stride + 1

    def footprint(self, size: int) -> Footprint:
        sides = self.padding or split(max(self.extent - (size % self.stride or self.stride), 0))

        def taps(position: int) -> range:
            start = position * self.stride - sides[0]
            return range(start, start + self.extent, self.dilation)

        # A causal convolution is lopsided on purpose, so its output stays where it is.
        causal = sides == (self.extent - 1, 0)
        centre = Fraction(0) if causal else Fraction(self.extent - 1, 2) - sides[0]
        return Footprint(taps, centre, inputs=self.stride)

    def transposed_footprint(self, before: int) -> Footprint:
        common = gcd(self.stride, self.dilation)
        spacing = self.dilation // common
        inverse = pow(self.stride // common, -1, spacing)

        def taps(position: int) -> range:
            """Each i at which i * stride + tap * dilation lands on this position."""
            target = position + before
            if target % common:
                return range(0)
            first = -((self.extent - 1 - target) // self.stride)
            first += (target // common * inverse - first) % spacing
            return range(first, target // self.stride + 1, spacing)

        centre = (before - Fraction(self.extent - 1, 2)) / self.stride
        return Footprint(taps, centre, outputs=self.stride)


def split(total: int) -> tuple[int, int]:
    """Before and after, with the odd pixel at the end."""
    return total // 2, total - total // 2
