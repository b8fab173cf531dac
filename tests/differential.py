"""Compares the checker, PyTorch and Keras on one random spec."""

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.random_specs import Drawer, compiled
from unetspec.analysis.cost import count_parameters, weight_shapes
from unetspec.verify import TOLERANCE, both_engines, difference, op_cases, random_weights

ILL_CONDITIONED = "ill-conditioned"
TRIALS = 8
NUDGE = 1e-3  # a long sum of equal terms drifts alike until more than their last bits change


class LargestValue(TorchDispatchMode):
    """Of all that PyTorch adds up meanwhile, such as the gradients of a tensor's readers."""

    value = 0.0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function.overloadpacket in (torch.ops.aten.add, torch.ops.aten.add_):
            terms = [x for x in arguments if isinstance(x, torch.Tensor) and x.numel()]
            self.value = max([self.value, *(float(x.detach().abs().max()) for x in terms)])
        return function(*arguments, **keywords or {})


def other_size(measures, random):
    """A second size that runs, so that nothing can be baked in for the nominal one."""
    for _ in range(20):
        sizes = tuple(max(n + int(random.integers(-4, 6)), 1) for n in measures.sized.sizes)
        sized = measures.inference.at(sizes)
        if not sized.failures and max(np.prod(shape) for shape in sized.shapes.values()) < 200_000:
            return sizes
    return measures.sized.sizes


def compare(seed):
    return compare_spec(Drawer(seed).spec(), seed)


def compare_spec(spec, seed):
    """Raises AssertionError at the first disagreement.

    Returns the ops that it met, and ILL_CONDITIONED if some result agreed only to within its own
    rounding.
    """
    measures = compiled(spec).checked()
    graph, random = measures.graph, np.random.default_rng(seed)
    other = measures.inference.at(other_size(measures, random))
    weights = random_weights(measures, random)
    excused = []

    for case in op_cases(other, random):
        engines = list(both_engines(case.measures, weights))
        excused += assert_agree(engines, weights, case.inputs, case.cotangents)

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

    def noise(sized, path):
        return random.standard_normal((2, *sized.concrete(path)), np.float32)

    excused += assert_agree(engines, weights, [noise(other, name) for name in graph.inputs])
    inputs = [noise(measures.sized, name) for name in graph.inputs]
    cotangents = {name: noise(measures.sized, path) for name, path in graph.outputs.items()}
    excused += assert_agree(engines, weights, inputs, cotangents)

    met = {op.kind for _, op in graph.ops()}
    return met | {ILL_CONDITIONED} if excused else met


def assert_agree(engines, weights, inputs, cotangents=None):
    """Each result agrees to TOLERANCE, or else to within the rounding that is measured in it.

    Returns the names of those that needed the second test. Without cotangents it only runs.
    """
    # Gradients here have unit scale, so a far smaller one is only what cancellation left.
    floor = 1 if cotangents else 1e-6
    a, b = (_results(engine, inputs, cotangents) for engine in engines)
    assert a.keys() == b.keys()
    assert all(a[name].shape == b[name].shape for name in a)
    gaps = {name: difference(a[name], b[name], floor) for name in a}
    suspects = [name for name in gaps if gaps[name] > TOLERANCE]
    if not suspects:
        return []
    scatter = dict.fromkeys(suspects, 0.0)
    for x, y in _nearby_results(engines, weights, inputs, cotangents):
        for name in suspects:
            moved = np.abs((x[name] - y[name]) - (a[name] - b[name]))
            scatter[name] = np.maximum(scatter[name], moved)
    # A term that is added to a far larger one is lost alike every time, so it does not scatter.
    with LargestValue() as largest:
        _results(engines[0], inputs, cotangents)
    for name in suspects:
        if name.startswith("gradient"):
            scatter[name] += largest.value * np.finfo(np.float32).eps / 4
        allowed = TOLERANCE * max(np.abs(a[name]).max(), floor) + 4 * scatter[name]
        is_rounding = np.all(np.abs(a[name] - b[name]) <= allowed)
        assert np.isfinite(gaps[name]) and is_rounding, f"{name} differs by {gaps[name]:.1e}"
    return suspects


def _nearby_results(engines, weights, inputs, cotangents):
    """Both engines' results for problems that are slightly different.

    A gap that comes from rounding is drawn anew in each, so it scatters by about its own size.
    A gap that comes from a wrong formula stays as it is.
    """
    random = np.random.default_rng(0)

    def nudged(x):
        # One factor for the whole array keeps its ties and zeros, whose conventions are under test.
        return x * np.float32(1 + random.uniform(-NUDGE, NUDGE))

    for _ in range(TRIALS):
        own_weights = {key: nudged(value) for key, value in weights.items()}
        own_inputs, scale = [nudged(x) for x in inputs], random.uniform(1, 2)
        for engine in engines:
            engine.set_weights(own_weights)
        yield [_results(engine, own_inputs, cotangents, scale) for engine in engines]
    for engine in engines:
        engine.set_weights(weights)


def _results(engine, inputs, cotangents, scale=1.0):
    """Gradients are linear in the cotangents, so `scale` changes only their rounding."""
    if cotangents is None:
        return {f"output {name}": y for name, y in engine.run(*inputs).items()}
    found = engine.gradients(inputs, {name: c * scale for name, c in cotangents.items()})
    results = {}
    for name, cotangent in cotangents.items():
        assert found.outputs[name].shape == cotangent.shape
        results[f"output {name}"] = found.outputs[name]
    by_input = dict(zip(engine.measures.graph.inputs, found.inputs, strict=True))
    for name, gradient in (by_input | found.weights).items():
        results[f"gradient of {name}"] = gradient / scale
    return results
