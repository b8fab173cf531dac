import csv
import json

import nibabel
import numpy as np
import pytest

import unetspec
from tests.data.test_sampling import islands
from tests.support import EXACT, TINY, blobs, noise, save, spec
from unetspec.data.synthetic import write_cells


def train(data, out, text=TINY, params=None, **settings):
    return unetspec.loads(text, **params or {}).train(
        data, out, **{"steps": 4, "quiet": True, **EXACT, **settings}
    )


def history(folder):
    with (folder / "history.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_model_learns_and_opens_in_the_other_backend(cells, tmp_path, backend):
    model = train(
        cells, tmp_path / "model", backend=backend, steps=150, precision="auto", learning_rate=0.01
    )
    assert model.validation.dice["255"] > 0.8
    write_cells(tmp_path, count=2, seed=5)
    assert model.evaluate(tmp_path).dice["255"] > 0.8
    a, b = (
        model.predict(noise(21, 30), probabilities=True, backend=name, **EXACT)
        for name in ("torch", "keras")
    )
    np.testing.assert_allclose(a, b, atol=1e-5)
    record = json.loads((model.folder / "model.json").read_text())
    assert record["pipeline"]["tasks"]["mask"]["labels"]["values"] == [0, 255]
    assert backend in record["versions"]
    assert len(record["split"]["validation"]) == 1 and not set(record["split"]["validation"]) & set(
        record["split"]["train"]
    )
    assert (model.folder / "spec.yaml").read_text() == TINY
    assert [row["step"] for row in history(model.folder)] == [str(step) for step in range(1, 151)]


def test_the_backends_take_the_same_steps(cells, tmp_path):
    start = train(cells, tmp_path / "start", steps=1)
    losses = []
    for backend in ("torch", "keras"):
        train(cells, tmp_path / backend, backend=backend, init=start.folder, steps=6)
        losses.append([float(row["loss"]) for row in history(tmp_path / backend)])
    assert losses[0] == pytest.approx(losses[1], rel=5e-3) and losses[0][0] == pytest.approx(
        losses[1][0], rel=1e-5
    )


def test_the_same_seed_gives_the_same_run(cells, tmp_path, backend):
    a, b, c = (
        train(cells, tmp_path / name, params={"drop": 0.3}, backend=backend, seed=seed).weights
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert all(np.array_equal(a[key], b[key]) for key in a)
    assert not np.array_equal(a["top.weight"], c["top.weight"])


TWO_HEADS = (
    TINY
    + """\
  - {name: copy, op: conv, from: conv_2, filters: channels, norm: none, activation: sigmoid}
  - {name: coarse, op: conv, from: conv_1, filters: classes, norm: none, activation: sigmoid}
  - {name: idle, op: conv, from: conv_1, filters: 1, norm: none, activation: none}
outputs: [mask, copy, coarse, idle]
train:
  outputs: {copy: {target: image, loss: l1}, coarse: {weight: 0.5}, idle: {target: none}}
"""
)


def test_several_outputs_all_learn(cells, tmp_path, backend):
    model = train(
        cells, tmp_path / "model", TWO_HEADS, backend=backend, steps=80, learning_rate=0.01
    )
    rows = history(model.folder)
    losses = {
        name: np.array([float(row[f"loss_{name}"]) for row in rows])
        for name in ("mask", "copy", "coarse")
    }
    assert all(values[-10:].mean() < 0.7 * values[:5].mean() for values in losses.values())
    total = losses["mask"] + losses["copy"] + losses["coarse"] / 2
    assert total == pytest.approx([float(row["loss"]) for row in rows], 1e-5)
    assert model.evaluate(cells, output="copy", quiet=True).psnr > 18
    assert model.predict(noise(9, 11), output="coarse").shape == (9, 11)
    with pytest.raises(unetspec.UnetspecError, match="not trained"):
        model.predict(noise(9, 11), output="idle")


def write_volumes(folder, spacing=(1, 1, 1)):
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
        for index in range(4):
            mask = islands(20, 22, 18, seed=index)
            values = mask * 3 if kind == "labels" else 900 * (mask + 0.2 * noise(20, 22, 18))
            nibabel.save(
                nibabel.Nifti1Image(values, np.diag([*spacing, 1])),
                folder / kind / f"{index}.nii.gz",
            )


def test_valid_convolutions_train_in_3d(tmp_path, backend):
    write_volumes(tmp_path)
    text = spec(
        "op: conv, filters: 4, kernel: 3, activation: relu",
        "op: conv, filters: 2, kernel: 3",
        shape="[16, 16, 16, 1]",
    )
    model = train(tmp_path, tmp_path / "model", text, backend=backend, steps=60, learning_rate=0.02)
    assert model.validation.dice["3"] > 0.9


def test_a_2d_network_trains_on_slices(tmp_path):
    write_volumes(tmp_path, spacing=(1, 5, 1))
    model = train(tmp_path, tmp_path / "model", steps=60, learning_rate=0.01)
    assert model.validation.dice["3"] > 0.9
    assert json.loads((model.folder / "model.json").read_text())["training"]["patch"] == [20, 18]


def test_a_1d_network_trains(tmp_path):
    for index in range(3):
        save(tmp_path / "labels" / f"{index}.npy", mask := islands(300, seed=index))
        save(tmp_path / "images" / f"{index}.npy", mask + 0.1 * noise(300))
    text = unetspec.new(tmp_path, depth=2)
    assert train(tmp_path, tmp_path / "model", text, steps=40).validation.dice["1"] > 0.9


def test_minutes_end_the_run_and_its_schedule(cells, tmp_path):
    rows = history(train(cells, tmp_path, steps=None, minutes=0.02).folder)
    assert float(rows[-2]["seconds"]) <= 1.2 <= float(rows[-1]["seconds"])


def test_frozen_rows_stay_and_init_copies_what_fits(cells, tmp_path):
    first = train(cells, tmp_path / "a", params={"width": 4})
    text = TINY.replace("filters: width}", "filters: width, frozen: true}", 1)
    second = train(cells, tmp_path / "b", text, {"width": 4, "head": "softmax"}, init=first.folder)
    assert np.array_equal(first.weights["top.weight"], second.weights["top.weight"])
    assert not np.array_equal(first.weights["conv_2.weight"], second.weights["conv_2.weight"])
    assert second.weights["mask.bias"].shape == (2,)


def test_a_non_finite_loss_stops_the_run_and_keeps_good_weights(cells, tmp_path, backend):
    with pytest.raises(unetspec.UnetspecError, match="stopped being finite"):
        train(
            cells, tmp_path, params={"norm": "none"}, backend=backend, steps=50, learning_rate=1e15
        )
    assert all(np.isfinite(array).all() for array in unetspec.load_model(tmp_path).weights.values())


def test_dataset_normalisation_is_stored(cells, tmp_path):
    model = train(cells, tmp_path, normalise="dataset")
    stored = json.loads((tmp_path / "model.json").read_text())["pipeline"]["intensity"]
    assert 60 < stored["mean"][0] < 110
    assert not np.allclose(
        *(model.predict(noise(8, 8) * 30 + shift, probabilities=True) for shift in (50, 150))
    )


def test_the_report_is_one_file_and_keeps_text_as_text(tmp_path):
    write_cells(tmp_path, count=3, seed=0)
    for path in list(tmp_path.glob("*/*.png")):
        path.rename(path.with_name(f"<b>{path.name}"))
    train(tmp_path, tmp_path / "model", TINY.replace("tiny", "<script>x"), tensorboard=True)
    page = (tmp_path / "model" / "report.html").read_text()
    assert "<script>" not in page and "<b>" not in page and "&lt;b&gt;cells" in page
    assert (
        page.count("<img") == page.count('src="data:image/png') == 11
        and "<svg" in page
        and "http" not in page.replace("base64", "")[:3000]
    )
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(tmp_path / "model" / "tensorboard")).Reload()
    assert [event.step for event in events.Tensors("loss")] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        (TINY, {"patch": "31x32"}, "try 32×32"),
        (TINY, {"patch": 2, "batch": 1}, "single value"),
        (TINY, {"loss": "l1"}, "suits no output"),
        (TINY, {"steps": 0}, "--steps"),
        (TINY, {"minutes": 1}, "not both"),
        (spec("op: conv, filters: 5, kernel: 1"), {}, "5 channels, but 2 label values need 2"),
        (spec("op: global_avg_pool", "op: dense, units: 2"), {}, "spatial axes"),
        (spec("op: conv, filters: 2, kernel: 1", shape="[8, 8, 8, 1]"), {}, "the network takes 3"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_anything_is_written(
    cells, tmp_path, text, settings, words
):
    with pytest.raises(unetspec.UnetspecError, match=words):
        train(cells, tmp_path / "model", text, **settings)
    assert not (tmp_path / "model").exists()


def test_new_suits_anisotropic_volumes(tmp_path):
    for kind in ("images", "labels"):
        (tmp_path / kind).mkdir()
        image = nibabel.Nifti1Image(islands(64, 64, 16), np.diag([1, 1, 4, 1]))
        nibabel.save(image, tmp_path / kind / "a.nii")
    found = unetspec.loads(unetspec.new(tmp_path)).check()
    assert not found.diagnostics
    assert [layer.shape[:3] for layer in found.layers[:4]] == [
        (64, 64, 16),
        (32, 32, 16),
        (16, 16, 16),
        (8, 8, 8),
    ]
    assert found.layers[0].receptive_field == [5, 5, 1]


def test_new_passes_ignore_on_to_training(tmp_path):
    save(tmp_path / "images" / "a.npy", noise(24, 32))
    save(tmp_path / "labels" / "a.png", blobs([[0, 0, 0], [9, 0, 0], [224, 224, 192]]))
    model = train(tmp_path, tmp_path / "model", unetspec.new(tmp_path, ignore="#e0e0c0"))
    (task,) = json.loads((model.folder / "model.json").read_text())["pipeline"]["tasks"].values()
    assert task["labels"]["ignore"] == 0xE0E0C0


def test_float16_trains(cells, tmp_path, backend):
    rows = history(train(cells, tmp_path, backend=backend, precision="float16", steps=25).folder)
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"])


@pytest.mark.parametrize(("dims", "depth"), [(1, 8), (2, 1), (3, 5)])
def test_new_without_data(dims, depth):
    found = unetspec.loads(unetspec.new(dims=dims, depth=depth)).check()
    assert not found.diagnostics and [axis.runs.period for axis in found.sizes] == [2**depth] * dims


def test_a_deep_network_without_skips_passes_its_input_on_from_the_start(cells, tmp_path, backend):
    def dice(init):
        conv = "op: conv, kernel: 3, padding: same, norm: batch_norm"
        text = spec(
            f"{conv}, repeat: 40, filters: 4, activation: relu{init}",
            f"{conv}, filters: 1, activation: sigmoid{init}",
        )
        model = train(cells, tmp_path / str(len(init)), text, backend=backend, steps=120, patch=32)
        return model.validation.dice["255"]

    assert dice("") > 0.7
    assert backend == "keras" or dice(", init: he_normal") < 0.6
