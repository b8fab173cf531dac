import copy
import os

import pytest
import torch
from torch import nn

from tests.support import ROOT, noise, python
from unetspec.engines.torch.cpu import guard_strided_pointwise


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv1d(4, 2, 1, stride=3),
        nn.Conv2d(4, 6, 1, stride=(1, 2), padding=(2, 1), groups=2),
        nn.Conv3d(4, 2, 1, stride=2, dilation=2, bias=False),
        nn.ConvTranspose1d(4, 2, 1, stride=2, output_padding=2, dilation=3),
        nn.ConvTranspose2d(4, 1, 1, stride=(3, 2), padding=1, output_padding=1),
        nn.ConvTranspose3d(4, 2, 1, stride=(2, 1, 1)),
    ],
)
def test_a_guarded_layer_computes_the_same(layer):
    stock = layer.double()
    guarded = copy.deepcopy(stock)
    guard_strided_pointwise(guarded)
    assert type(guarded) is not type(stock)
    size = (5, 6, 7)[: len(layer.stride)]
    x = torch.randn(2, 4, *size, dtype=torch.float64, requires_grad=True)
    found = []
    for module in (stock, guarded):
        y = module(x)
        found.append([y, *torch.autograd.grad(y.square().sum(), [x, *module.parameters()])])
    torch.testing.assert_close(*found)


SHORTCUTS = """
import unetspec
rows = "[{op: conv, filters: 8, kernel: 1, stride: 2}, "
rows += "{op: conv_transpose, filters: 3, kernel: 1, stride: 2, "
rows += "padding: 0, output_padding: 1}]"
print(unetspec.loads(f"name: a\\ninputs: {{x: [64, 64, 3]}}\\nlayers: {rows}").verify(64).ok)
"""


def test_a_strided_shortcut_on_few_channels_has_gradients():
    # In a process of its own, since the fault corrupts the heap.
    with_onednn = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}
    assert python("-c", SHORTCUTS, cwd=ROOT, env=with_onednn).stdout.strip() == "True"


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Conv1D", {"strides": 3, "padding": "same", "activation": "tanh"}),
        ("Conv2D", {"strides": (1, 2), "groups": 2}),
        ("Conv3D", {"strides": 2, "use_bias": False}),
        ("Conv1DTranspose", {"strides": 3, "output_padding": 1}),
        ("Conv2DTranspose", {"strides": (3, 2), "padding": "same"}),
        ("Conv3DTranspose", {"strides": (2, 1, 1)}),
    ],
)
def test_a_guarded_keras_layer_computes_the_same(kind, options):
    import keras

    from unetspec.engines.keras import cpu

    x = noise(2, *(5, 6, 7)[: int(kind[4])], 4)
    layer = getattr(keras.layers, kind)(6, 1, bias_initializer="normal", **options)
    model = keras.Sequential([keras.Input(x.shape[1:]), layer])
    expected = model(x).numpy()
    cpu.guard_strided_pointwise(model)
    assert isinstance(layer, cpu.StrideApart)
    torch.testing.assert_close(model(x).numpy(), expected)
