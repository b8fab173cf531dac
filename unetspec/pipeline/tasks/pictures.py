"""Arrays as small RGB pictures."""

from typing import Any

import numpy as np

from unetspec.pipeline.arrays import Array
from unetspec.pipeline.label_values import MOST_CLASSES

Plane = tuple[Any, ...]  # an index that takes a 2D picture out of an array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("e69f00", "56b4e9", "009e73", "f0e442", "0072b2", "d55e00", "cc79a7")
LONGEST_SIDE = 512


def colour_of(index: int, background: int | None) -> str:
    if background is not None and index > background:
        index -= 1
    return COLOURS[index % len(COLOURS)]


def busiest_plane(activity: Array) -> Plane:
    """An index that takes a 2D plane of an array like this one, thinned if it is large."""
    if activity.ndim == 1:
        return (np.tile(np.linspace(0, len(activity) - 1, LONGEST_SIDE).astype(int), (64, 1)),)
    across = sorted(range(activity.ndim), key=activity.shape.__getitem__)[:-2]
    totals = activity.sum(tuple(a for a in range(activity.ndim) if a not in across))
    best = dict(zip(sorted(across), np.unravel_index(totals.argmax(), totals.shape), strict=True))
    step = -(-max(activity.shape) // LONGEST_SIDE)
    return tuple(best.get(axis, slice(None, None, step)) for axis in range(activity.ndim))


def as_rgb(pixels: Array) -> Array:
    shown = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., [0, 0, 0]]
    low, high = np.percentile(shown, [0.5, 99.5])
    return np.asarray(np.clip((shown - low) / ((high - low) or 1), 0, 1) * 255).astype(np.uint8)


def overlay(rgb: Array, classes: Array, background: int | None) -> Array:
    colours = np.array([list(bytes.fromhex(colour_of(index, background))) for index in range(256)])
    marked = (classes != background) & (classes < MOST_CLASSES)
    return np.where(marked[..., None], 0.45 * rgb + 0.55 * colours[classes], rgb).astype(np.uint8)
