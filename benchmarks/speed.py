"""`unet2d`'s training step and prediction, beside the same network in a hand-written loop."""

import csv
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from monai.inferers import sliding_window_inference
from PIL import Image
from torch.nn.utils import fuse_conv_bn_eval

import unetspec
from benchmarks.common import interleaved
from benchmarks.common import unetspec as command
from generated.torch.unet2d import ConvBnRelu, build_model

STEPS = 6


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def our_step(folder, backend):
    """Through the command, with its data pipeline."""
    options = [
        "--steps",
        STEPS,
        "--patch",
        400,
        "--batch",
        4,
        "--validation",
        0,
        "--backend",
        backend,
    ]
    command("train", "unet2d", "--data", folder, "-o", folder / "model", "--overwrite", *options)
    with (folder / "model" / "history.csv").open() as file:
        return median(np.diff([float(row["seconds"]) for row in csv.DictReader(file)]))


def peer_step(tuned):
    layout = torch.channels_last if tuned else torch.contiguous_format
    model, x = (
        build_model().to(memory_format=layout),
        torch.randn(4, 1, 400, 400).to(memory_format=layout),
    )
    optimiser = torch.optim.AdamW(model.parameters(), fused=tuned)

    def step():
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=tuned):
            y = model(x)
        torch.nn.functional.binary_cross_entropy(y.float(), (x > 0).float()).backward()
        optimiser.step()

    step()
    return median(timed(step) for _ in range(3))


def tuned_for_inference():
    model = build_model().eval()
    for module in model.modules():
        if isinstance(module, ConvBnRelu):
            module.conv, module.norm = (
                fuse_conv_bn_eval(module.conv, module.norm),
                torch.nn.Identity(),
            )
    return model.to(torch.bfloat16, memory_format=torch.channels_last)


@torch.inference_mode()
def peer_prediction(model, image):
    x = torch.tensor((image - image.mean()) / image.std(), dtype=torch.bfloat16)[None, None]
    return sliding_window_inference(x, 400, 1, model, 0.25) > 0.5


def main():
    random = np.random.default_rng(0)
    with TemporaryDirectory() as name:
        folder = Path(name)
        for kind, high in (("images", 256), ("labels", 2)):
            (folder / kind).mkdir()
            Image.fromarray(random.integers(0, high, (512, 512), np.uint8)).save(
                folder / kind / "a.png"
            )
        steps = {
            "step, unetspec on PyTorch": lambda: our_step(folder, "torch"),
            "step, unetspec on Keras": lambda: our_step(folder, "keras"),
            "step, plain PyTorch": lambda: peer_step(tuned=False),
            "step, tuned PyTorch": lambda: peer_step(tuned=True),
        }
        results = interleaved(steps, rounds=3)
        ours, theirs = unetspec.load_model(folder / "model", backend="torch"), tuned_for_inference()
    for size in (400, 3000):
        image = random.integers(0, 256, (size, size), np.uint8)
        predictions = {
            f"{size}², unetspec": lambda x=image: timed(lambda: ours.predict(x)),
            f"{size}², MONAI around the tuned net": lambda x=image: timed(
                lambda: peer_prediction(theirs, x)
            ),
        }
        results |= interleaved(predictions, rounds=5)
    for name, seconds in results.items():
        print(f"{name}: {seconds:.3f} s")


if __name__ == "__main__":
    main()
