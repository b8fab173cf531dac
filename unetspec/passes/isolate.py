"""Cuts a graph into single ops, so that two backends can be compared on each alone."""

from dataclasses import replace

from unetspec.analysis.shapes import Sized
from unetspec.ir.graph import Graph, Input


def isolate_ops(sized: Sized) -> Graph:
    """Every op reads inputs of its own, `<path>.in<i>`, and is an output."""
    inputs, nodes = {}, []
    for node, _ in sized.graph.ops():
        names = tuple(f"{node.path}.in{index}" for index in range(len(node.inputs)))
        for name, source in zip(names, node.inputs, strict=True):
            inputs[name] = Input(name, sized.concrete(source), None, node.span)
        nodes.append(replace(node, inputs=names))
    graph = sized.graph.flat({node.path: node.path for node in nodes}, nodes)
    return replace(graph, inputs=inputs)
