"""Cuts a graph into single ops, so that two backends can be compared on each alone."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from unetspec.analysis.shapes import Sized
from unetspec.ir.graph import Graph, Input, Node

VALUES_AT_ONCE = 2**24


def isolate_ops(sized: Sized) -> Iterator[Graph]:
    """Graphs of modest size, in which every op is an output and reads inputs of its own."""
    group: list[Node] = []
    values = 0
    for node, _ in sized.graph.ops():
        own = sum(prod(sized.concrete(path)) for path in (*node.inputs, node.path))
        if group and values + own > VALUES_AT_ONCE:
            yield _isolated(sized, group)
            group, values = [], 0
        group.append(node)
        values += own
    yield _isolated(sized, group)


def _isolated(sized: Sized, group: list[Node]) -> Graph:
    inputs, nodes = {}, []
    for node in group:
        names = tuple(f"{node.path}.in{index}" for index in range(len(node.inputs)))
        for name, source in zip(names, node.inputs, strict=True):
            inputs[name] = Input(name, sized.concrete(source), None, node.span)
        nodes.append(replace(node, inputs=names))
    graph = sized.graph.flat({node.path: node.path for node in nodes}, nodes)
    return replace(graph, inputs=inputs)
