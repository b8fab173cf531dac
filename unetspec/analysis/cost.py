"""Parameters and multiply-accumulates."""

from collections import Counter
from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from unetspec.analysis.shapes import Inference, Sized
from unetspec.ir.graph import Node
from unetspec.ir.ops import Norm
from unetspec.ir.ops.base import Weight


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
    source = inference.shapes[node.inputs[0]]
    return node.op.weights(source.channels, source.rank)


def weight_shapes(inference: Inference) -> dict[str, tuple[int, ...]]:
    """By the keys of a MODEL's weights."""
    return {
        f"{node.path}.{weight.name}": weight.shape
        for node in inference.graph.nodes.values()
        for weight in weights_of(inference, node)
    }


def count_parameters(inference: Inference, nodes: Iterable[Node]) -> Parameters | None:
    counts: Counter[str] = Counter()
    for node in nodes:
        if node.op is None or not {node.path, node.inputs[0]} <= inference.shapes.keys():
            return None
        for weight in weights_of(inference, node):
            size = prod(weight.shape)
            counts[weight.role] += size
            counts["total"] += size
            counts["without_norm"] += 0 if isinstance(node.op, Norm) else size
    return Parameters(*(counts[field] for field in Parameters._fields))


def count_macs(sized: Sized, nodes: Iterable[Node]) -> int | None:
    total = 0
    for node in nodes:
        if node.op is None or None in sized.shapes.get(node.path, (None,)):
            return None
        if node.op.fuses and node.path in sized.graph.used:
            total += node.op.macs(sized.concrete(node.inputs[0]), sized.concrete(node.path))
    return total
