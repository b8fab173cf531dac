import os
from pathlib import Path

import pytest
import torch

import unetspec
from tests.support import ROOT, python

HELPERS = Path(__file__).with_name("every_helper.yaml")


@pytest.fixture(params=["unet2d", "helpers"])
def model_and_input(request):
    if request.param == "helpers":
        return unetspec.load(HELPERS).build().eval(), torch.randn(2, 2, 12, 13, 10)
    return unetspec.load("unet2d", width=2).build().eval(), torch.randn(2, 1, 32, 48)


def test_compiles_as_one_graph(model_and_input):
    model, x = model_and_input
    torch.testing.assert_close(
        torch.compile(model, fullgraph=True, backend="aot_eager")(x), model(x)
    )


def test_exports(model_and_input):
    model, x = model_and_input
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x), model(x))


def test_exports_with_open_sizes():
    model, size = unetspec.load("unet2d", width=2).build().eval(), torch.export.Dim.AUTO
    exported = torch.export.export(
        model, (torch.randn(2, 1, 32, 48),), dynamic_shapes=({2: size, 3: size},)
    )
    x = torch.randn(2, 1, 80, 64)
    torch.testing.assert_close(exported.module()(x), model(x))


def test_trains_under_autocast_and_distributed_data_parallel(
    model_and_input, tmp_path, monkeypatch
):
    # Generated code has none of the engine's guards against oneDNN's bfloat16 gradients of 3D
    # kernels (engines/onednn.py), and `helpers` has convolutions that those guards catch.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    model, x = model_and_input
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        wrapped = torch.nn.parallel.DistributedDataParallel(model.train())
        for _ in range(2):
            with torch.autocast("cpu", torch.bfloat16):
                result = wrapped(x)
            sum(
                y.float().square().mean()
                for y in (result.values() if isinstance(result, dict) else [result])
            ).backward()
    finally:
        torch.distributed.destroy_process_group()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("under", ["tensorflow", "jax", "torch"])
def test_keras_fits_saves_and_reloads(under, tmp_path):
    result = python(
        "-m",
        "tests.backends.use_keras",
        tmp_path,
        cwd=ROOT,
        env=os.environ | {"KERAS_BACKEND": under},
    )
    assert f"done on {under}" in result.stdout
