import ast
import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import unetspec
from tests.random_specs import Drawer
from tests.support import ROOT, noise, python, spec
from unetspec.backends.torch.dialect import MODULE_ATTRIBUTES
from unetspec.engines.base import run_source


@pytest.mark.parametrize("name", unetspec.list_specs())
def test_generated_files_are_fresh(name, backend):
    stored = (ROOT / "generated" / backend / f"{name}.py").read_text("utf-8")
    assert stored == unetspec.load(name).generate(backend), "run `make generated`"


def test_source_of_random_specs_is_ruff_clean_and_standalone(tmp_path):
    for seed in range(60):
        for backend in ("torch", "keras"):
            source = unetspec.loads(json.dumps(Drawer(seed).spec())).generate(backend)
            assert "import unetspec" not in source and "from unetspec" not in source
            (tmp_path / f"{backend}{seed}.py").write_text(source, "utf-8")
    result = python(
        "-m", "ruff", "check", "--isolated", "--select", "E4,E7,E9,F,I,B", tmp_path, check=False
    )
    assert result.returncode == 0, result.stdout[:3000]


def test_params_stay_open_in_build_model(backend):
    def shapes(model):
        return [
            tuple(w.shape) for w in (model.parameters() if backend == "torch" else model.weights)
        ]

    for name, params in [
        ("unet2d", {"channels": 3, "classes": 2, "width": 3}),
        ("vnet", {"width": 2}),
        ("vgg16", {"width": 2, "hidden": 5}),
    ]:
        built = unetspec.load(name, **params).build(backend)
        assert shapes(
            run_source(unetspec.load(name).generate(backend)).build_model(**params)
        ) == shapes(built)


def test_params_that_decide_the_structure_are_baked_in():
    text = spec(
        "op: conv, filters: w / 2, kernel: k, stride: s, padding: same, repeat: n",
        more="params: {w: 8, k: 3, s: 2, n: 2}",
    )
    assert "def build_model(w: int = 8)" in unetspec.loads(text).generate()
    assert unetspec.loads(text).build()(torch.zeros(1, 1, 9, 9)).shape == (1, 4, 3, 3)


AWKWARD = """
name: "3 \\"quoted\\"\\nlines"
inputs: {in: [8, 8, lambda], self: [4]}
params: {lambda: 2, F: 0.5, nn: 3, in_channels: 2, layers: 2}
blocks:
  class:
    inputs: [def, None]
    params: {nn: null, x: 2}
    layers:
      - {name: forward, op: conv, filters: nn, kernel: 1, activation: {op: leaky_relu, slope: F}}
      - {name: __init__, op: conv, filters: x, kernel: 1}
      - {name: training, op: for}
      - {name: torch, op: concat, from: [prev, None]}
  for:
    layers: [{name: keras, op: conv, filters: nn + in_channels, kernel: 1, repeat: layers}]
  Tensor:
    layers: [{name: _, op: dense, units: 1}]
layers:
  - {name: class, op: class, from: [in, in], nn: 4}
  - {name: super, op: Tensor, from: self}
  - {name: build_model, op: multiply, from: [class, super]}
  - {name: inputs, op: batch_norm}
outputs: [inputs, class]
"""


def test_awkward_names_generate_correct_code():
    network = unetspec.loads(AWKWARD)
    assert network.verify().ok
    assert list(network.build("torch")(torch.zeros(2, 2, 8, 8), torch.zeros(2, 4))) == [
        "inputs",
        "class",
    ]


def test_reserved_attributes_cover_nn_module():
    assert {name for name in dir(torch.nn.Module()) if name[0] != "_"} <= MODULE_ATTRIBUTES


@settings(max_examples=60)
@given(
    st.text("\"'\\\n\r\0 #{}%aN\u2028\u202e", max_size=30)
    | st.text(st.characters(codec="utf-8", max_codepoint=0xFFFF), max_size=120)
)
def test_text_stays_text(text):
    def structure(words):
        block = {"description": words, "layers": [{"op": "relu"}]}
        content = {
            "name": "n",
            "description": words,
            "source": words,
            "assumed": [words],
            "blocks": {"b": block},
        }
        content |= {"inputs": {"x": [4, 1]}, "layers": [{"op": "b"}]}
        tree = ast.parse(unetspec.loads(json.dumps(content)).generate())
        return [type(node) for node in ast.walk(tree)]

    assert structure(text) == structure("plain")


def test_a_size_that_cannot_work_gets_the_nearest_that_do(backend):
    model = unetspec.load("unet2d", width=1).build(backend)
    x = noise(1, 32, 700, 1)
    with pytest.raises(ValueError, match=r"size 700 on spatial axis 1 does not work.*\[688, 704\]"):
        model(torch.tensor(x).movedim(-1, 1) if backend == "torch" else x)


def test_a_flattened_size_is_guarded_too(backend):
    model = unetspec.loads(
        spec("op: max_pool, kernel: 4", "op: flatten", "op: dense, units: 2")
    ).build(backend)

    def run(size):
        return model(
            torch.zeros(1, 1, size, size) if backend == "torch" else np.zeros((1, size, size, 1))
        )

    assert tuple(run(35).shape) == (1, 2)
    with pytest.raises(ValueError, match=r"try \(32, 32\)"):
        run(36)
