"""Our forms of the slow CPU kernels against PyTorch's own in float64."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import unetspec
from tests.engines.test_fast_layers import tuned_and_generated
from tests.support import noise, spec
from unetspec.engines.torch import chunks, cpu_convolution, winograd
from unetspec.engines.torch.cpu_convolution import Convolution, Tiles, Window
from unetspec.engines.torch.cpu_gradients import GroupNorm, Prelu
from unetspec.verify import difference


def channels_last(*shape, seed=0):
    return torch.tensor(noise(shape[0], *shape[2:], shape[1], seed=seed)).movedim(-1, 1)


def assert_same_function(ours, theirs, *tensors, tolerance=2e-4):
    results = []
    for function, given_tensors in ((ours, tensors), (theirs, [x.double() for x in tensors])):
        inputs = [x.detach().requires_grad_() for x in given_tensors]
        y = function(*inputs)
        cotangent = channels_last(*y.shape, seed=9).to(tensors[0].dtype).to(y.dtype)
        results.append([y, *torch.autograd.grad(y, inputs, cotangent)])
    for found, expected in zip(*results, strict=True):
        assert difference(*(x.detach().double().numpy() for x in (expected, found)), 1) < tolerance


AXIS = st.tuples(st.integers(1, 14), st.integers(1, 5), st.integers(0, 4), st.integers(1, 4))


@settings(max_examples=150)
@given(st.lists(AXIS, min_size=1, max_size=3), st.integers(1, 3), st.sampled_from([1, 5, 128]))
def test_winograd_is_the_convolution(axes, batch, tiles_at_once):
    size, taps, padding, tile = zip(*((n + k, k, p % k, m) for n, k, p, m in axes), strict=True)
    window = Window((1,) * len(axes), padding, None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_VALUES_PER_THREAD", 1)
        patch.setattr(chunks, "FEWEST_TILES", max(tiles_at_once, 9 * (len(axes) == 3)))
        assert_same_function(
            lambda *tensors: Convolution.apply(*tensors, window, Tiles(tile, tile, tile)),
            lambda *tensors: torch.convolution(*tensors, *window.arguments()),
            channels_last(batch, 3, *size),
            channels_last(2, 3, *taps, seed=1),
            torch.tensor([0.5, -2]),
        )


@settings(max_examples=150)
@given(st.lists(AXIS, min_size=2, max_size=3), st.booleans(), st.sampled_from([7, 128]))
def test_the_unfolded_kernel_gradient_is_pytorchs(axes, is_transposed, positions_at_once):
    size, taps, padding, stride = zip(*((n // 2 + 4, k, p, s) for n, k, p, s in axes), strict=True)
    padding = tuple(min(p, 1) if is_transposed else p for p in padding)
    assume(all(n + 2 * p >= k for n, p, k in zip(size, padding, taps, strict=True)))
    window = Window(stride, padding, tuple(s // 2 for s in stride) if is_transposed else None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_convolution, "_suits_unfolding", lambda weight: True)
        patch.setattr(chunks, "CHUNK_VALUES_PER_THREAD", 1)
        patch.setattr(chunks, "FEWEST_TILES", positions_at_once)
        assert_same_function(
            lambda *tensors: Convolution.apply(*tensors, None, window, Tiles(None)),
            lambda *tensors: torch.convolution(*tensors, None, *window.arguments()),
            channels_last(2, 3, *size),
            channels_last(*((3, 2) if is_transposed else (2, 3)), *taps, seed=1),
        )


@pytest.mark.parametrize(("shape", "padding"), [((40, 44, 128), "same"), ((14, 18, 18, 64), 0)])
def test_wide_layers_take_winograds_way_and_keep_their_values(monkeypatch, shape, padding):
    monkeypatch.setattr(cpu_convolution, "ARITHMETIC", 1.0)
    calls, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *given: calls.append(1) or convolve(*given))
    row = f"op: conv, filters: 128, kernel: 3, padding: {padding}"
    text = spec(row + ", activation: tanh", "name: y, " + row, shape=list(shape))
    measures = unetspec.loads(text)._compiled.checked()
    x, cotangents = noise(2, *shape), {"y": noise(2, *measures.sized.concrete("y"))}
    ours, stock = tuned_and_generated(measures, "torch")
    assert difference(stock.run(x)["y"], ours.run(x)["y"]) < 3e-5 and len(calls) == 2
    a, b = (engine.gradients([x], cotangents) for engine in (stock, ours))
    assert difference(a.inputs[0], b.inputs[0]) < 2e-4
    assert all(difference(a.weights[key], b.weights[key]) < 2e-4 for key in a.weights)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
@pytest.mark.parametrize("shape", [(2, 6, 19, 7), (1, 6, 1, 2), (3, 6, 24, 25, 6)])
def test_prelu_and_the_norms_are_pytorchs(shape, dtype, tolerance):
    x = (2 * channels_last(*shape) + torch.arange(6).view(6, *[1] * len(shape[2:])) / 3).to(dtype)
    weight, bias = torch.tensor(noise(2, 6, seed=3))
    assert_same_function(Prelu.apply, F.prelu, x.round(), weight, tolerance=tolerance)
    for groups in (1, 3, 6) if x[0, 0].numel() > 2 else (1,):
        assert_same_function(
            lambda x, *affine, groups=groups: GroupNorm.apply(x, groups, *affine, 1e-3),
            lambda x, *affine, groups=groups: F.group_norm(x, groups, *affine, 1e-3),
            x,
            weight,
            bias,
            tolerance=tolerance,
        )
