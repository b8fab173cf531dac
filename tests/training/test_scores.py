import json

import numpy as np
import pytest
import torch

from tests.data.test_sampling import islands
from tests.support import TINY, blobs, noise, save, spec, stored_model
from unetspec.pipeline.label_values import IGNORED
from unetspec.pipeline.tasks.scores import class_scores, psnr
from unetspec.store import folder as store


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_scores_are_monais():
    from monai import metrics

    truth, guess, spacing = islands(12, 30, 20), islands(12, 30, 20, seed=1), [3.0, 1.0, 0.5]
    pair = [torch.tensor(mask)[None, None] for mask in (guess, truth)]
    expected = [
        metrics.compute_dice(*pair),
        metrics.compute_iou(*pair),
        metrics.compute_hausdorff_distance(
            *pair, include_background=True, percentile=95, spacing=spacing
        ),
    ]
    assert class_scores(truth, guess, 2, spacing)[1][:3] == pytest.approx(
        list(map(float, expected)), 1e-5
    )


def test_ignored_pixels_count_for_nothing():
    assert class_scores(blobs([0, 1, IGNORED]), blobs([0, 1, 1]), 2, None)[1][:3] == (1, 1, 0)


def test_psnr():
    assert psnr(np.array([0, 100]), np.array([1.0, 99.0])) == pytest.approx(40)


def test_evaluate_states_its_rule_for_empty_masks(tmp_path, cli):
    text = spec("name: mask, op: conv, filters: 1, kernel: 1, activation: sigmoid")
    stored_model(tmp_path / "model", text)
    bright = {
        "mask.weight": np.ones((1, 1, 1, 1), np.float32),
        "mask.bias": np.full(1, -0.1, np.float32),
    }
    store.write_tensors(tmp_path / "model" / store.WEIGHTS, bright)
    half, quarter, nothing = blobs([0, 0, 255, 255]), blobs([0, 0, 0, 255]), blobs([0])
    for name, pair in {
        "part": (half, quarter),
        "miss": (nothing, half),
        "clean": (nothing, nothing),
        "ghost": (half, nothing),
    }.items():
        save(tmp_path / "images" / f"{name}.png", pair[0])
        save(tmp_path / "labels" / f"{name}.png", pair[1])
    scores = json.loads(cli("evaluate", tmp_path / "model", "--data", tmp_path, "--json")[1])
    assert scores["dice"]["255"] == pytest.approx((2 / 3 + 0) / 2)
    assert scores["empty"] == {"0": 0, "255": 2}
    assert scores["false_positives"]["255"] == {"ghost": 24 * 16}
    assert "only if its truth" in cli("evaluate", tmp_path / "model", "--data", tmp_path)[1]


def test_a_label_that_the_model_lacks_is_an_error(tmp_path, cli):
    stored_model(tmp_path / "model", TINY)
    save(tmp_path / "images" / "a.npy", noise(24, 32))
    save(tmp_path / "labels" / "a.png", blobs([0, 1]))
    status, _, error = cli("evaluate", tmp_path / "model", "--data", tmp_path)
    assert status == 1 and "a.png: it holds 1, but the model's labels are 0 and 255" in error
