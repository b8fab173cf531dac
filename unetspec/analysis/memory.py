"""Peak memory of the generated PyTorch model in float32, without the framework's own."""

from collections import Counter
from math import prod
from typing import NamedTuple

from unetspec.analysis.cost import count_parameters
from unetspec.analysis.shapes import Sized
from unetspec.ir import ops
from unetspec.ir.graph import Body, Call, Fused, Node, Repeat, Step, result_of

FLOAT = 4
KEEPS_ITS_OUTPUT = (ops.Relu, ops.Sigmoid, ops.Tanh, ops.Softmax, ops.LogSoftmax)
KEEPS_ITS_INPUT = (ops.Linear, ops.Norm, ops.Pool, ops.Multiply, ops.Activation, ops.MaxUnpool)


class Memory(NamedTuple):
    """In bytes. Training counts gradients and Adam's two moments."""

    batch: int
    inference: int
    training: int


def peak_memory(sized: Sized, batch: int) -> Memory:
    graph = sized.graph
    values = {path: batch * prod(sized.concrete(path)) for path in sized.shapes}
    parameters = count_parameters(sized.inference, graph.nodes.values())
    assert parameters is not None
    inputs = sum(values[name] for name in graph.inputs)
    training = inputs + _backward_peak(sized, values) + 2 * parameters.trainable
    weights = FLOAT * parameters.total
    return Memory(batch, weights + batch * activation_bytes(sized), weights + FLOAT * training)


def activation_bytes(sized: Sized) -> int:
    """The most that one sample's tensors take at once in inference."""
    graph = sized.graph
    values = {path: prod(sized.concrete(path)) for path in sized.shapes}
    nodes = [node for node, _ in graph.ops()]
    freed_after = {source: node.path for node in nodes for source in node.inputs}
    freed: Counter[str] = Counter()
    for path, after in (freed_after | _held_by_variables(graph.steps)).items():
        if path not in graph.inputs and path not in graph.outputs.values():
            freed[after] += values[path]
    live = peak = sum(values[name] for name in graph.inputs)
    for node in nodes:
        live += values[node.path]
        alias = values[node.path] if isinstance(node.op, ops.Dropout) else 0
        peak = max(peak, live - alias + _scratch(node, values))
        live -= freed[node.path]
    return FLOAT * peak


def _scratch(node: Node, values: dict[str, int]) -> int:
    """What an op holds only while it runs."""
    source, result = node.inputs[0], node.path
    if isinstance(node.op, ops.Convolution):
        # The kernels work on copies in their own layout, one side of which outlives the other.
        return max(values[source], values[result])
    # Indices take two floats each, and an unpool scatters into a padded copy.
    copies = 2 if isinstance(node.op, ops.MaxPool) else 3 * isinstance(node.op, ops.MaxUnpool)
    return copies * values[result]


def _held_by_variables(steps: tuple[Step, ...]) -> dict[str, str]:
    """A Python variable keeps its tensor until it is overwritten or its function returns."""
    held: dict[str, str] = {}
    end = result_of(steps[-1].body).path
    for step in steps:
        held |= _held_inside(step.body, step.inputs[0]) if step.inputs else {}
    for previous, step in zip((None, *steps), steps, strict=False):
        for path in step.inputs:
            chained = previous and path == result_of(previous.body).path
            held[path] = result_of(step.body).path if chained else end
    return held


def _held_inside(body: Body, source: str) -> dict[str, str]:
    if isinstance(body, Call):
        return _held_by_variables(body.steps)
    held = {source: result_of(body).path} if isinstance(body, Fused) else {}
    if isinstance(body, Repeat):
        for one in body.rounds:
            held |= _held_inside(one, source) | {source: result_of(one).path}
            source = result_of(one).path
    return held


def _backward_peak(sized: Sized, values: dict[str, int]) -> int:
    nodes = [node for node, _ in sized.graph.ops()]
    saved_until: dict[str, str] = {}  # the backward pass frees a tensor at its first reader
    own: Counter[str] = Counter()
    for node in nodes:
        if isinstance(node.op, KEEPS_ITS_OUTPUT):
            saved_until[node.path] = node.path
        elif isinstance(node.op, KEEPS_ITS_INPUT):
            for source in node.inputs:
                saved_until.setdefault(source, node.path)
        if isinstance(node.op, ops.MaxPool | ops.Dropout):
            own[node.path] = values[node.path] * (2 if isinstance(node.op, ops.MaxPool) else 1)
    for path, reader in saved_until.items():
        own[reader] += values[path] if path in sized.graph.nodes else 0
    gradients = {path: values[path] for path in sized.graph.outputs.values()}
    live = own.total() + 2 * sum(gradients.values())
    peak = largest = 0
    for node in reversed(nodes):
        weights = count_parameters(sized.inference, [node])
        largest = max(largest, weights.trainable if weights else 0)
        live += weights.trainable if weights else 0
        for source in node.inputs:
            if source not in gradients and source in sized.graph.nodes:
                gradients[source] = values[source]
                live += values[source]
        copies = values[node.inputs[0]] if isinstance(node.op, ops.Convolution) else 0
        peak = max(peak, live + (_scratch(node, values) + copies if copies else 0))
        live -= own[node.path] + gradients.pop(node.path, 0)
    return max(peak, live + 2 * largest)
