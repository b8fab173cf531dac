"""Infers every node's shape as a formula in the input's size, then reads those at given sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from unetspec.diagnostics import Diagnostic, UsageError, counted, shape_text
from unetspec.ir import limits
from unetspec.ir.arguments import Dimensions
from unetspec.ir.graph import Graph, Input, Node
from unetspec.ir.ops import Op
from unetspec.ir.ops.rules import AtLeast, Condition, Equal, OpError, Rules, Shape
from unetspec.ir.sizes import N, Size, SizesAt


@dataclass(frozen=True)
class Inference:
    """Shapes by path. A node with an error, or downstream of one, has none."""

    graph: Graph
    shapes: Mapping[str, Shape]
    rules: Rules
    diagnostics: tuple[Diagnostic, ...]

    @property
    def complete(self) -> bool:
        return len(self.shapes) == len(self.graph.nodes) + len(self.graph.inputs)

    @property
    def output(self) -> Shape:
        return self.shapes[next(iter(self.graph.outputs.values()))]

    def at(self, sizes: Dimensions) -> "Sized":
        return Sized(self, sizes)


def leading_input(graph: Graph) -> Input:
    """The input whose size the others follow: the first that has spatial axes."""
    images = (one for one in graph.inputs.values() if one.shape is None or one.shape[:-1])
    return next(images, next(iter(graph.inputs.values())))


def nominal_sizes(graph: Graph) -> Dimensions:
    return (leading_input(graph).shape or ())[:-1]


def input_channels(graph: Graph) -> int:
    return (leading_input(graph).shape or (0,))[-1] or 0


def spatial_sizes(graph: Graph, sizes: int | Sequence[int], label: str) -> tuple[int, ...]:
    """A user's size as one number per axis. The input's channels may follow it."""
    shape = leading_input(graph).shape or ()
    rank = len(shape[:-1])
    given = (sizes,) if isinstance(sizes, int) else tuple(sizes)
    if len(given) == 1 and rank:
        given *= rank
    if given[rank:] not in ((), shape[-1:]) or len(given) < rank:
        raise UsageError(
            f"{label} {shape_text(given)} does not suit the input {shape_text(shape)}, which has "
            f"{counted(rank, 'spatial axis', 'spatial axes')}"
        )
    if not all(0 < size <= limits.ARGUMENT for size in given):
        raise UsageError(f"{label} takes sizes from 1 to {limits.ARGUMENT:,}")
    return given[:rank]


def infer(
    graph: Graph, sizes: Dimensions | None = None, assumed: Mapping[str, Shape] | None = None
) -> Inference:
    """`sizes` stands in for `any`. The nodes in `assumed` are taken to have those shapes."""
    nominal = nominal_sizes(graph)
    shapes = {
        name: input_shape(one.shape, nominal) for name, one in graph.inputs.items() if one.shape
    }
    weighted_at = [SizesAt(n or given) for n, given in zip(nominal, sizes or nominal, strict=True)]
    rules, diagnostics = Rules(), []
    for path, node in graph.nodes.items():
        if node.op is not None and all(source in shapes for source in node.inputs):
            rules.node = path
            try:
                if not node.op.keeps_shape:
                    for source in node.inputs:
                        shapes[source] = _pinned(shapes[source], weighted_at, rules)
                shapes[path] = _apply(node.op, [shapes[source] for source in node.inputs], rules)
            except OpError as error:
                diagnostics.append(_diagnostic(node, error))
        if assumed and path in assumed:
            shapes[path] = assumed[path]
    return Inference(graph, shapes, rules, tuple(diagnostics))


def input_shape(shape: Dimensions, nominal: Dimensions) -> Shape:
    *sizes, channels = shape
    follows = tuple(sizes) == nominal
    return Shape(
        tuple(N if follows or size is None else Size(size) for size in sizes), channels or 0
    )


def _pinned(shape: Shape, at: Sequence[SizesAt], rules: Rules) -> Shape:
    """Fixes a flattened tensor's length, once an op has to know it."""
    if not shape.flattened:
        return shape
    sizes = [_axis(at, axis).get(size) for axis, size in enumerate(shape.flattened)]
    if None in sizes:
        hint = "give the input's size in place of `any`, or use a global pool"
        raise OpError("fixed-size", "it needs to know the flattened input's length", help=hint)
    positions = prod(max(size or 1, 1) for size in sizes)
    problem = f"it is built for a flattened input of {positions * shape.channels:,} values"
    rules.product(shape.flattened, positions, True, problem)
    return Shape((), positions * shape.channels)


