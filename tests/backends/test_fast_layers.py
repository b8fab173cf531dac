import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from unetspec.runtime.engines.torch_cpu import TRANSPOSED, CpuDropout, SubpixelConvTranspose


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
