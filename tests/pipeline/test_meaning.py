"""An output means the same in training, prediction, scoring and import."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import unetspec
from tests.data.test_sampling import islands
from tests.prediction.exactness import job_on
from tests.support import EXACT, TINY, blobs, noise, save, spec, stored_model
from tests.training.test_train import train
from unetspec.pipeline.intensity import Intensity
from unetspec.store import folder as store

TAILS = {
    "crop": lambda p: p[..., 2:-2, 2:-2],
    "zero pad": lambda p: F.pad(p[..., 1:-1, 1:-1], [1, 1, 1, 1]),
    "nearest": lambda p: F.interpolate(F.max_pool2d(p, 2), scale_factor=2),
    "linear": lambda p: F.interpolate(F.avg_pool2d(p, 2), scale_factor=2, mode="bilinear"),
    "mean of two": lambda p: (p + F.avg_pool2d(p, 3, 1, 1)) * 0.5,
    "inverted": lambda p: 1 - p,
}


class Tailed(nn.Module):
    def __init__(self, channels, tail):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.tail = nn.Conv2d(1, channels, 3, padding=1, bias=False), tail
        self.conv.weight.data *= 0.1
        self.conv.weight.data[:, 0, 1, 1] = torch.tensor([1, -1, 0.5])[:channels]

    def forward(self, x):
        y = self.conv(x)
        return self.tail(y.sigmoid() if self.conv.out_channels == 1 else y.softmax(1))


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("channels", [1, 3])
def test_an_import_gives_its_sources_mask_whatever_follows_the_activation(tail, channels):
    module = Tailed(channels, TAILS[tail]).eval()
    image = (blobs([-4, 4, -4, 4], (32, 32)) + noise(32, 32)).astype(np.float32)
    x = torch.tensor(image)[None, None]
    scores = module(x)[0].detach()
    expected = (scores[0] > 0.5 if channels == 1 else scores.argmax(0)).numpy()
    model = unetspec.from_torch(module, x)
    inner = np.s_[2:-2, 2:-2] if tail == "crop" else np.s_[:]
    # Mirroring the borders would change what a cropping network sees there.
    same = (model.predict(image, **EXACT)[inner] == expected)[2:-2, 2:-2]
    assert same.all() and 0.1 < (expected == expected[0, 0]).mean() < 0.9
    if channels == 1:
        found = model.predict(image, probabilities=True, **EXACT)[inner][2:-2, 2:-2, 0]
        np.testing.assert_allclose(found, scores[0, 2:-2, 2:-2], atol=1e-5)


def coarse(activation, *tail):
    return spec(
        "op: conv, filters: 8, kernel: 4, stride: 2, padding: 1, activation: relu",
        f"op: conv, filters: classes, kernel: 3, padding: same, activation: {activation}",
        *tail,
        more="params: {classes: 1}",
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("activation", ["sigmoid", "softmax"])
def test_upsampling_after_the_activation_learns_as_well_as_before_it(
    cells, tmp_path, activation, mode
):
    upsample = f"op: upsample, factor: 2, mode: {mode}"
    after, before = (
        train(cells, tmp_path / str(index), text, steps=150, learning_rate=0.02).evaluate(cells)
        for index, text in enumerate(
            [coarse(activation, upsample), coarse("none", upsample, f"op: {activation}")]
        )
    )
    assert after.dice["255"] > before.dice["255"] - 0.02 > 0.7


def test_an_image_target_is_scaled_to_what_the_rows_after_the_activation_give(cells, tmp_path):
    rows = ["op: conv, filters: 1, kernel: 1, activation: tanh", "op: crop, amount: 1"]
    text = spec(*rows, "name: copy, op: rescale, factor: 50, offset: 10")
    train(cells, tmp_path, text + "train: {outputs: {copy: {target: image}}}", steps=1)
    task = json.loads((tmp_path / "model.json").read_text())["pipeline"]["tasks"]["copy"]
    assert task == {"kind": "image", "value_range": [-40, 60]}


@pytest.mark.parametrize("is_trained", [False, True])
def test_format_1_keeps_what_training_fitted_and_corrects_an_import(tmp_path, is_trained):
    channels = 2 if is_trained else 1
    text = spec(
        f"op: conv, filters: {channels}, kernel: 1, activation: sigmoid", "op: dropout, rate: 0"
    )
    network = stored_model(tmp_path, text, None)
    training = {"backend": "torch", "patch": [32, 32], "batch": 1, "flips": [], "flags": {}}
    record = {"format_version": 1, "labels": {"values": [0, 1]}}
    record |= {
        "preprocessing": {"normalise": "image"},
        "training": training if is_trained else None,
    }
    (tmp_path / "model.json").write_text(json.dumps(record))
    output = network.predict(image := noise(8, 8))
    expected = torch.tensor(output).softmax(-1) if is_trained else output
    found = unetspec.load_model(tmp_path, **EXACT).predict(image, probabilities=True)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.fixture
def bfloat16_by_default(monkeypatch):
    monkeypatch.setattr("unetspec.engines.torch.engine.cpu_precision", lambda: "bfloat16")


def thresholding(folder, level, *first_rows, **options):
    text = spec(*first_rows, "name: mask, op: conv, filters: 1, kernel: 1, activation: sigmoid")
    stored_model(folder, text, **options)
    weights = {"mask.weight": np.ones((1, 1, 1, 1)), "mask.bias": np.full(1, -level)}
    store.write_tensors(folder / store.WEIGHTS, {k: v.astype("f4") for k, v in weights.items()})
    return unetspec.load_model(folder, backend="torch", device="cpu")


@pytest.mark.parametrize("border", [0, 30])
@pytest.mark.parametrize(("offset", "contrast"), [(40000, 100), (-1000, 2), (1, 0.002), (0, 1)])
def test_the_default_precision_keeps_a_faint_contrast(
    bfloat16_by_default, tmp_path, offset, contrast, border
):
    mask = islands(300, 300)
    image = np.pad(offset + contrast * (mask + 0.1 * noise(300, 300).clip(-2, 2)), border)
    model = thresholding(tmp_path, offset + contrast / 2, intensity=Intensity())
    inner = slice(border, border + 300)
    assert np.array_equal(model.predict(image)[inner, inner] > 0, mask)


def test_an_offset_inside_the_network_is_found_by_trial(bfloat16_by_default, tmp_path):
    image = islands(60, 60).astype(np.float32)
    for offset, precision in ((3000, "float32"), (0, "bfloat16")):
        model = thresholding(tmp_path / precision, offset, f"op: rescale, offset: {offset}")
        assert job_on(model, image).predictor.engine.precision == precision
        assert np.array_equal(model.predict(image) > 0, image)


def test_raw_values_on_an_offset_are_trained_in_float32(bfloat16_by_default, tmp_path, capsys):
    for index in range(2):
        save(tmp_path / "labels" / f"{index}.npy", mask := islands(32, 32, seed=index))
        save(tmp_path / "images" / f"{index}.npy", 40000 + 100 * mask.astype(np.uint16))
    for normalise, precision in (("none", "float32"), ("image", "bfloat16")):
        options = {"precision": "auto", "quiet": False, "backend": "torch", "steps": 1}
        train(tmp_path, tmp_path / normalise, TINY, normalise=normalise, **options)
        assert f"on cpu in {precision}" in capsys.readouterr().err
