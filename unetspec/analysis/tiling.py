"""Whether tiles can reproduce a whole image's result exactly, and what they need to."""

from collections.abc import Mapping
from fractions import Fraction
from math import ceil, lcm
from typing import NamedTuple

from unetspec.analysis.fields import LONGEST_TABLE, footprints
from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import Sized
from unetspec.analysis.valid_sizes import AxisSizes
from unetspec.ir.graph import Node
from unetspec.ir.ops import Op
from unetspec.ir.ops.base import IN_PLACE, Footprint
from unetspec.ir.ops.rules import Shape
from unetspec.ir.sizes import Size

FAR = 2**40  # a size at which no tile's two borders are in each other's reach


class AxisTiling(NamedTuple):
    """In input pixels. A tile starts and ends a multiple of `alignment` from the image's ends."""

    halo: tuple[int, int]  # what a tile reads before and after the pixels that it gets right
    alignment: int
    shortest: int


class Tiling(NamedTuple):
    axes: tuple[AxisTiling, ...]

    def to_json(self) -> dict[str, object]:
        return {
            "exact": True,
            "halo": [list(axis.halo) for axis in self.axes],
            "alignment": [axis.alignment for axis in self.axes],
        }


class Obstacle(NamedTuple):
    row: str
    reason: str

    def to_json(self) -> dict[str, object]:
        return {"exact": False, "row": self.row, "reason": self.reason}


def tiling(measures: Measures, sizes: tuple[int, ...] | None = None) -> Tiling | Obstacle | None:
    """For the first output, on an image of these sizes: by default the best near the nominal."""
    graph, shapes = measures.graph, measures.inference.shapes
    if not measures.inference.complete or not measures.sized.sizes:
        return None
    output = next(iter(graph.outputs.values()))
    needed = graph.ancestors([output])
    nodes = [(node, op) for node, op in graph.ops() if node.path in needed]
    for node, op in nodes:
        if reason := _obstacle(shapes, node, op, measures.axes):
            return Obstacle(node.path, reason)
    sets = [axis.best for axis in measures.axes if axis and axis.best and not axis.best.max]
    if measures.clean is None or not len(sets) == len(measures.axes) == shapes[output].rank:
        return Obstacle(output, "has no known run of ever larger sizes")
    alignments = []
    for axis, best in enumerate(sets):
        formulas = {
            shapes[node.path].sizes[axis] for node, _ in nodes if shapes[node.path].rank > axis
        }
        periods = (lcm(size.period, size.trend.slope.denominator) for size in formulas)
        alignments.append(lcm(best.period, *periods))
    if max(alignments) > LONGEST_TABLE:
        return Obstacle(output, "has too long a period")
    near = sizes or measures.clean.sizes
    far = measures.inference.at(
        tuple((n or 0) + FAR // a * a for n, a in zip(near, alignments, strict=True))
    )
    if far.failures:
        return Obstacle(far.failures[0].node, "does not run on large images")
    axes = []
    for axis, (best, alignment) in enumerate(zip(sets, alignments, strict=True)):
        halo = _halo(far, [node for node, _ in nodes], axis)
        shortest = best.min
        if any(f.mirrors for node, _ in nodes for _, f in footprints(far, node.path, axis)):
            # A mirrored border reads as far inwards as it reaches outwards.
            shortest = max(shortest, 2 * sum(halo))
        axes.append(AxisTiling(halo, alignment, shortest))
    return Tiling(tuple(axes))


def margin(sized: Sized, path: str, axis: int) -> tuple[Fraction, Fraction]:
    """Where a result starts in the input, on which it is centred, and its pixels' size there."""
    slope = sized.inference.shapes[path].sizes[axis].trend.slope
    size, result = sized.sizes[axis] or 0, sized.concrete(path)[axis]
    jump = 1 / slope if slope else Fraction(size, result)
    return (size - result * jump) / 2, jump


def _halo(far: Sized, nodes: list[Node], axis: int) -> tuple[int, int]:
    """Follows the positions that never read beyond a tile's border, nor any padding."""
    size = far.sizes[axis] or 0
    exact = {name: range(size) for name in far.graph.inputs if len(far.shapes[name]) > 1}
    for node in nodes:
        if len(far.shapes[node.path]) > 1:
            length = far.concrete(node.path)[axis]
            read = footprints(far, node.path, axis)
            spans = [
                _exact_outputs(exact[source], f, length) for source, f in read if source in exact
            ]
            start = max((span.start for span in spans), default=0)
            exact[node.path] = range(start, min((span.stop for span in spans), default=length))
    origin, jump = margin(far, nodes[-1].path, axis)
    span = exact[nodes[-1].path]
    return ceil(origin + span.start * jump), ceil(size - origin - span.stop * jump)


def _exact_outputs(source: range, footprint: Footprint, length: int) -> range:
    if footprint is IN_PLACE:
        return range(source.start, min(source.stop, length))
    taps = [footprint.taps(position) for position in range(footprint.outputs)]
    start, stop = 0, length
    for position, read in enumerate(taps):
        if read:
            # Each repeat of the pattern moves the taps on by `footprint.inputs`.
            first = -((read[0] - source.start) // footprint.inputs)
            beyond = -((read[-1] - source.stop) // footprint.inputs)
            start = max(start, (first - 1) * footprint.outputs + position + 1)
            stop = min(stop, beyond * footprint.outputs + position)
    return range(start, stop)


def _obstacle(
    shapes: Mapping[str, Shape], node: Node, op: Op, axes: list[AxisSizes | None]
) -> str | None:
    sources = [shapes[source] for source in node.inputs]
    result = shapes[node.path]
    locality = op.locality()
    if locality == "whole_image" and sources[0].rank:
        return "sees the whole image"
    if locality == "by_corners":
        return "aligns corners, so where it samples depends on the image's size"
    for axis, size in enumerate(result.sizes[: len(axes)]):
        if not size.trend.slope:
            return "has a fixed size"
        if locality == "by_ratio" and not _proportional(sources[0].sizes[axis], size, axes[axis]):
            return "resizes by a ratio that depends on the image's size"
        if locality == "by_margin":
            slopes = {s.sizes[axis].trend.slope for s in sources if not s.pooled}
            if slopes != {size.trend.slope}:
                return "cuts or adds a margin that grows with the image"
    return None


def _proportional(source: Size, result: Size, axis: AxisSizes | None) -> bool:
    a, b = (axis and axis.affine(size, "best") for size in (source, result))
    return bool(a and b and a.slope * b.offset == b.slope * a.offset)
