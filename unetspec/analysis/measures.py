"""A network at one input size: the facts that reports print and claims are tested against."""

from collections.abc import Mapping
from functools import cached_property

from unetspec.analysis.fields import Fields
from unetspec.analysis.shapes import Sized, infer
from unetspec.analysis.size_set import Unsolved
from unetspec.analysis.valid_sizes import AxisSizes, nearest_working, valid_sizes
from unetspec.ir.arguments import Dimensions
from unetspec.ir.graph import Graph
from unetspec.ir.ops.rules import Shape

TYPICAL_SIZE = 256


class Measures:
    """Each analysis runs when it is first asked for."""

    def __init__(
        self, graph: Graph, sizes: Dimensions, assumed: Mapping[str, Shape] | None = None
    ) -> None:
        self.graph, self.assumed = graph, assumed or {}
        self.inference = infer(graph, sizes, assumed)
        self.sized = self.inference.at(sizes)

    @cached_property
    def axes(self) -> list[AxisSizes | None]:
        return valid_sizes(self.inference) if self.inference.complete else []

    @property
    def runs(self) -> bool:
        return self.inference.complete and not self.sized.failures

    @cached_property
    def clean(self) -> Sized | None:
        """At the best size near this one, which is known on every axis."""
        if not self.inference.complete:
            return None
        wanted = tuple(size or TYPICAL_SIZE for size in self.sized.sizes)
        sizes = nearest_working(self.inference, self.axes, wanted)
        if sizes == self.sized.sizes:
            return self.sized
        return None if sizes is None else self.inference.at(sizes)

    @cached_property
    def fields(self) -> Fields | None:
        sized = self.clean if None in self.sized.sizes else self.sized
        try:
            return Fields(sized) if sized else None
        except Unsolved:
            return None

    def receptive_field(self, *paths: str) -> list[int] | None:
        return self.fields.receptive_field(paths) if self.fields else None
