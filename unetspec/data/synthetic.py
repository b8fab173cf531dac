"""Made-up microscopy for the demo: round cells among scratches of the same brightness."""

from pathlib import Path

import numpy as np
from PIL import Image

from unetspec.pipeline.arrays import Array

SIZE = 128


def cells(random: np.random.Generator) -> tuple[Array, Array]:
    y, x = np.mgrid[:SIZE, :SIZE].astype(np.float32)
    mask = np.zeros((SIZE, SIZE), bool)
    image = 70 + 25 * np.sin(x / random.uniform(15, 40) + y / random.uniform(15, 40))
    for is_cell in [False] * 5 + [True] * int(random.integers(4, 9)):
        (row, column), angle = random.uniform(0, SIZE, 2), random.uniform(0, np.pi)
        along = (x - column) * np.cos(angle) + (y - row) * np.sin(angle)
        across = (y - row) * np.cos(angle) - (x - column) * np.sin(angle)
        length, width = random.uniform(6, 14, 2) if is_cell else (random.uniform(25, 60), 1.5)
        shape = (along / length) ** 2 + (across / width) ** 2 < 1
        image[shape] = random.uniform(130, 190)
        mask |= shape & is_cell
    noisy = image + random.normal(0, 25, image.shape)
    return noisy.clip(0, 255).astype(np.uint8), mask.astype(np.uint8) * 255


def write_cells(folder: Path, count: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    for index in range(count):
        for kind, array in zip(("images", "labels"), cells(random), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / kind / f"cells{seed}_{index:02}.png")
