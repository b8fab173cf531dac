"""A training step and a prediction of every bundled network that maps images to images.

    python -m benchmarks.networks [NAME…]

The peer runs the generated code in plain PyTorch, on a ready batch and in a process of its own.
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import unetspec
from benchmarks.common import run
from benchmarks.speed import timed

BATCH, STEPS, PREDICTIONS = 2, 7, 7
# Small sizes that each network takes.
SIZES = {
    "attention_unet3d": (48, 48, 48), "basic_unet3d": (48, 48, 48), "dual_decoder": (171, 171),
    "nnunet3d": (16, 64, 64), "patchgan": (256, 256), "pix2pix": (256, 256), "resunet": (96, 96),
    "segnet": (96, 96), "unet2015": (252, 252), "unet2d": (256, 256), "unet3d": (100, 100, 100),
    "unet3d_cascade": (100, 100, 100), "unet3plus": (64, 64), "unetpp": (96, 96),
    "vnet": (32, 32, 32), "wave_unet": (16384,),
}  # fmt: skip


def network(name):
    found = unetspec.load(name, channels=1, **({"out_channels": 1} if name == "pix2pix" else {}))
    if name != "wave_unet":
        return found
    targets = "train: {outputs: {accompaniment: {target: image}, vocals: {target: image}}}"
    return unetspec.loads(found.text + targets)


def ours(name, folder):
    random, size, folder = np.random.default_rng(0), SIZES[name], Path(folder)
    for kind, high in (("images", 256), ("labels", 2)):
        (folder / kind).mkdir(exist_ok=True)
        np.save(folder / kind / "a.npy", random.integers(0, high, size, np.uint8))
    options = {"steps": STEPS, "batch": BATCH, "patch": size, "validation": 0, "overwrite": True}
    model = network(name).train(folder, folder / "model", backend="torch", quiet=True, **options)
    seconds = np.loadtxt(folder / "model/history.csv", delimiter=",", skiprows=1, usecols=1)
    # The image that one pass at this size gives a result for.
    covered = [frame.covered for frame in frames_at_size(model, size)]
    image = random.integers(0, 256, covered, np.uint8)
    predictions = [timed(lambda: model.predict(image)) for _ in range(PREDICTIONS)]
    print(median(np.diff(seconds)[1:]), median(predictions[2:]))


def frames_at_size(model, size):
    from unetspec.pipeline.padding import frames_at

    measures = model._stored.compiled.measures()
    return frames_at(measures, next(iter(measures.graph.outputs.values())), size, size)


def plain(name, folder):
    import torch

    model = unetspec.load(Path(folder, "model")).build("torch")
    x, optimiser = torch.randn(BATCH, 1, *SIZES[name]), torch.optim.AdamW(model.parameters())

    def step():
        optimiser.zero_grad()
        result = model(x)
        outputs = result.values() if isinstance(result, dict) else [result]
        sum(y.square().mean() for y in outputs).backward()
        optimiser.step()

    steps = [timed(step) for _ in range(STEPS - 2)]
    with torch.inference_mode():
        predictions = [timed(lambda: model.eval()(x[:1])) for _ in range(PREDICTIONS)]
    print(median(steps[2:]), median(predictions[2:]))


def milliseconds(side, name, folder):
    code = f"from benchmarks.networks import *; {side}(*sys.argv[1:])"
    return [1000 * float(word) for word in run("-c", code, name, folder).output.split()]


def main():
    print("network: step, ours and plain; prediction, ours and plain; in milliseconds")
    for name in sys.argv[1:] or SIZES:
        with TemporaryDirectory() as folder:
            found = [milliseconds(side, name, folder) for side in ("ours", "plain")]
        cells = (f"{a:.0f} and {b:.0f}, {b / a:.2f}×" for a, b in zip(*found, strict=True))
        print(f"{name}: {'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
