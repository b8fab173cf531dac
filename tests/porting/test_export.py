import json
import runpy

import numpy as np
import onnx
import pytest
import torch

import unetspec
from tests.porting.support import assert_close, outputs, round_trip
from tests.random_specs import NORMS, Drawer
from tests.support import EXACT, ROOT, TINY, noise, python, stored_model
from unetspec.pipeline.intensity import Intensity

pytestmark = pytest.mark.filterwarnings("ignore")
FORMATS = ("torch", "keras", "onnx")
# The other pairs take minutes; benchmarks/porting.py runs them all.
QUICK = [(name, "onnx") for name in unetspec.list_specs()]
QUICK += [(name, to) for name in ("unet2d", "segnet", "vgg16", "unet2015") for to in FORMATS[:2]]


@pytest.mark.parametrize(("name", "to"), QUICK)
def test_a_bundled_spec_goes_out_and_comes_back(name, to, tmp_path):
    params = {"width": 2} | ({"hidden": 8} if name == "vgg16" else {})
    model = stored_model(tmp_path / "model", unetspec.load(name).text, None, **params)
    back, difference = round_trip(model, to, tmp_path / "out")
    assert difference < 1e-4
    assert back.network.check().parameters.total == model.network.check().parameters.total


def test_every_generated_keras_layer_comes_back(tmp_path):
    text = (ROOT / "tests/backends/every_helper.yaml").read_text()
    assert (
        round_trip(stored_model(tmp_path / "model", text, None), "keras", tmp_path / "out")[1]
        < 1e-4
    )


@pytest.mark.parametrize("seed", range(300, 360))
def test_onnx_computes_random_specs(seed, tmp_path):
    # A large epsilon keeps a norm of a constant from blowing its rounding up.
    spec = Drawer(seed).spec() | {"defaults": {norm: {"epsilon": 0.1} for norm in NORMS}}
    model = stored_model(tmp_path / "model", spec, None)
    assert max(model.export("onnx", tmp_path).differences.values()) < 1e-3
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)


@pytest.mark.parametrize(
    "preprocessing",
    [{"normalise": "image"}, {"normalise": "dataset", "mean": [3], "deviation": [2]}],
)
def test_exported_source_stands_alone_and_gives_predicts_result(
    preprocessing, backend, cli, tmp_path
):
    model = stored_model(tmp_path / "model", TINY, intensity=Intensity(**preprocessing))
    status, said, _ = cli("export", tmp_path / "model", "--to", backend, "-o", tmp_path / "out")
    assert status == 0 and "largest difference" in said
    source = tmp_path / "out/model.py"
    python("-m", "ruff", "check", "--isolated", "--select", "E,F,I,B,UP", source)
    python("-m", "ruff", "format", "--isolated", "--check", source)
    assert "import unetspec" not in source.read_text() and "values 0 and 255" in source.read_text()
    image, exported = (100 + 30 * noise(16, 24)).astype(np.uint8), runpy.run_path(str(source))
    result = exported["load_model"]()(exported["preprocess"](image))
    result = result.detach().movedim(1, -1) if backend == "torch" else result
    np.testing.assert_allclose(result[0], model.predict(image, probabilities=True), atol=1e-4)


def test_onnx_keeps_the_labels_and_the_preprocessing(tmp_path):
    model = stored_model(tmp_path / "model", TINY)
    assert len(model.export("onnx", tmp_path / "net.onnx").differences) == 2
    image = 100 + 30 * noise(21, 30)
    assert np.array_equal(
        unetspec.import_file(tmp_path / "net.onnx").predict(image, **EXACT), model.predict(image)
    )


def test_nothing_is_replaced_unasked(cli, tmp_path):
    stored_model(tmp_path / "model", TINY)
    (tmp_path / "model.py").write_text("mine")
    assert cli("export", tmp_path / "model", "--to", "torch", "-o", tmp_path)[0] == 1
    assert cli("export", tmp_path / "model", "--to", "onnx", "-o", tmp_path)[0] == 0
    assert cli("import", tmp_path / "model.onnx", "-o", tmp_path / "model")[0] == 1
    assert (tmp_path / "model.py").read_text() == "mine" and (
        tmp_path / "model/spec.yaml"
    ).read_text() == TINY
    assert cli("import", tmp_path / "model.onnx", "-o", tmp_path / "model", "--overwrite")[0] == 0


def test_an_imported_model_is_like_any_other(cli, cells, tmp_path):
    module = unetspec.loads(TINY).build().eval()
    folder = unetspec.from_torch(module, torch.randn(1, 1, 32, 32)).save(tmp_path / "model")
    model, image = unetspec.load_model(folder, **EXACT), noise(40, 64, 1)
    expected = module(torch.tensor(image).movedim(-1, 0)[None])[0].movedim(0, -1).detach()
    np.testing.assert_allclose(model.predict(image, probabilities=True), expected, atol=1e-5)
    assert (
        json.loads(cli("check", folder, "--json")[1])["tiling"]
        == unetspec.loads(TINY).check().to_json()["tiling"]
    )
    assert model.evaluate(cells, quiet=True).dice.keys() == {"0", "255"}
    status, _, said = cli("train", folder, "--data", cells, "--steps", 2, "-o", tmp_path / "tuned")
    assert status == 0 and f"from {len(model.weights)} of {len(model.weights)} weights" in said


def test_an_output_of_plain_numbers_is_left_as_it_is():
    module, x = torch.nn.Sequential(torch.nn.Conv2d(1, 3, 1), torch.nn.Sigmoid()), noise(1, 8, 8, 1)
    model = unetspec.from_torch(module, torch.randn(1, 1, 8, 8), labels="none")
    assert_close([model.predict(x[0], **EXACT)[None]], outputs(model, x))
    with pytest.raises(unetspec.UsageError, match="3 channels"):
        unetspec.from_torch(module, torch.randn(1, 1, 8, 8), labels=[0, 255])
