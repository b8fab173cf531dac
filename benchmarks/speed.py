"""Training and prediction through the commands, in turns with hand-written peers.

    python -m benchmarks.speed [--device cuda] [--rounds N] [--only train|keras|predict] [SPEC…]

Every contender is a process of its own. A peer's time leaves its start-up out; ours is the whole
command less the same command on a tiny image, which is printed as the start-up.
"""

import csv
import subprocess
import sys
import time
from argparse import ArgumentParser
from functools import partial
from math import prod
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import unetspec
from benchmarks.common import interleaved, run
from benchmarks.common import unetspec as command
from unetspec.spec.starter import Needs, starter_spec

BATCHES = {
    "unet2d": (4, 400, 400),
    "hippocampus": (2, 32, 48, 32),
    "unet3d": (2, 132, 132, 116),
    "nnunet3d": (2, 20, 256, 224),
}
TRAINED = {"cpu": ["unet2d"], "cuda": ["unet2d", "hippocampus", "nnunet3d"]}
IMAGES = {
    "cpu": {"unet2d": (6000, 6000), "unet3d": (220, 220, 220)},
    "cuda": {"unet2d": (16_000, 16_000), "unet3d": (512, 512, 512), "nnunet3d": (512, 512, 512)},
}
CPU_STEPS = 14
GPU_MINUTES = 4.5  # long enough to be compiled; a shorter run has the CUDA graph alone


def spec_text(name):
    if name == "hippocampus":  # as `new` sizes it for a GPU
        return starter_spec(name, Needs(BATCHES[name][1:], classes=3, gpu=True))
    return unetspec.load(name).text


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_a_process(function, *arguments):
    code = f"from benchmarks.speed import *; print({function.__name__}(*{arguments!r}))"
    return float(run("-c", code).output.split()[-1])


def has_card():
    import torch

    return int(torch.cuda.is_available())


def matrix_speed(device):
    """FLOP/s of a large product in the device's fastest type, which no direct convolution beats."""
    import torch

    from benchmarks.peers import fastest_type

    size = 2048 if device == "cpu" else 8192
    a = torch.randn(size, size, device=device).to(fastest_type(device))
    return 2 * size**3 / min(timed(lambda: (a @ a)[0, 0].item()) for _ in range(10))


def peer_step(name, tuning, device, backend):
    from benchmarks import peers

    shape = BATCHES[name]
    step = (
        peers.torch_step(name, spec_text(name), shape, tuning, device)
        if backend == "torch"
        else peers.keras_step(shape, tuning == "tuned")
    )
    # On a GPU the peer too runs ahead, and reads a loss only now and then.
    steps = 1 if device == "cpu" else 20
    seconds = [timed(lambda: float([step() for _ in range(steps)][-1])) for _ in range(8)]
    return median(seconds[3:]) / steps


def peer_prediction(name, tuning, device, folder):
    import torch

    from benchmarks import peers

    tile = BATCHES[name][1:]
    network = peers.predictor(name, tile, tuning, device)
    with torch.inference_mode():
        network(torch.zeros(peers.windows_at_once(name, device), 1, *tile, device=device))
    return timed(
        lambda: peers.predict(
            name, network, tile, f"{folder}/large.npy", f"{folder}/peer.npy", device
        )
    )


