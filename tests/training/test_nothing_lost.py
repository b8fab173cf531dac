import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import unetspec
from tests.support import ROOT, TINY, python
from tests.training.test_train import history, train

DROPPING = {"drop": 0.2}


def same_weights(a, b):
    return all(np.array_equal(a.weights[key], b.weights[key]) for key in a.weights)


INTERRUPTED = """
import signal, sys
from tests.training.test_train import train
from unetspec.train.loop import Loop

def interrupted(self, batch, number, seconds, step=Loop._step):
    if number == 2:
        signal.raise_signal(signal.SIGINT)
    return step(self, batch, number, seconds)

Loop._step = interrupted
train(*sys.argv[1:3], params={"drop": 0.2}, backend=sys.argv[3], steps=8)
"""


def test_ctrl_c_saves_and_resuming_gives_the_uninterrupted_run(cells, tmp_path, backend):
    whole = train(cells, tmp_path / "whole", params=DROPPING, backend=backend, steps=8)
    stopped = python("-c", INTERRUPTED, cells, tmp_path / "parts", backend, cwd=ROOT, check=False)
    assert "Interrupted: saved at step 3" in stopped.stderr
    assert len(history(tmp_path / "parts")) == 3
    assert same_weights(whole, train(cells, tmp_path / "parts", resume=True, steps=None))


@pytest.mark.parametrize("failing", range(1, 9))
def test_a_full_disk_at_any_write_can_be_resumed(cells, tmp_path, monkeypatch, failing):
    whole, calls, write = train(cells, tmp_path / "whole"), [], Path.write_bytes

    def full(path, data):
        calls.append(path)
        if len(calls) < failing:
            return write(path, data)
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(unetspec.UnetspecError, match="No space"):
        patch.setattr(Path, "write_bytes", full)
        train(cells, tmp_path / "parts")
    assert same_weights(whole, train(cells, tmp_path / "parts", resume=True))
    assert [row["step"] for row in history(tmp_path / "parts")] == list("1234")


def command(cells, tmp_path, out, *more):
    (tmp_path / "tiny.yaml").write_text(TINY)
    options = ["--precision", "float32", "--device", "cpu", *more]
    return [
        "-m",
        "unetspec",
        "train",
        tmp_path / "tiny.yaml",
        "--data",
        cells,
        "-o",
        tmp_path / out,
        *options,
    ]


def test_resuming_after_kill_9(cells, tmp_path):
    arguments = command(cells, tmp_path, "model", "--steps", "1000000")
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL) as process:
        while not ((tmp_path / "model" / "history.csv").exists() and history(tmp_path / "model")):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    steps = len(history(tmp_path / "model")) + 3
    train(cells, tmp_path / "model", resume=True, steps=steps)
    assert [int(row["step"]) for row in history(tmp_path / "model")] == list(range(1, steps + 1))


def test_a_model_is_not_overwritten_unasked(cells, tmp_path):
    first = train(cells, tmp_path)
    with pytest.raises(unetspec.UnetspecError, match="--overwrite"):
        train(cells, tmp_path, seed=1)
    for changes in (
        {"params": {"width": 4}},
        {"text": TINY + "description: other"},
        {"validation": 0.5},
    ):
        with pytest.raises(unetspec.UnetspecError, match="cannot resume"):
            train(cells, tmp_path, resume=True, **changes)
    assert same_weights(first, unetspec.load_model(tmp_path))
    assert not same_weights(first, train(cells, tmp_path, seed=1, overwrite=True))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("weights.safetensors", lambda data: data[:-50], "cannot read"),
        ("model.json", lambda data: data[:-50], "cannot read"),
        (
            "model.json",
            lambda data: data.replace(b'"format_version": 2', b'"format_version": 9'),
            "upgrade",
        ),
        ("model.json", lambda data: data.replace(b'"grey"', b"7"), "labels.kind"),
        ("model.json", lambda data: data.replace(b'"intensity"', b'"a"'), "pipeline.intensity"),
        ("model.json", lambda data: data.replace(b'"image"', b'"dataset"'), "needs a `mean`"),
        ("spec.yaml", lambda data: data.replace(b"width: 8", b"width: 4"), "does not fit"),
    ],
)
def test_a_damaged_model_names_its_fault(cells, tmp_path, name, change, words):
    train(cells, tmp_path, steps=1)
    (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
    with pytest.raises(unetspec.UnetspecError, match=words):
        unetspec.load_model(tmp_path)


def close_runs(a, b):
    losses = [[float(row["loss"]) for row in history(model.folder)] for model in (a, b)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    # A bias that feeds a batch norm has only rounding noise for a gradient, which Adam magnifies.
    for key in (key for key in a.weights if key.endswith(("weight", "running_var"))):
        np.testing.assert_allclose(a.weights[key], b.weights[key], atol=1e-4, err_msg=key)


def test_two_processes_make_the_update_of_one_on_the_joined_batch(cells, tmp_path):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
    ]
    python(*launcher, *command(cells, tmp_path, "two", "--steps", "3", "--batch", "4"))
    close_runs(
        train(cells, tmp_path / "one", steps=3, batch=4), unetspec.load_model(tmp_path / "two")
    )


def test_keras_spreads_over_two_devices_on_jax(cells, tmp_path):
    start = train(cells, tmp_path / "start", steps=1)
    for devices in (1, 2):
        options = ["--backend", "keras", "--steps", "3", "--init", start.folder]
        flags = {
            "KERAS_BACKEND": "jax",
            "XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}",
        }
        more = ["--batch", "8"] if devices == 1 else []
        result = python(
            *command(cells, tmp_path, str(devices), *options, *more), env=os.environ | flags
        )
        assert "batch 8" in result.stderr
    close_runs(*(unetspec.load_model(tmp_path / name) for name in "12"))
