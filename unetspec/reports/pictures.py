"""Arrays as small RGB pictures."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from unetspec.store.record import MOST_CLASSES

Array = NDArray[Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("e69f00", "56b4e9", "009e73", "f0e442", "0072b2", "d55e00", "cc79a7")
LONGEST_SIDE = 512


def colour_of(index: int, background: int | None) -> str:
    return COLOURS[(index - (background is not None and index > background)) % len(COLOURS)]


def busiest_plane(activity: Array) -> tuple[Any, ...]:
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


def overlay(rgb: Array, classes: Array, background: int) -> Array:
    colours = np.array([list(bytes.fromhex(colour_of(index, background))) for index in range(256)])
    marked = (classes != background) & (classes < MOST_CLASSES)
    return np.where(marked[..., None], 0.45 * rgb + 0.55 * colours[classes], rgb).astype(np.uint8)


def png(picture: Array | Image.Image) -> bytes:
    buffer = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(buffer, "PNG")
    return buffer.getvalue()


def contact_sheet(rows: Sequence[Mapping[str, Array]], side: int = 256) -> bytes:
    """Square pictures in a grid, under their keys as headings."""
    gap, top = 8, 32
    sheet = Image.new(
        "RGB", (len(rows[0]) * (side + gap) + gap, len(rows) * (side + gap) + top), "white"
    )
    for column, heading in enumerate(rows[0]):
        left = gap + column * (side + gap)
        ImageDraw.Draw(sheet).text((left, 6), heading, "black", font_size=18)
        for index, row in enumerate(rows):
            picture = Image.fromarray(row[heading]).resize((side, side), Image.Resampling.NEAREST)
            sheet.paste(picture, (left, top + index * (side + gap)))
    return png(sheet)