def our_step(name, backend, device, folder, minutes):
    batch, *patch = BATCHES[name]
    (spec := folder / "spec.yaml").write_text(spec_text(name), "utf-8")
    options = f"--batch {batch} --patch {'x'.join(map(str, patch))} --validation 0 --overwrite"
    options += f" --backend {backend} --device {device}"
    options += f" --steps {CPU_STEPS}" if device == "cpu" else f" --minutes {minutes}"
    if device == "cuda":
        watch = "nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits -l 1"
        watcher = subprocess.Popen(watch.split(), stdout=subprocess.PIPE, text=True)
    command("train", spec, "--data", folder, "-o", folder / "trained", *options.split())
    if device == "cuda":
        watcher.terminate()
        print(f"  the card was {median(map(int, watcher.stdout))}% busy")
    with (folder / "trained/history.csv").open() as file:
        seconds = np.diff([float(row["seconds"]) for row in csv.DictReader(file)])
    return float(np.mean(seconds[len(seconds) // 2 :]))


def our_prediction(image, folder, *options):
    return command(
        "predict", folder / "model", folder / image, "-o", folder / "ours.npy", *options
    ).seconds


def report(title, results, flops, speed):
    ours = next(iter(results.values()))
    print(
        f"{title}; the floor is {flops / speed:.3g} s, which is {flops / speed / ours:.0%} of ours"
    )
    for name, seconds in results.items():
        print(f"  {name}: {seconds:.3g} s, {seconds / ours:.2f}×", flush=True)


def training(name, backend, device, folder, rounds, speed, minutes):
    batch, *patch = BATCHES[name]
    random, shape = np.random.default_rng(0), [size * 5 // 4 for size in patch]
    for kind, high in (("images", 256), ("labels", 3 if name == "hippocampus" else 2)):
        (folder / kind).mkdir(exist_ok=True)
        np.save(folder / kind / "a.npy", random.integers(0, high, shape, np.uint8))
    contenders = {"unetspec": partial(our_step, name, backend, device, folder, minutes)}
    for tuning in ("plain", "tuned", "compiled")[: 3 if backend == "torch" else 2]:
        contenders[tuning] = partial(in_a_process, peer_step, name, tuning, device, backend)
    flops = 6 * batch * unetspec.loads(spec_text(name), channels=1).check(patch).macs
    report(f"{name} training step on {backend}", interleaved(contenders, rounds), flops, speed)


def prediction(name, device, folder, rounds, speed, tunings):
    shape = IMAGES[device][name]
    run("-m", "benchmarks.inputs", "model", folder / "model", name, 16 if name == "unet2d" else 32)
    for file, size in (("large.npy", shape), ("tiny.npy", [4] * len(shape))):
        run("-m", "benchmarks.inputs", "image", folder / file, "x".join(map(str, size)))
    engines = {"unetspec": ["--device", device]} | (
        {"unetspec on torch": ["--backend", "torch"]} if device == "cpu" else {}
    )
    contenders = {
        own: partial(our_prediction, "large.npy", folder, *flags) for own, flags in engines.items()
    }
    contenders |= {
        f"{own}, start-up": partial(our_prediction, "tiny.npy", folder, *flags)
        for own, flags in engines.items()
    }
    contenders |= {
        tuning: partial(in_a_process, peer_prediction, name, tuning, device, str(folder))
        for tuning in tunings
    }
    results = interleaved(contenders, rounds)
    for own in engines:
        results[own] -= results[f"{own}, start-up"]
    network = unetspec.load(name, channels=1)
    one_pass = network.check(output=shape)
    covered = prod(next(iter(one_pass.outputs.values()))[:-1])
    report(
        f"{name} prediction of {shape}", results, 2 * one_pass.macs * prod(shape) / covered, speed
    )


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="*", default=list(BATCHES))
    parser.add_argument("--device", choices=TRAINED, default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["train", "keras", "predict"])
    parser.add_argument("--minutes", type=float, default=GPU_MINUTES, help="of training on a GPU")
    parser.add_argument(
        "--peers", nargs="+", help="for prediction: plain, tuned, compiled, openvino"
    )
    given = parser.parse_args()
    device = given.device
    if device == "cuda" and not in_a_process(has_card):
        print("skipped: there is no GPU")
        return
    speed = in_a_process(matrix_speed, device)
    print(f"a matrix product reaches {speed / 1e9:.0f} GFLOP/s")
    work = {"train": TRAINED[device], "predict": IMAGES[device]}
    if device == "cpu":
        work["keras"] = ["unet2d"]
    tunings = given.peers or ["plain", "tuned", "openvino" if device == "cpu" else "compiled"]
    for kind, name in ((kind, name) for kind, names in work.items() for name in names):
        if given.only in (None, kind) and name in given.specs:
            with TemporaryDirectory() as folder:
                if kind == "predict":
                    prediction(name, device, Path(folder), given.rounds, speed, tunings)
                else:
                    training(
                        name,
                        "keras" if kind == "keras" else "torch",
                        device,
                        Path(folder),
                        given.rounds,
                        speed,
                        given.minutes,
                    )


if __name__ == "__main__":
    sys.exit(main())
