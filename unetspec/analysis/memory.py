"""Peak memory of the generated PyTorch model in float32, without the framework's own."""

from collections import Counter
from math import prod
from typing import NamedTuple

from unetspec.analysis.cost import count_parameters
from unetspec.analysis.shapes import Sized
from unetspec.ir.graph import Body, Call, Fused, Node, Repeat, Step, result_of
from unetspec.ir.ops import MemoryUse

FLOAT = 4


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
    freed_after = {source: node.path for node, _ in graph.ops() for source in node.inputs}
    freed: Counter[str] = Counter()
    for path, after in (freed_after | _held_by_variables(graph.steps)).items():
        if path not in graph.inputs and path not in graph.outputs.values():
            freed[after] += values[path]
    live = peak = sum(values[name] for name in graph.inputs)
    for node, op in graph.ops():
        live += values[node.path]
        alias = values[node.path] if op.effect().action == "passes_on" else 0
        peak = max(peak, live - alias + _scratch(node, op.memory_use(), values))
        live -= freed[node.path]
    return FLOAT * peak


def _scratch(node: Node, use: MemoryUse, values: dict[str, int]) -> int:
    """What an op holds only while it runs."""
    held = use.scratch * values[node.path]
    if use.reorders:
        # Of the copies of its input and output, one outlives the other.
        held += max(values[node.inputs[0]], values[node.path])
    return held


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
    uses = [(node, op.memory_use()) for node, op in sized.graph.ops()]
    saved_until: dict[str, str] = {}  # the backward pass frees a tensor at its first reader
    own: Counter[str] = Counter()
    for node, use in uses:
        if use.backward_keeps == "output":
            saved_until[node.path] = node.path
        elif use.backward_keeps == "inputs":
            for source in node.inputs:
                saved_until.setdefault(source, node.path)
        own[node.path] = use.extra_kept * values[node.path]
    for path, reader in saved_until.items():
        own[reader] += values[path] if path in sized.graph.nodes else 0
    gradients = {path: values[path] for path in sized.graph.outputs.values()}
    live = own.total() + 2 * sum(gradients.values())
    peak = largest = 0
    for node, use in reversed(uses):
        weights = count_parameters(sized.inference, [node])
        largest = max(largest, weights.trainable if weights else 0)
        live += weights.trainable if weights else 0
        for source in node.inputs:
            if source not in gradients and source in sized.graph.nodes:
                gradients[source] = values[source]
                live += values[source]
        copies = _scratch(node, use, values) + values[node.inputs[0]] if use.reorders else 0
        peak = max(peak, live + copies)
        live -= own[node.path] + gradients.pop(node.path, 0)
    return max(peak, live + 2 * largest)
