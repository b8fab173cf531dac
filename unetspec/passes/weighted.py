"""A graph with its weights, which the passes for inference rewrite together."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from unetspec.analysis.shapes import infer
from unetspec.ir.graph import Graph, Node
from unetspec.ir.ops.rules import Shape

Array = NDArray[Any]


@dataclass(frozen=True)
class Weighted:
    graph: Graph
    weights: Mapping[str, Array]

    @cached_property
    def shapes(self) -> Mapping[str, Shape]:
        return infer(self.graph).shapes

    @cached_property
    def _readers(self) -> Counter[str]:
        read = (path for node, _ in self.graph.ops() for path in node.inputs)
        return Counter([*read, *self.graph.outputs.values()])

    def private_input(self, node: Node, index: int = 0) -> Node | None:
        """The node behind an input, if nothing else reads it."""
        path = node.inputs[index]
        return self.graph.nodes.get(path) if self._readers[path] == 1 else None

    def rewritten(
        self, nodes: Mapping[str, Iterable[Node]], weights: Mapping[str, Array]
    ) -> "Weighted":
        """With each of these paths made by other nodes, the last of which has that path."""
        flat = [new for node, _ in self.graph.ops() for new in nodes.get(node.path, [node])]
        return Weighted(self.graph.flat(self.graph.outputs, flat), {**self.weights, **weights})