def _apply(op: Op, inputs: list[Shape], rules: Rules) -> Shape:
    op.check_rank(inputs[0].rank)
    shape = op.infer(inputs, rules)
    if (
        shape is not inputs[0]
        and max(shape.channels, *map(_magnitude, shape.sizes), 0) > limits.MAGNITUDE
    ):
        raise OpError("limit", "its size, stride or number of channels is beyond 2⁶²")
    return shape


def _magnitude(size: Size) -> int:
    return max(abs(size.constant), size.period, *(abs(factor) for _, factor in size.terms))


def _diagnostic(node: Node, error: OpError) -> Diagnostic:
    argument = node.arguments.get(error.key or "")
    span = argument.span if argument else node.span
    return Diagnostic(error.code, f"`{node.path}`: {error}", span, error.help)


def _axis(at: Sequence[SizesAt], axis: int) -> SizesAt:
    # A reshape can add axes, whose sizes are constants.
    return at[axis] if axis < len(at) else SizesAt(None)


class Sized:
    """The shapes at one input size. An axis given as None stays unknown."""

    def __init__(self, inference: Inference, sizes: Dimensions) -> None:
        self.inference, self.graph, self.sizes = inference, inference.graph, sizes
        self._at = [SizesAt(size) for size in sizes]
        self._all = {path: self._dimensions(shape) for path, shape in inference.shapes.items()}

    def value(self, axis: int, size: Size) -> int | None:
        return _axis(self._at, axis).get(size)

    def _values(self, sizes: Sequence[Size]) -> list[int | None]:
        return [self.value(axis, size) for axis, size in enumerate(sizes)]

    def _product(self, sizes: Sequence[Size]) -> int | None:
        values = self._values(sizes)
        return None if None in values else prod(value or 0 for value in values)

    def _dimensions(self, shape: Shape) -> Dimensions:
        positions = self._product(shape.flattened)
        return (*self._values(shape.sizes), positions and positions * shape.channels)

    def holds(self, condition: Condition) -> bool:
        """True also where the sizes are unknown."""
        if isinstance(condition, AtLeast | Equal):
            gap = self.value(condition.axis, condition[1] - condition[2])
            return gap is None or (gap == 0 if isinstance(condition, Equal) else gap >= 0)
        count = self._product(condition.sizes)
        return count in (None, condition.positions) or (
            not condition.exactly and (count or 0) > condition.positions
        )

    @cached_property
    def _outcome(self) -> tuple[dict[str, Dimensions], dict[str, Condition]]:
        broken: dict[str, Condition] = {}
        for condition in self.inference.rules.conditions:
            if condition.node not in broken and not self.holds(condition):
                broken[condition.node] = condition
        if not broken:
            return self._all, broken
        shapes, causes = (
            {name: self._all[name] for name in self.graph.inputs if name in self._all},
            {},
        )
        for path, node in self.graph.nodes.items():
            if path in self._all and all(source in shapes for source in node.inputs):
                if path in broken:
                    causes[path] = broken[path]
                else:
                    shapes[path] = self._all[path]
        return shapes, causes

    @property
    def shapes(self) -> Mapping[str, Dimensions]:
        """By path, for the nodes that run."""
        return self._outcome[0]

    @property
    def failures(self) -> list[Condition]:
        """The conditions that fail first: none of them is downstream of another."""
        return list(self._outcome[1].values())

    def concrete(self, path: str) -> tuple[int, ...]:
        """For callers that gave every size."""
        return tuple(size or 0 for size in self.shapes[path])
