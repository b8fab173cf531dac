"""Makes blocks of what a row implies: a layer with its norm and activation, or a repeated op."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from unetspec.backends.frame import passes_as_is
from unetspec.ir.expressions import Param
from unetspec.ir.graph import Body, Call, Fused, Graph, Node, Repeat, Step, nodes_of
from unetspec.ir.ops import Op
from unetspec.ir.program import Block, Row
from unetspec.ir.values import Value

ALWAYS_PASSED = ("filters", "units")


class ImplicitBlocks:
    """Arguments that differ between rows of one kind become params, so that they share a block."""

    def __init__(self, graph: Graph) -> None:
        self._values: defaultdict[tuple[str, int, str], set[object]] = defaultdict(set)
        for body in _implied(tuple(step.body for step in graph.steps)):
            for index, node in enumerate(nodes_of(body)):
                for key, value in _op(node):
                    self._values[_name(body), index, key].add(value)

    def call(self, body: Node | Fused) -> Call:
        name, nodes = _name(body), list(nodes_of(body))
        inputs = ("x", *(f"x{n}" for n in range(2, len(nodes[0].inputs) + 1)))
        arguments: dict[str, Value] = {}
        steps, sources = [], inputs
        for index, node in enumerate(nodes):
            row = node.path.rpartition(".")[2] if index else _op(node).kind
            passed = {}
            for key, data in _op(node):
                written = node.arguments.get(key)
                formula = written.formula if written and passes_as_is(written.data) else None
                varies = len(self._values[name, index, key]) > 1
                if passes_as_is(data) and (key in ALWAYS_PASSED or varies or formula):
                    param = f"{row}_{key}" if key in arguments else key
                    arguments[param] = Value(data, node.span, formula)
                    passed[key] = Value(data, node.span, Param(param))
            inner = replace(node, arguments=passed)
            steps.append(Step(Row(row, "", sources, {}, node.span), sources, node.inputs, inner))
            sources = (row,)
        kinds = [_op(node).kind.replace("_", " ") for node in nodes]
        description = ", then ".join(kinds).capitalize() + "."
        return Call(
            Block(name, inputs, {}, (), nodes[0].span, description), arguments, tuple(steps)
        )


def _op(node: Node) -> Op:
    assert node.op is not None
    return node.op


def _name(body: Node | Fused) -> str:
    return "_".join(_op(node).kind for node in nodes_of(body)).replace("batch_norm", "bn")


def _implied(bodies: tuple[Body, ...], repeated: bool = False) -> Iterator[Node | Fused]:
    for body in bodies:
        if isinstance(body, Call):
            yield from _implied(tuple(step.body for step in body.steps))
        elif isinstance(body, Repeat):
            yield from _implied(body.rounds[:1], repeated=True)
        elif repeated or isinstance(body, Fused):
            yield body
