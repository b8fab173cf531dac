"""Skipped without a CUDA card."""

import numpy as np
import pytest
import torch

import unetspec
from tests.support import EXACT, TINY, noise, stored_model
from tests.training.test_train import history, train
from unetspec.engines.torch import compiling
from unetspec.train.job import TrainingJob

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
    assert not [warning for warning in recwarn if "going on without" in str(warning.message)]


@pytest.mark.parametrize("name", ["unet2d", "unet3d", "nnunet3d"])
def test_the_fast_form_on_the_gpu_equals_the_cpu(name, tmp_path):
    model = stored_model(tmp_path, unetspec.load(name).text, None, channels=1, width=4)
    image = noise(*{"unet2d": (100, 90)}.get(name, (20, 64, 64)))
    np.testing.assert_allclose(model.predict(image, device="cuda"), model.predict(image), atol=1e-3)


@pytest.mark.parametrize("resident", [True, False])
def test_the_graphed_step_takes_the_cpus_steps(cells, tmp_path, monkeypatch, recwarn, resident):
    monkeypatch.setattr(TrainingJob, "_data_fits_on_device", lambda job: resident)
    losses = []
    for device in ("cpu", "cuda"):
        train(cells, tmp_path / device, backend="torch", device=device, steps=10)
        losses.append([float(row["loss"]) for row in history(tmp_path / device)])
    assert losses[1] == pytest.approx(losses[0], rel=5e-3)
    assert not [warning for warning in recwarn if "CUDA graph" in str(warning.message)]


@pytest.mark.filterwarnings("ignore:blending")
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float64"])
@pytest.mark.parametrize("norm", ["batch_norm", "instance_norm"])
def test_each_stored_type_gives_the_cpus_labels(tmp_path, backend, norm, dtype):
    model = stored_model(tmp_path, TINY, norm=norm)
    image = (100 + 20 * noise(301, 203)).astype(dtype)
    found = model.predict(image, device="cuda", backend=backend, flips=True)
    assert (found == model.predict(image, flips=True)).mean() > 0.999
