"""Compares the checker, PyTorch and Keras on one random spec."""

import numpy as np

from tests.random_specs import NORMS, Drawer, compiled
from unetspec.analysis.cost import count_parameters, weight_shapes
from unetspec.verify import TOLERANCE, both_engines, difference, random_weights, verify


def other_size(measures, random):
    """A second size that runs, so that nothing can be baked in for the nominal one."""
    for _ in range(20):
        sizes = tuple(max(n + int(random.integers(-4, 6)), 1) for n in measures.sized.sizes)
        sized = measures.inference.at(sizes)
        if not sized.failures and max(np.prod(shape) for shape in sized.shapes.values()) < 200_000:
            return sizes
    return measures.sized.sizes


def compare(seed, epsilon=1e-5):
    """Raises AssertionError at the first disagreement. Returns the ops that it met."""
    spec = compiled(
        Drawer(seed).spec() | {"defaults": {norm: {"epsilon": epsilon} for norm in NORMS}}
    )
    measures = spec.checked()
    graph, random = measures.graph, np.random.default_rng(seed)
    sizes = other_size(measures, random)
    weights = random_weights(measures, random)
    result = verify(spec, sizes, weights, seed)
    assert all(row.ok for row in result.rows), str(result)

    engines = list(both_engines(measures, weights))
    counts = count_parameters(measures.inference, graph.nodes.values())
    torch_model, keras_model = (engine.model for engine in engines)
    assert sum(p.numel() for p in torch_model.parameters() if p.requires_grad) == counts.trainable
    assert sum(int(np.prod(v.shape)) for v in keras_model.trainable_weights) == counts.trainable
    assert keras_model.count_params() == counts.total
    for engine in engines:
        assert {key: w.shape for key, w in engine.weights().items()} == weight_shapes(
            measures.inference
        )

    sized = measures.sized
    inputs = [
        random.standard_normal((2, *sized.concrete(name)), np.float32) for name in graph.inputs
    ]
    cotangents = {
        name: random.standard_normal((2, *sized.concrete(path)), np.float32)
        for name, path in graph.outputs.items()
    }
    a, b = (engine.gradients(inputs, cotangents) for engine in engines)

    # What a change in the last bit of the input does shows how ill-conditioned the draw is.
    def nudged(x):
        return x * (1 + 1e-7 * random.standard_normal(x.shape)).astype(np.float32)

    c = engines[0].gradients([*map(nudged, inputs)], {n: nudged(x) for n, x in cotangents.items()})
    for name, cotangent in cotangents.items():
        assert a.outputs[name].shape == cotangent.shape
    for x, y, z in zip(*map(_arrays, (a, b, c)), strict=True):
        assert difference(x, y, floor=1) <= TOLERANCE + 10 * difference(x, z, floor=1)
    assert result.ok or max(difference(a.outputs[n], c.outputs[n]) for n in a.outputs) > 1e-6, str(
        result
    )
    return {op.kind for _, op in graph.ops()}


def _arrays(gradients):
    by_key = {**gradients.outputs, **gradients.weights}
    return [*gradients.inputs, *(by_key[key] for key in sorted(by_key))]
