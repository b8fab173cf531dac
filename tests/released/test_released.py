"""Model folders that a release wrote must go on giving what they gave then."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import unetspec

OWN = Path(__file__).with_name("format1") / "cells"


def assert_gives(cli, sample, stored, out, *options):
    (image,) = sample.glob("input.*")
    command = ["predict", sample / "model", image, "-o", out, "--precision", "float32", *options]
    status, _, errors = cli(*command)
    assert status == 0, errors
    np.testing.assert_allclose(np.load(out), np.load(sample / stored), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("runner", ["torch", "keras", "openvino"])
def test_every_released_sample_gives_its_probabilities(cli, data, tmp_path, runner):
    samples = sorted(path.parent for path in (data / "released").glob("*/*/model"))
    assert samples
    for sample in samples:
        out = tmp_path / f"{sample.name}.npy"
        assert_gives(cli, sample, "probabilities.npy", out, "--probabilities", "--backend", runner)


def test_our_own_sample_gives_both_its_outputs(cli, tmp_path):
    assert_gives(cli, OWN, "probabilities.npy", tmp_path / "mask.npy", "--probabilities")
    assert_gives(cli, OWN, "copy.npy", tmp_path / "copy.npy", "--output", "copy")


def test_a_released_checkpoint_resumes(tmp_path):
    from unetspec.data.synthetic import write_cells

    write_cells(tmp_path / "data", count=6, seed=0)
    folder = shutil.copytree(OWN / "model", tmp_path / "model")
    model = unetspec.load(folder).train(tmp_path / "data", folder, resume=True, steps=62)
    history = np.genfromtxt(folder / "history.csv", delimiter=",", names=True)
    assert history["step"][-1] == 62 and model.validation.dice["255"] > 0.8
