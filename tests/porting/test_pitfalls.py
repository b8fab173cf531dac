"""Conventions that ports get wrong, with values worked out by hand."""

import numpy as np
import pytest
import torch

import unetspec
from tests.porting.support import outputs
from tests.porting.test_keras import imported, keras  # noqa: F401
from tests.support import spec, stored_model
from unetspec.engines.onnx_runtime import onnx_runner

pytestmark = pytest.mark.filterwarnings("ignore")


def everywhere(model, values, folder):
    """What each of the three formats makes of one signal."""
    x = np.array(values, np.float32)[None, ..., None]
    model.export("onnx", folder)
    results = [
        *outputs(model, x),
        *outputs(model, x, backend="keras"),
        *onnx_runner(str(folder / "model.onnx"))([x]).values(),
    ]
    return np.array([y.ravel() for y in results])


@pytest.mark.parametrize(
    ("layer", "kernel", "values", "expected"),
    [
        ("Conv1D", [1, 1, 1], [1, 2, 3, 4], [6, 7]),
        ("Conv1D", [1, 1, 1], [1, 2, 3, 4, 5], [3, 9, 9]),
        ("Conv1DTranspose", [1, 10, 100], [1, 2], [1, 10, 102, 20]),
    ],
)
def test_same_with_a_stride(keras, tmp_path, layer, kernel, values, expected):  # noqa: F811
    model = keras.Sequential(
        [keras.Input((None, 1)), getattr(keras.layers, layer)(1, 3, 2, "same")]
    )
    model.set_weights([np.reshape(kernel, (3, 1, 1)), np.zeros(1)])
    assert everywhere(imported(model, tmp_path, "h5"), values, tmp_path).tolist() == [expected] * 3


def test_batch_norms_epsilon_and_momentum(keras, tmp_path):  # noqa: F811
    model = keras.Sequential([keras.Input((None, 1)), keras.layers.BatchNormalization()])
    model.set_weights([np.ones(1), np.zeros(1), np.zeros(1), np.array([0.001])])
    found = imported(model, tmp_path, "h5")
    np.testing.assert_allclose(everywhere(found, [1], tmp_path), 22.36, atol=0.01)
    ported = found.build("torch").train()
    ported(torch.tensor([[[0.0, 2.0]]]))
    model(np.array([[[0.0], [2.0]]], np.float32), training=True)
    (mean,) = (value for key, value in ported.state_dict().items() if key.endswith("running_mean"))
    np.testing.assert_allclose([mean.item(), model.get_weights()[2].item()], 0.01, rtol=1e-5)


@pytest.mark.parametrize(
    ("corners", "expected"), [(False, [0, 0.25, 0.75, 1]), (True, [0, 1 / 3, 2 / 3, 1])]
)
def test_linear_upsampling(tmp_path, corners, expected):
    module = torch.nn.Upsample(scale_factor=2, mode="linear", align_corners=corners)
    model = unetspec.from_torch(module, torch.randn(1, 1, 16))
    np.testing.assert_allclose(everywhere(model, [0, 1], tmp_path), [expected] * 3, atol=1e-6)
    assert ("corner" in str(model.network.check())) == corners


def test_a_padded_unet_exports_for_every_size(tmp_path):
    rows = [
        "op: max_pool, kernel: 64, padding: same",
        "op: upsample, factor: 64",
        "op: concat, from: [prev, image], fit: crop",
    ]
    model = stored_model(tmp_path / "model", spec(*rows, shape="[64, 1]"), None)
    for size in (64, 100):
        found = everywhere(model, np.arange(size), tmp_path / str(size))
        assert found.shape == (3, 2 * size) and np.ptp(found, 0).max() == 0
