"""Shows that both backends compute the same function, op by op and as a whole."""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, TypeVar

import numpy as np

from unetspec.analysis.compiled import Compiled
from unetspec.analysis.cost import weight_shapes, weights_of
from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import Sized, nominal_sizes
from unetspec.analysis.valid_sizes import nearest_working
from unetspec.backends import BACKENDS
from unetspec.diagnostics import UnetspecError, shape_text
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE, Arrays, Engine
from unetspec.ir.ops import MaxUnpool, weight_key
from unetspec.passes import isolate_ops
from unetspec.pipeline.arrays import Array
from unetspec.reports.text import aligned

TOLERANCE = 1e-4
SMALL_SIZE = {1: 128, 2: 32, 3: 16}
MOST_WEIGHED = 20_000  # positions
LARGE = 2**24  # values, from which an extra copy costs noticeable memory
COMPARED_AT_ONCE = 2**20  # values

Result = TypeVar("Result")


class Difference(NamedTuple):
    """The largest difference, relative to the largest value."""

    path: str
    op: str
    output: float
    gradient: float | None = None

    @property
    def ok(self) -> bool:
        return self.output <= TOLERANCE and (self.gradient or 0) <= TOLERANCE


class OpCase(NamedTuple):
    """Some ops cut out of a network, and a batch to differentiate them on."""

    measures: Measures
    inputs: list[Array]
    cotangents: dict[str, Array]


@dataclass(frozen=True)
class Verification:
    sizes: tuple[int, ...]
    rows: Sequence[Difference]
    outputs: Sequence[Difference]

    @property
    def first_difference(self) -> Difference | None:
        return next((row for row in (*self.rows, *self.outputs) if not row.ok), None)

    @property
    def ok(self) -> bool:
        return self.first_difference is None

    def __str__(self) -> str:
        table = [("row", "op", "output", "gradient", "")]
        for row in (*self.rows, *self.outputs):
            gradient = "" if row.gradient is None else f"{row.gradient:.1e}"
            table.append(
                (row.path, row.op, f"{row.output:.1e}", gradient, "" if row.ok else "differs")
            )
        where = f" at {shape_text(self.sizes)}" if self.sizes else ""
        if first := self.first_difference:
            verdict = f"PyTorch and Keras differ{where}, first in `{first.path}` ({first.op})"
        else:
            verdict = f"PyTorch and Keras agree{where} to {TOLERANCE:g}, in outputs and gradients"
        return f"{aligned(table)}\n\n{verdict}"


def verify(
    compiled: Compiled,
    sizes: tuple[int, ...] | None = None,
    weights: Arrays | None = None,
    seed: int = 0,
) -> Verification:
    measures = compiled.checked()
    if sizes is not None:
        compiled.checked(sizes)
    random = np.random.default_rng(seed)
    sizes = small_size(measures) if sizes is None else sizes
    sized = measures.inference.at(sizes)
    weights = weights or random_weights(measures, random)
    rows = _each_op(sized, weights, random)
    return Verification(sizes, rows, _whole_network(measures, sized, weights, random))


def small_size(measures: Measures) -> tuple[int, ...]:
    """Quick to run, and odd on every other axis where the network allows it."""
    rank = len(measures.axes)
    least = [
        max(SMALL_SIZE[rank], 2 * axis.runs.period if axis and axis.runs else 0)
        for axis in measures.axes
    ]
    odd = tuple(
        (axis and axis.runs and axis.runs.at_least(max(n, axis.runs.min) + (index + 1) % 2)) or n
        for index, (axis, n) in enumerate(zip(measures.axes, least, strict=True))
    )
    for sizes in (
        odd,
        nearest_working(measures.inference, measures.axes, odd),
        measures.sized.sizes,
    ):
        if sizes is not None and None not in sizes and not measures.inference.at(sizes).failures:
            return tuple(size or 0 for size in sizes)
    raise UnetspecError("found no small size at which the network runs; give one with --input")


def two_sizes(measures: Measures) -> list[tuple[int, ...]]:
    """A small size and, if the network takes one, another that is a little larger."""
    first = small_size(measures)
    larger = tuple(
        (axis and axis.runs and axis.runs.at_least(n + 1)) or n
        for axis, n in zip(measures.axes, first, strict=True)
    )
    return [*dict.fromkeys([first, first if measures.inference.at(larger).failures else larger])]


def random_weights(measures: Measures, random: np.random.Generator) -> dict[str, Array]:
    """Weights that keep activations near unit scale, with no norm left at its neutral start."""
    weights = {}
    for node, _ in measures.graph.ops():
        for weight in weights_of(measures.inference, node):
            values = random.standard_normal(weight.shape, np.float32)
            if weight.kind == "scale":
                values = np.exp(values / 4)
            elif weight.kind == "shift":
                values /= 4
            else:
                outputs = weight.shape[0] if weight.kind == "kernel" else weight.shape[1]
                fan_in = prod(weight.shape) // outputs
                values *= np.float32((1.5 / fan_in) ** 0.5)
            weights[weight_key(node.path, weight.name)] = values
    return weights


def op_cases(sized: Sized, random: np.random.Generator) -> Iterator[OpCase]:
    """Every op meets two images: one with flat regions, and one of plain noise."""
    for graph in isolate_ops(sized):
        measures = Measures(graph, nominal_sizes(graph))
        values = sum(
            prod(measures.sized.concrete(path)) for path in (*graph.inputs, *graph.outputs)
        )
        if values > LARGE:
            # Differentiating holds about ten copies of an op's result, so the images take turns.
            yield _op_case(measures, random, batch=1, flat=True)
            yield _op_case(measures, random, batch=1, flat=False)
        else:
            yield _op_case(measures, random, batch=2, flat=True)


