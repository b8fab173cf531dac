"""Decides which of a file's axes are space and which are channels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unetspec.data.formats import BadFile
from unetspec.data.image import Image
from unetspec.data.stored import Stored
from unetspec.diagnostics import counted, shape_text
from unetspec.pipeline.geometry import reorientation

MOST_GUESSED_CHANNELS = 4


def arrange(
    parts: Sequence[Stored],
    rank: int | None,
    orientation: str | None = None,
    *,
    channels: int | None = None,
    spatial: Sequence[int] | None = None,
) -> Image:
    """Where the file names no axes, the network's `channels` or the labels' `spatial` shape tell.

    NIfTI volumes are turned to `orientation`. With no `rank`, it is the file's own.
    """
    stored = parts[0]
    for other in parts[1:]:
        if other.shape != stored.shape:
            shapes = (
                f"{shape_text(other.shape)}, but {stored.path.name} is {shape_text(stored.shape)}"
            )
            raise BadFile(other.path, f"this channel is {shapes}")
    if stored.axes:
        channel_axis = stored.axes.find("C") if "C" in stored.axes else None
    else:
        channel_axis = _guess_channel_axis(
            stored.shape, rank, 1 if parts[1:] else channels, spatial
        )
    order, flipped = _turned(stored, orientation)
    order = [axis for axis in order if axis != channel_axis]
    while len(order) > (rank or 1) and (single := [a for a in order if stored.shape[a] == 1]):
        order.remove(single[0])
    rank = rank or min(len(order), 3)
    if len(order) < rank:
        axes = counted(len(order), "spatial axis", "spatial axes")
        raise BadFile(
            stored.path, f"it has {axes} ({shape_text(stored.shape)}), but the network takes {rank}"
        )
    if len(order) > rank and stored.affine is not None and stored.spacing:
        # Slices go across the coarsest axis, or else the last.
        spacing = stored.spacing
        sliced = sorted(order, key=lambda a: (-round(spacing[a], 2), -a))[: len(order) - rank]
        order = sliced + [axis for axis in order if axis not in sliced]
    return Image(tuple(parts), channel_axis, tuple(order), flipped)


def arrange_labels(stored: Stored, rank: int | None, orientation: str | None) -> Image:
    return replace(arrange([stored], rank, orientation, channels=1), expands_palette=False)


def _guess_channel_axis(
    shape: tuple[int, ...], rank: int | None, channels: int | None, spatial: Sequence[int] | None
) -> int | None:
    def squeezed(sizes: Sequence[int]) -> list[int]:
        return [size for size in sizes if size > 1]

    last = len(shape) - 1
    if len(shape) <= (rank or 1) or (spatial and squeezed(shape) == squeezed(spatial)):
        return last if len(shape) > (rank or 1) and shape[last] == 1 else None
    for axis in (last, 0, *range(1, last)):
        if spatial:
            fits = squeezed(shape[:axis] + shape[axis + 1 :]) == squeezed(spatial)
        else:
            fits = shape[axis] == channels if channels else shape[axis] <= MOST_GUESSED_CHANNELS
        if fits:
            return axis
    # Nothing fits, but a short last axis is still colour rather than a sliver of space.
    is_short = shape[last] <= MOST_GUESSED_CHANNELS < min(shape[:last])
    return last if is_short and not spatial else None


def orientation_of(stored: Stored) -> str | None:
    if stored.affine is None or len(stored.shape) < 3:
        return None
    import nibabel

    codes: Any = nibabel.aff2axcodes(stored.affine) if np.isfinite(stored.affine).all() else (None,)
    return None if None in codes else "".join(codes)


def _turned(stored: Stored, orientation: str | None) -> tuple[list[int], frozenset[int]]:
    own, axes = orientation_of(stored), list(range(len(stored.shape)))
    if not own or not orientation:
        return axes, frozenset()
    order, flipped = reorientation(own, orientation)
    return order + axes[3:], flipped
