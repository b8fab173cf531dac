"""Parameters and multiply-accumulates."""

from collections import Counter
from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from unetspec.analysis.shapes import Inference, Sized
from unetspec.ir.graph import Node
from unetspec.ir.ops.base import Weight, weight_key


class Parameters(NamedTuple):
    trainable: int
    frozen: int
    running_stats: int
    total: int
    without_norm: int

    @property
    def learned(self) -> int:
        """What a layer table prints: everything but the running statistics."""
        return self.trainable + self.frozen


def weights_of(inference: Inference, node: Node) -> tuple[Weight, ...]:
    """A row that nothing uses is left out of generated code, so it has none."""
    if node.op is None or node.path not in inference.graph.used:
        return ()
    return node.op.weights([inference.shapes[source] for source in node.inputs])


def weight_shapes(inference: Inference) -> dict[str, tuple[int, ...]]:
    """By the keys of a MODEL's weights."""
    return {
        weight_key(node.path, weight.name): weight.shape
        for node in inference.graph.nodes.values()
        for weight in weights_of(inference, node)
    }


def count_parameters(inference: Inference, nodes: Iterable[Node]) -> Parameters | None:
    counts: Counter[str] = Counter()
    for node in nodes:
        if node.op is None or not {node.path, *node.inputs} <= inference.shapes.keys():
            return None
        for weight in weights_of(inference, node):
            size = prod(weight.shape)
            counts[weight.role] += size
            counts["total"] += size
            counts["without_norm"] += 0 if node.op.family == "norm" else size
    return Parameters(*(counts[field] for field in Parameters._fields))


def count_macs(sized: Sized, nodes: Iterable[Node]) -> int | None:
    total = 0
    for node in nodes:
        paths = (*node.inputs, node.path)
        if node.op is None or any(None in sized.shapes.get(path, (None,)) for path in paths):
            return None
        if node.path in sized.graph.used:
            *inputs, output = map(sized.concrete, paths)
            total += node.op.macs(inputs, output)
    return total
