"""Cuts a graph into single ops, so that two backends can be compared on each alone."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from unetspec.analysis.cost import weights_of
from unetspec.analysis.shapes import Sized
from unetspec.ir.graph import Graph, Input, Node
from unetspec.ir.ops import Activation, Conv, Norm, Op

VALUES_AT_ONCE = 2**24  # in one image's inputs and outputs, and in weights
SHORTEST_SLAB = 8

Shape = tuple[int, ...]


def isolate_ops(sized: Sized) -> Iterator[Graph]:
    """Graphs of modest size, in which every op is an output and reads inputs of its own."""
    group: list[tuple[Node, list[Shape]]] = []
    values = 0
    for node, op in sized.graph.ops():
        shapes = [sized.concrete(path) for path in node.inputs]
        own = sum(map(prod, shapes)) + prod(sized.concrete(node.path))
        if own > VALUES_AT_ONCE and isinstance(op, Conv | Norm | Activation):
            shapes = [_slab(op, shapes[0], VALUES_AT_ONCE / own)]
        own += sum(prod(weight.shape) for weight in weights_of(sized.inference, node))
        if group and values + own > VALUES_AT_ONCE:
            yield _isolated(sized, group)
            group, values = [], 0
        group.append((node, shapes))
        values += own
    yield _isolated(sized, group)


def _slab(op: Op, shape: Shape, share: float) -> Shape:
    """Shortens the first axis to about `share` of it, for an op that takes any length.

    TensorFlow's gradient of a 3D convolution holds a copy of its input for each tap. Whole
    strides are taken away, so that the windows meet both ends as they did.
    """
    if len(shape) == 1:
        return shape
    stride, extent = 1, 1
    if isinstance(op, Conv):
        stride, extent = op.window(0).stride, op.window(0).extent
    wanted = max(int(shape[0] * share), SHORTEST_SLAB, 2 * (extent + stride))
    strides_cut = max(shape[0] - wanted, 0) // stride
    return (shape[0] - strides_cut * stride, *shape[1:])


def _isolated(sized: Sized, group: list[tuple[Node, list[Shape]]]) -> Graph:
    inputs, nodes = {}, []
    for node, shapes in group:
        names = tuple(f"{node.path}.in{index}" for index in range(len(node.inputs)))
        for name, shape in zip(names, shapes, strict=True):
            inputs[name] = Input(name, shape, None, node.span)
        nodes.append(replace(node, inputs=names))
    graph = sized.graph.flat({node.path: node.path for node in nodes}, nodes)
    return replace(graph, inputs=inputs)
