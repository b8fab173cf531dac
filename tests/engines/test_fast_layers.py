import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import unetspec
from tests.prediction.test_passes import random_spec
from tests.support import EXACT, TINY, noise
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE, Placement
from unetspec.engines.torch import compiling
from unetspec.engines.torch.cpu_layers import TRANSPOSED, CpuDropout, SubpixelConvTranspose
from unetspec.verify import difference, random_weights, small_size


@given(
    st.lists(
        st.tuples(st.sampled_from([3, 5, 2, 4, 1]), st.sampled_from([2, 3, 1]), st.integers(0, 1)),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
def test_the_subpixel_form_is_the_transposed_convolution(axes, bias):
    layer = TRANSPOSED[len(axes) - 1](3, 2, *zip(*axes, strict=True), bias=bias)
    assume(SubpixelConvTranspose.suits(layer))
    x = torch.randn(2, 3, *range(3, 3 + len(axes)), requires_grad=True)
    results = [module(x) for module in (layer, SubpixelConvTranspose(layer))]
    torch.testing.assert_close(*results)
    gradients = (torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]) for y in results)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_the_fast_dropout_is_dropout():
    x = torch.ones(4, 9, 51, 51).to(memory_format=torch.channels_last)[..., :-1]
    y = CpuDropout(0.3)(x)
    assert y.unique().tolist() == pytest.approx([0, 1 / 0.7], 1e-4)
    assert (y == 0).float().mean((0, 2, 3)).tolist() == pytest.approx([0.3] * 9, abs=0.02)
    assert CpuDropout(0.3).eval()(x) is x
    layer = CpuDropout(0.3)
    dropped = torch.stack([layer(x) == 0 for _ in range(200)]).float()
    # Each value drops at the rate over the steps, and apart from the step before.
    assert dropped.mean(0).std().item() == pytest.approx((0.21 / 200) ** 0.5, rel=0.1)
    assert (dropped[1:] * dropped[:-1]).mean().item() == pytest.approx(0.09, abs=0.002)


def tuned_and_generated(measures, backend):
    weights = random_weights(measures, np.random.default_rng(0))
    for placement in (Placement("cpu", "float32"), REFERENCE):
        engine = open_engine(measures, backend, placement)
        engine.set_weights(weights)
        yield engine


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        *((name, "torch") for name in ("unet2d", "unet2015", "basic_unet3d", "unet3d")),
        ("unet2d", "keras"),
    ],
)
def test_the_tuned_engine_has_the_generated_codes_gradients(name, backend):
    measures = unetspec.load(
        name, width=2, **({"drop": 0} if name == "unet2d" else {})
    )._compiled.checked()
    sized = measures.inference.at(tuple(n + 16 for n in small_size(measures)))
    inputs = [noise(2, *sized.concrete(path)) for path in measures.graph.inputs]
    cotangents = {
        own: noise(2, *sized.concrete(path)) for own, path in measures.graph.outputs.items()
    }
    a, b = (
        engine.gradients(inputs, cotangents, training=True)
        for engine in tuned_and_generated(measures, backend)
    )
    for part in ("outputs", "weights"):
        largest = max(np.abs(array).max() for array in getattr(b, part).values())
        for key, array in getattr(b, part).items():
            assert difference(array, getattr(a, part)[key], largest) < 5e-3, key


@pytest.mark.parametrize("compiler", ["aot_eager", "broken"])
def test_a_long_run_compiles_or_goes_on_without(compiler, cells, tmp_path, monkeypatch, recwarn):
    calls, compile = [], torch.compile

    def backend(graph, inputs):
        calls.append(graph)
        return torch._dynamo.lookup_backend(compiler)(graph, inputs)

    def losses(folder):
        unetspec.loads(TINY).train(
            cells, tmp_path / folder, steps=14, patch=32, backend="torch", quiet=True, **EXACT
        )
        return np.loadtxt(tmp_path / folder / "history.csv", delimiter=",", skiprows=1, usecols=2)

    expected = losses("eager")
    monkeypatch.setattr(compiling, "DEVICES", ("cpu",))
    monkeypatch.setattr(compiling, "WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(torch, "compile", lambda model: compile(model, backend=backend))
    np.testing.assert_allclose(losses("compiled"), expected, rtol=1e-3)
    assert calls and any("without torch.compile" in str(w.message) for w in recwarn) == (
        compiler == "broken"
    )


@pytest.mark.parametrize("shape", [(64, 5), (4, 30, 5), (4, 9, 10, 5), (2, 5, 6, 7, 5)])
def test_the_fast_keras_layers(shape):
    import keras

    from unetspec.engines.keras.cpu import speed_up

    x, results = 2 * noise(*shape) + 1, []
    for swap in (speed_up, id):
        norm = keras.layers.BatchNormalization(momentum=0.5, dtype="mixed_bfloat16")
        model = keras.Sequential([keras.Input(shape[1:]), norm, keras.layers.Dropout(0.25)])
        swap(model)
        results.append([keras.ops.cast(norm(x, training=True), "float32"), *norm.get_weights()])
        kept = model.layers[1](np.ones((4000, *shape[1:]), np.float32), training=True).numpy()
        assert (kept.mean(), kept.max()) == pytest.approx((1, 4 / 3), abs=0.02)
    for fast, stock in zip(*results, strict=True):
        np.testing.assert_allclose(fast, stock, atol=0.02, rtol=0.02)


@pytest.mark.parametrize("seed", range(300, 380))
def test_the_tuned_engine_on_random_specs(seed):
    measures = random_spec(seed)
    sized = measures.inference.at(small_size(measures))
    inputs = [noise(2, *sized.concrete(path)) for path in measures.graph.inputs]
    cotangents = {
        own: noise(2, *sized.concrete(path)) for own, path in measures.graph.outputs.items()
    }
    a, b = (
        engine.gradients(inputs, cotangents) for engine in tuned_and_generated(measures, "torch")
    )
    pairs = [
        *zip(a.inputs, b.inputs, strict=True),
        *((a.outputs[key], b.outputs[key]) for key in a.outputs),
    ]
    assert max(difference(*pair, 1) for pair in pairs) < 1e-3


@pytest.mark.parametrize("backend", ["torch", "keras"])
@pytest.mark.parametrize(
    ("op", "size", "kernel", "stride"),
    [
        ("conv", (2, 8, 8), 3, 1),
        ("conv", (8, 1, 1), 3, 2),
        ("conv", (4, 4, 4), 5, 1),
        ("conv_transpose", (2, 4, 4), 5, 1),
        ("conv", (200, 200), 3, 1),
        ("conv_transpose", (100, 100), 3, 2),
    ],
)
def test_bfloat16_gradients_hold_on_shallow_volumes_and_large_planes(
    backend, op, size, kernel, stride
):
    window = f"kernel: {kernel}, stride: {stride}, padding: same"
    row = f"{{op: {op}, filters: 16, {window}}}"
    text = f"name: a\ninputs: {{x: {[*size, 16]}}}\nlayers: [{row}]"
    measures = unetspec.loads(text)._compiled.measures()
    weights, x = random_weights(measures, np.random.default_rng(0)), noise(2, *size, 16)
    found = []
    for precision in ("float32", "bfloat16"):
        engine = open_engine(measures, backend, Placement("cpu", precision))
        engine.set_weights(weights)
        cotangents = {name: noise(*y.shape) for name, y in engine.run(x).items()}
        found.append(engine.gradients([x], cotangents).weights)
    for key in weights:
        assert difference(found[0][key], found[1][key]) < 0.03, key