def _op_case(measures: Measures, random: np.random.Generator, batch: int, flat: bool) -> OpCase:
    graph, shape_of = measures.graph, measures.sized.concrete
    inputs = [random.standard_normal((batch, *shape_of(name)), np.float32) for name in graph.inputs]
    if flat:
        for x in inputs:
            _add_flat_regions(x[0])
    cotangents = {path: _cotangent((batch, *shape_of(path)), random) for path in graph.outputs}
    return OpCase(measures, inputs, cotangents)


def _add_flat_regions(image: Array) -> None:
    """Makes exact zeros and ties, where gradients are a matter of convention."""
    np.round(image, out=image)
    image[: len(image) // 2] = 0


def _cotangent(shape: Sequence[int], random: np.random.Generator) -> Array:
    """Sparse on a large image, where a weight's gradient would else be mostly a test of summing."""
    positions = (*shape[:-1], 1)
    weighed = random.random(positions) < MOST_WEIGHED / prod(positions)
    values = random.standard_normal(tuple(shape), np.float32)
    values *= weighed
    return values


def difference(a: Array, b: Array, floor: float = 1e-6) -> float:
    """The largest difference, relative to the largest value of `a` or to `floor`."""
    if a.shape != b.shape:
        return float("inf")
    gap, largest = 0.0, floor
    # In pieces, so that no temporary array is as large as the operands.
    pieces = np.nditer([a, b], ["external_loop", "buffered"], buffersize=COMPARED_AT_ONCE)
    for x, y in pieces:
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            return float("inf")
        gap = max(gap, float(np.abs(x - y).max()))
        largest = max(largest, float(np.abs(x).max()))
    return gap / largest


def both_engines(measures: Measures, weights: Arrays) -> Iterator[Engine]:
    for backend in BACKENDS:
        engine = open_engine(measures, backend, REFERENCE)
        engine.set_weights(weights)
        yield engine


def _on_each_backend(
    measures: Measures, weights: Arrays, job: Callable[[Engine], Result]
) -> tuple[Result, Result]:
    """Runs a job in PyTorch and then in Keras, with one copy of the network open at a time."""
    is_large = sum(map(prod, weight_shapes(measures.inference).values())) > LARGE // 4
    results = []
    for backend in BACKENDS:
        engine = open_engine(measures, backend, REFERENCE)
        engine.set_weights(weights)
        results.append(job(engine))
        del engine
        if is_large:
            gc.collect()  # a model's reference cycles keep its weights alive
    return results[0], results[1]


def _each_op(sized: Sized, weights: Arrays, random: np.random.Generator) -> list[Difference]:
    """Each op gets the same inputs on both backends, so that rounding cannot build up."""
    worst: dict[str, Difference] = {}
    for case in op_cases(sized, random):
        for row in _compare_ops(case, weights):
            earlier = worst.get(row.path, row)
            worst[row.path] = row._replace(
                output=max(row.output, earlier.output),
                gradient=max(row.gradient or 0.0, earlier.gradient or 0.0),
            )
    return list(worst.values())


def _compare_ops(case: OpCase, weights: Arrays) -> Iterator[Difference]:
    measures, graph = case.measures, case.measures.graph
    a, b = _on_each_backend(
        measures, weights, lambda engine: engine.gradients(case.inputs, case.cotangents)
    )
    by_input = dict(zip(graph.inputs, zip(a.inputs, b.inputs, strict=True), strict=True))
    for node, op in graph.ops():
        keys = (
            weight_key(node.path, weight.name) for weight in weights_of(measures.inference, node)
        )
        pairs = [by_input[name] for name in node.inputs]
        pairs += [(a.weights[key], b.weights[key]) for key in keys if key in a.weights]
        # The inputs have unit scale, so a far smaller result is only what cancellation left.
        gradient = max(difference(*pair, floor=1) for pair in pairs)
        yield Difference(
            node.path, op.kind, difference(a.outputs[node.path], b.outputs[node.path], 1), gradient
        )


def _whole_network(
    measures: Measures, sized: Sized, weights: Arrays, random: np.random.Generator
) -> list[Difference]:
    """The very source that `generate` writes."""

    def both(inputs: Sequence[Array]) -> tuple[Arrays, Arrays]:
        return _on_each_backend(measures, weights, lambda engine: engine.run(*inputs))

    found = compare_outputs(sized, both, random)
    return [Difference(name, "whole network", value) for name, value in found.items()]


def compare_outputs(
    sized: Sized,
    both: Callable[[Sequence[Array]], tuple[Arrays, Arrays]],
    random: np.random.Generator,
    batch: int = 1,
) -> dict[str, float]:
    """The difference in each output, on noise."""
    # Rounding can tip a near tie between two maxima, which an unpool turns into a jump.
    tries = 5 if any(isinstance(op, MaxUnpool) for _, op in sized.graph.ops()) else 1
    for _ in range(tries):
        shapes = map(sized.concrete, sized.graph.inputs)
        a, b = both([random.standard_normal((batch, *shape), np.float32) for shape in shapes])
        found = {name: difference(a[name], b[name]) for name in a}
        if max(found.values()) <= TOLERANCE:
            break
    return found
