"""Which stretch of the input each position of each node depends on."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import gcd, lcm

from unetspec.analysis.shapes import Sized, nominal_sizes
from unetspec.analysis.size_set import Unsolved
from unetspec.ir.ops.base import IN_PLACE, Footprint

LONGEST_TABLE = 2**16
MOST_STEPS = 3_000_000

Reach = tuple[int, int] | None  # the first and last input position; None if only the bias


class Field:
    """On one axis, without borders: the reaches repeat, each time `shift` further along."""

    def __init__(self, reaches: Sequence[Reach], shift: int) -> None:
        self.reaches, self.shift = reaches, shift

    def at(self, position: int) -> Reach:
        rounds, index = divmod(position, len(self.reaches))
        reach = self.reaches[index]
        return reach and (reach[0] + rounds * self.shift, reach[1] + rounds * self.shift)

    @cached_property
    def jump(self) -> Fraction:
        """The distance between neighbouring positions, in input pixels."""
        return Fraction(self.shift, len(self.reaches))

    @cached_property
    def size(self) -> int:
        return max((last - first + 1 for first, last in filter(None, self.reaches)), default=0)

    @cached_property
    def ordered(self) -> bool:
        """Whether a window's two ends bound it, so that its other taps can be skipped."""
        pairs = pairwise([*self.reaches, self.at(len(self.reaches))])
        return all(a and b and a[0] <= b[0] and a[1] <= b[1] for a, b in pairs)


def _union(reaches: Sequence[Reach]) -> Reach:
    known = [reach for reach in reaches if reach]
    return (min(known)[0], max(last for _, last in known)) if known else None


class Fields:
    """Every node's field on each axis, absent once an op has seen the whole image.

    Raises Unsolved past its limits.
    """

    def __init__(self, sized: Sized) -> None:
        self._steps = 0
        rank = len(nominal_sizes(sized.graph))
        self.by_path: dict[str, list[Field]] = {
            name: [Field([(0, 0)], 1)] * rank
            for name in sized.graph.inputs
            if rank and len(sized.shapes.get(name, ())) == rank + 1
        }
        constant = sized.graph.inputs.keys() - self.by_path.keys()
        for path, node in sized.graph.nodes.items():
            if node.op is None or path not in sized.shapes:
                continue
            if all(source in constant for source in node.inputs):
                constant.add(path)  # such as a conditioning vector: it sees no pixel
            elif node.op.locality() != "whole_image" and len(sized.shapes[path]) == rank + 1:
                fields = []
                for axis in range(rank):
                    read = [
                        (source, footprint)
                        for source, footprint in footprints(sized, path, axis)
                        if source not in constant
                    ]
                    if not all(source in self.by_path for source, _ in read):
                        break
                    size = sized.concrete(path)[axis]
                    parts = [self._through(self.by_path[s][axis], f, size) for s, f in read]
                    fields.append(self._merge(parts, size) if parts else Field([None], 1))
                else:
                    self.by_path[path] = fields

    def receptive_field(self, paths: Sequence[str]) -> list[int] | None:
        if not all(path in self.by_path for path in paths):
            return None
        per_axis = zip(*(self.by_path[path] for path in paths), strict=True)
        return [max(field.size for field in fields) for fields in per_axis]

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MOST_STEPS:
            raise Unsolved

    def _through(self, field: Field, footprint: Footprint, size: int) -> Field:
        if footprint is IN_PLACE:
            return field
        period = footprint.outputs * len(field.reaches) // gcd(footprint.inputs, len(field.reaches))
        period = size if period > LONGEST_TABLE else period
        self._spend(period * 4)
        reaches = []
        for position in range(period):
            taps = footprint.taps(position)
            if field.ordered and len(taps) > 2:
                taps = taps[0], taps[-1]
            self._spend(len(taps))
            reaches.append(_union([field.at(tap) for tap in taps]))
        return Field(reaches, round(field.jump * footprint.inputs * period / footprint.outputs))

    def _merge(self, fields: list[Field], size: int) -> Field:
        first, *others = dict.fromkeys(fields)
        if not others:
            return first
        period = lcm(*(len(field.reaches) for field in fields))
        # Branches at different scales drift apart, so only the real positions make sense.
        if period > LONGEST_TABLE or any(other.jump != first.jump for other in others):
            period = size
        self._spend(period * len(fields))
        reaches = [_union([field.at(position) for field in fields]) for position in range(period)]
        return Field(reaches, round(first.jump * period))


def footprints(sized: Sized, path: str, axis: int) -> list[tuple[str, Footprint]]:
    """The inputs whose values a node reads, and how. A vector counts as one pixel."""
    node = sized.graph.nodes[path]
    assert node.op is not None
    shapes = [sized.shapes[source][:-1] for source in (*node.inputs, path)]
    *sizes, size = [(shape[axis] or 1) if axis < len(shape) else 1 for shape in shapes]
    found = zip(node.inputs, node.op.footprints(axis, sizes, size), strict=True)
    return [(source, footprint) for source, footprint in found if footprint]
