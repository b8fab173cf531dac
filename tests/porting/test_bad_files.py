import json
import random
import zipfile

import h5py
import pytest

import unetspec
from tests.porting.test_keras import unet
from tests.support import TINY, python, stored_model

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    keras, folder = pytest.importorskip("tf_keras"), tmp_path_factory.mktemp("files")
    keras.backend.clear_session()
    model = unet(keras, 16)
    model.save(folder / "net.h5")
    model.save(folder / "net.keras")
    model.save_weights(folder / "weights.h5")
    (folder / "net.json").write_text(model.to_json())
    stored_model(folder / "model", TINY).export("onnx", folder / "net.onnx")
    return folder


def test_no_framework_is_imported(files):
    code = (
        "import sys, unetspec; [unetspec.import_file(p) for p in sys.argv[1:]]; print(*sys.modules)"
    )
    loaded = python("-c", code, *files.glob("net.*")).stdout.split()
    assert not {"tensorflow", "keras", "torch"} & set(loaded)


@pytest.mark.parametrize("name", ["net.h5", "net.keras", "net.json", "net.onnx"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file(files, cli, tmp_path, name, share):
    data = (files / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(share * len(data))])
    status, _, error = cli("import", tmp_path / name, "-o", tmp_path / "model")
    assert status == 1 and f"{name} is not a whole" in error and not (tmp_path / "model").exists()


def test_weights_that_do_not_fit(files, tmp_path):
    text = (files / "net.json").read_text()
    for changed, words in [
        (
            text.replace('"filters": 8', '"filters": 6'),
            r"`conv2d_2`.*8×4×3×3, but the layer needs 6×4×3×3",
        ),
        (text.replace('"use_bias": true', '"use_bias": false'), "the file has 2 for it"),
        (text.replace('"BatchNormalization"', '"Dropout"').replace("conv2d", "c"), "do not fit"),
    ]:
        (tmp_path / "net.json").write_text(changed)
        with pytest.raises(unetspec.UnetspecError, match=words):
            unetspec.import_file(tmp_path / "net.json", weights=files / "weights.h5")


def test_weights_under_other_names_go_by_order(files, tmp_path):
    (tmp_path / "net.json").write_text((files / "net.json").read_text().replace("conv2d", "c"))
    found = unetspec.import_file(tmp_path / "net.json", weights=files / "weights.h5").weights
    assert (
        found["c_2.1.weight"] == unetspec.import_file(files / "net.h5").weights["conv2d_2.1.weight"]
    ).all()


def test_files_that_hold_no_network(files, cli, tmp_path):
    (tmp_path / "net.pt").write_bytes(b"cos\nsystem\n(S'touch ran'\ntR.")
    assert "from_torch" in cli("import", tmp_path / "net.pt")[2]
    assert "--weights" in cli("import", files / "weights.h5")[2]
    assert "no file" in cli("import", tmp_path / "none.h5")[2]


def test_files_that_reach_out_or_blow_up(files, tmp_path):
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["model_weights"] = h5py.ExternalLink(files / "net.h5", "model_weights")
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("kernel", (2**20, 2**20), "f4", chunks=True)
    with zipfile.ZipFile(tmp_path / "bomb.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", bytes(2**28 + 1))
    (tmp_path / "deep.json").write_text("[" * 100_000)
    for name, words in [
        ("link.h5", "elsewhere"),
        ("huge.h5", "far more"),
        ("bomb.keras", "far more"),
        ("deep.json", "whole"),
    ]:
        with pytest.raises(unetspec.UnetspecError, match=words):
            unetspec.import_file(tmp_path / name)


def test_names_stay_text(files, tmp_path):
    hostile = json.dumps('x"""\nimport os #: {a}, é')
    (tmp_path / "net.json").write_text(
        (files / "net.json")
        .read_text()
        .replace('"up"', hostile)
        .replace('"conv2d_1"', hostile[:-1] + '!"')
    )
    network = unetspec.import_file(tmp_path / "net.json")
    assert network.check().ok and "import os" not in network.generate()


def test_a_damaged_config_gives_a_message_or_a_sound_spec(files, tmp_path):
    chance, text = random.Random(0), (files / "net.json").read_text()
    for _ in range(300):
        holder = config = json.loads(text)
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            deeper = isinstance(holder[key], dict | list) and holder[key]
            if not deeper or (holder is not config and chance.random() < 0.15):
                break
            holder = holder["config" if holder is config else key]
        holder[key] = chance.choice([None, -1, 0, 2**70, 1.5, "x", [], {}, [[1]], True])
        (tmp_path / "net.json").write_text(json.dumps(config))
        try:
            assert unetspec.import_file(tmp_path / "net.json").check().ok
        except unetspec.UnetspecError as error:
            assert not isinstance(error, unetspec.SpecError), error
