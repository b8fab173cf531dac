"""Skipped without a CUDA card."""

import numpy as np
import pytest
import torch

import unetspec
from tests.support import EXACT, TINY, noise, stored_model
from unetspec.engines.torch import compiling

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("precision", ["auto", "float16", "float32"])
def test_training_learns_on_the_gpu(cells, tmp_path, backend, precision, capsys):
    model = unetspec.loads(TINY).train(
        cells, tmp_path, backend=backend, precision=precision, steps=200, learning_rate=0.01
    )
    assert "on cpu" not in capsys.readouterr().err and model.validation.dice["255"] > 0.8


def test_tiles_on_the_gpu_equal_the_cpu_within_a_budget(tmp_path):
    model, image = stored_model(tmp_path, TINY), noise(2000, 2000)
    expected = model.predict(image, probabilities=True, **EXACT)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = model.predict(image, probabilities=True, device="cuda", memory="300M")
    assert torch.cuda.max_memory_allocated() - before <= 300e6
    np.testing.assert_allclose(result, expected, atol=1e-4)


def test_compiled_training_with_cuda_graphs_learns(cells, tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(compiling, "WORTHWHILE_SECONDS", 0)
    model = unetspec.loads(TINY).train(
        cells, tmp_path, backend="torch", steps=200, learning_rate=0.01
    )
    assert model.validation.dice["255"] > 0.8
    assert not [warning for warning in recwarn if "torch.compile" in str(warning.message)]


@pytest.mark.parametrize("name", ["unet2d", "unet3d", "nnunet3d"])
def test_the_fast_form_on_the_gpu_equals_the_cpu(name, tmp_path):
    model = stored_model(tmp_path, unetspec.load(name).text, None, channels=1, width=4)
    image = noise(*{"unet2d": (100, 90)}.get(name, (20, 64, 64)))
    np.testing.assert_allclose(model.predict(image, device="cuda"), model.predict(image), atol=1e-3)
