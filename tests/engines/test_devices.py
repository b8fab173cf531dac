"""Choosing a device, and living with its flags and its limits."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import unetspec
from tests.support import TINY, noise, spec, stored_model
from tests.training.test_train import train
from unetspec.engines.torch.engine import TorchEngine
from unetspec.engines.torch.tf32 import TF32
from unetspec.predict.planner import Budget


def flags():
    cudnn = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    assert torch.get_float32_matmul_precision()  # raises if the two interfaces disagree
    return cudnn.allow_tf32, matmul.allow_tf32, cudnn.benchmark, cudnn.deterministic


@pytest.mark.parametrize("deterministic", [False, True])
def test_float32_forbids_tf32_in_both_passes_and_keeps_the_other_flags(
    cells, tmp_path, monkeypatch, request, deterministic
):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", deterministic)
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    before, seen, call = flags(), {}, TorchEngine.call

    def watched(engine, model, *inputs):
        outputs = call(engine, model, *inputs)
        if outputs["mask"].requires_grad:
            seen["forward"] = flags()
            outputs["mask"].register_hook(lambda _: seen.update(backward=flags()))
        return outputs

    monkeypatch.setattr(TorchEngine, "call", watched)
    train(cells, tmp_path, backend="torch", precision="float32")
    assert seen["forward"] == seen["backward"] == (False, False, not deterministic, deterministic)
    assert flags() == before and before[:2] == (True, True)


def test_a_card_that_the_framework_cannot_see_is_no_gpu(tmp_path, monkeypatch):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '9.0, 81559'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    stored_model(tmp_path / "model", TINY)
    assert unetspec.load_model(tmp_path / "model")._predictor({}).engine.backend == "openvino"
    small = unetspec.loads(unetspec.new()).check().parameters.total
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)  # or ROCm: neither has that tool
    tool.unlink()
    assert unetspec.loads(unetspec.new()).check().parameters.total > small


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.00 GB, max allowed: 9.07 GB)"),
        RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
        torch.OutOfMemoryError("CUDA out of memory"),
    ],
)
def test_any_wording_of_out_of_memory_gives_smaller_tiles(tmp_path, monkeypatch, cli, error):
    model, image = stored_model(tmp_path / "model", TINY, None), noise(200, 150)
    expected, call, room = model.predict(image), TorchEngine.call, [6000]

    def cramped(engine, network, tiles):
        if tiles.numel() > room[0]:
            raise error
        return call(engine, network, tiles)

    monkeypatch.setattr(TorchEngine, "call", cramped)
    np.save(tmp_path / "in.npy", image)
    command = [
        "predict",
        model.folder,
        tmp_path / "in.npy",
        "--backend",
        "torch",
        "--device",
        "cpu",
    ]
    assert cli(*command, "--precision", "float32", "-o", tmp_path / "a.npy")[0] == 0
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), expected[..., 0], atol=1e-5)
    room[0] = 0
    status, _, message = cli(*command, "-o", tmp_path / "b.npy")
    assert status == 1 and "smallest tile" in message and str(error) in message


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("shape", [(8200, 8200), (10**8,), (500, 500, 500)])
def test_a_network_with_little_halo_runs_in_a_few_large_blocks(tmp_path, shape, kernel):
    text = spec(f"op: conv, filters: 1, kernel: {kernel}", shape=[*[16] * len(shape), 1])
    planner = stored_model(tmp_path, text)._predictor({}).planner
    assert planner.plan(shape, Budget(10**10, None, 0)).count <= 100


def test_threads_that_leave_in_any_order_restore_the_flags():
    before, first, second = flags(), TF32.off(), TF32.off()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert before[0] and not flags()[0]
    second.__exit__(None, None, None)
    assert flags() == before


def test_threads_that_share_a_runner_each_get_their_own_result(tmp_path):
    runner = stored_model(tmp_path, TINY)._predictor({"backend": "openvino"}).engine
    tiles = [noise(1, 64, 64, 1, seed=seed) for seed in range(100)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(runner.run, tiles))
    for tile, result in zip(tiles, found, strict=True):
        assert np.array_equal(result["mask"], runner.run(tile)["mask"])
