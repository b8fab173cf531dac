"""Makes the benchmarks' models and images. Run as a process of its own."""

import sys
from pathlib import Path

import numpy as np
import zarr

import unetspec
from benchmarks.common import ROOT
from tests.support import stored_model
from unetspec.data.image import extent, grid
from unetspec.store.record import Training


def model(folder, name, width):
    text = (ROOT / "specs" / f"{name}.yaml").read_text("utf-8")
    params = {"width": int(width), "channels": 1, "classes": 1 if name == "unet2d" else 2}
    patch = unetspec.loads(text)._compiled.measures().sized.sizes
    training = Training(backend="torch", patch=patch, batch=1, flips=(), flags={})
    stored_model(Path(folder), text, record={"training": training}, **params)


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
