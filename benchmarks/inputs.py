"""Makes the benchmarks' models and images. Run as a process of its own."""

import sys
from pathlib import Path

import numpy as np
import zarr

from benchmarks.common import ROOT
from tests.support import stored_model
from unetspec.data.image import extent, grid


def model(folder, name, width):
    text = (ROOT / "specs" / f"{name}.yaml").read_text("utf-8")
    stored_model(
        Path(folder), text, width=int(width), channels=1, classes=1 if name == "unet2d" else 2
    )


def image(path, size):
    shape, random = tuple(map(int, size.split("x"))), np.random.default_rng(0)
    chunks = (1024,) * 2 if len(shape) == 2 else (128,) * 3
    if path.endswith(".zarr"):
        array = zarr.create_array(path, shape=shape, chunks=chunks, dtype="uint8", overwrite=True)
    else:
        array = np.lib.format.open_memmap(path, "w+", np.uint8, shape)
    for region in grid(shape, chunks):
        array[region] = random.integers(0, 256, extent(region), np.uint8)


if __name__ == "__main__":
    {"model": model, "image": image}[sys.argv[1]](*sys.argv[2:])
