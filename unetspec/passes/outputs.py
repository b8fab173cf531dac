"""Passes that change what a graph returns."""

from collections.abc import Iterable

from unetspec.ir.graph import Graph
from unetspec.ir.ops import LogSoftmax, Sigmoid, Softmax

HEADS = (Sigmoid, Softmax, LogSoftmax)


def strip_heads(graph: Graph, keep: Iterable[str] = ()) -> Graph:
    """Return logits in place of probabilities, except from the outputs in `keep`."""
    kept, outputs = set(keep), {}
    for name, path in graph.outputs.items():
        node = graph.nodes[path]
        stripped = isinstance(node.op, HEADS) and name not in kept and node.inputs[0] in graph.nodes
        outputs[name] = node.inputs[0] if stripped else path
    return graph.flat(outputs)


def keep_output(graph: Graph, name: str) -> Graph:
    """Return one output, so that what only the others need is never computed."""
    return graph.flat({name: graph.outputs[name]})
