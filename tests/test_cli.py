import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT, TINY, python, spec


def test_check_json(cli):
    status, out, error = cli("check", "unet2d", "--json")
    found = json.loads(out)
    assert (status, error, found["ok"], found["outputs"]) == (0, "", True, {"mask": [400, 400, 1]})
    first = {
        "name": "c1",
        "op": "conv",
        "shape": [400, 400, 16],
        "parameters": 2544,
        "receptive_field": [5, 5],
    }
    assert first.items() <= found["layers"][0].items()
    assert found["parameters"] == {
        "trainable": 2161361,
        "frozen": 0,
        "running_stats": 2944,
        "total": 2164305,
        "without_norm": 2158417,
    }
    assert (found["macs"], found["receptive_field"]) == (7767040000, [220, 220])
    assert {"code", "severity", "line", "column", "message"} <= found["diagnostics"][0].keys()


def test_several_specs_are_all_checked(cli, tmp_path):
    (tmp_path / "bad.yaml").write_text(spec("op: relu", "op: nothing"))
    status, out, _ = cli("check", tmp_path / "none.yaml", tmp_path / "bad.yaml", "unet3d", "--json")
    missing, bad, good = json.loads(out)
    assert (status, missing["ok"], bad["ok"], good["ok"]) == (1, False, False, True)
    assert bad["layers"][0]["shape"] == [32, 32, 1]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("check unet2d --input 700x700", 1),
        ("generate no_such_spec", 1),
        ("predict no_such_model a.png -o b.png", 1),
        ("train unet2d --data no_such_folder -o no_such_model", 1),
        ("", 2),
        ("check unet2d --input 4x4x4x4", 2),
        ("check unet2d --input big", 2),
        ("check unet2d --set depth=3", 2),
        ("check unet2d --set width", 2),
        ("generate unet2d --backend jax", 2),
        ("train unet2d -o no_such_model", 2),
        ("train unet2d --data . -o no_such_model --steps many", 2),
        ("train unet2d --data . -o no_such_model --device tpu", 2),
    ],
)
def test_exit_status(cli, arguments, status):
    found, out, error = cli(*arguments.split())
    assert found == status and "error" in out + error


def test_generate_and_new_write_files(cli, tmp_path):
    assert cli("new", "--dims", 3, "-o", tmp_path / "net.yaml")[0] == 0
    assert cli("new", "-o", tmp_path / "net.yaml")[0] == 1
    assert cli("generate", tmp_path / "net.yaml", "-o", tmp_path / "net.yaml")[0] == 2
    assert cli(
        "generate", tmp_path / "net.yaml", "--set", "width=5", "-o", tmp_path / "a" / "net.py"
    ) == (0, "", "")
    assert "width: int = 5" in (tmp_path / "a" / "net.py").read_text()


def test_list(cli):
    lines = cli("list")[1].splitlines()
    assert len(lines) == 19 and any(
        "unet2d" in line and "2,161,361" in line and "7.8 G" in line for line in lines
    )


def test_demo(cli, tmp_path):
    status, out, _ = cli("demo", "-o", tmp_path, "--steps", 60)
    assert status == 0 and "demo.png" in out
    truth, guess = (
        np.asarray(Image.open(tmp_path / f / "cells1_00.png"))
        for f in ("test/labels", "predictions")
    )
    assert (truth == guess).mean() > 0.95 and Image.open(tmp_path / "demo.png").width > 768


WITHOUT = """
import sys
from importlib.machinery import PathFinder
find, absent = PathFinder.find_spec, sys.argv[1].split()
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
from unetspec.cli import main
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize(
    "arguments",
    [
        "check unet2d",
        "generate unet2d --backend keras",
        "generate unet2d",
        "list",
        "schema",
        "table unet2d --format latex",
        "diff unet2d unetpp",
    ],
)
def test_the_compiler_needs_no_framework(arguments):
    assert python("-c", WITHOUT, "torch keras tensorflow numpy", *arguments.split()).stdout


def test_each_backend_needs_only_its_own_framework(cells, tmp_path, backend):
    (tmp_path / "tiny.yaml").write_text(TINY)
    command = [
        "train",
        tmp_path / "tiny.yaml",
        "--data",
        cells,
        "-o",
        tmp_path / "model",
        "--steps",
        1,
    ]
    missing = python("-c", WITHOUT, backend, *command, "--backend", backend, check=False)
    assert (
        missing.returncode == 1
        and "pip install" in missing.stderr
        and f"[{backend}]" in missing.stderr
    )
    result = python("-c", WITHOUT, "keras tensorflow" if backend == "torch" else "torch", *command)
    assert f"{backend} on" in result.stderr and "model is in" in result.stdout
    assert "tensorflow" not in result.stderr.lower()


def test_the_wheel_works_outside_the_checkout(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    code = (
        "import unetspec; print(unetspec.__file__); "
        "print(unetspec.load('segnet').generate('keras'))"
    )
    where, _, source = python("-c", code, cwd=tmp_path / "site", encoding="utf-8").stdout.partition(
        "\n"
    )
    assert where.startswith(str(tmp_path)) and "class MaxUnpooling" in source
