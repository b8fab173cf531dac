"""Prediction inside a memory budget at two sizes, and the error of tiles beside MONAI's."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import run, unetspec

WIDTH = 2
SIZES = {"unet2d": ["10362x10362", "32768x32768"], "unet3d": ["238x238x238", "512x512x512"]}


def errors(folder):
    """On a net of the usual width, as a share of the largest probability."""
    import numpy as np
    import torch
    from monai.inferers import sliding_window_inference

    from benchmarks import inputs
    from tests.prediction.exactness import in_blocks, job_on
    from tests.support import EXACT, noise
    from unetspec import load_model
    from unetspec.verify import difference

    inputs.model(folder, "unet2d", 16)
    model, image = load_model(folder, **EXACT), noise(1200, 1200)
    image = (image - image.mean()) / image.std()
    network, x = model.build("torch"), torch.tensor(image)[None, None]
    with torch.no_grad():
        whole = network(x)[0, 0].numpy()
        results = {
            "unetspec, blocks of 400": in_blocks(
                job_on(model, image, probabilities=True), (400, 400)
            )
        }
        for overlap, mode in ((0.25, "constant"), (0.5, "gaussian")):
            name = f"MONAI, windows of 400, {overlap:.0%} overlap, {mode}"
            results[name] = sliding_window_inference(x, 400, 1, network, overlap, mode).numpy()
    for name, result in results.items():
        print(f"{name}: {difference(whole, np.squeeze(result)):.1e}")


def main():
    with TemporaryDirectory() as name:
        model, image, out = (Path(name, file) for file in ("model", "in.zarr", "out.zarr"))
        for spec, sizes in SIZES.items():
            run("-m", "benchmarks.inputs", "model", model, spec, WIDTH)
            for size in sizes:
                run("-m", "benchmarks.inputs", "image", image, size)
                seconds, peak, _ = unetspec("predict", model, image, "-o", out, "--memory", "2G")
                print(f"{spec} {size}: {seconds:.0f} s, {peak / 1e9:.2f} GB", flush=True)
        errors(model)


if __name__ == "__main__":
    main()
