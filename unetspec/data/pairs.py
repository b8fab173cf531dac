"""Opens an image with its labels, and checks that the two cover the same space."""

from dataclasses import replace

import numpy as np

from unetspec.data.axes import arrange, arrange_labels
from unetspec.data.formats import BadFile, open_stored
from unetspec.data.image import Image
from unetspec.data.layouts import CaseFiles
from unetspec.diagnostics import shape_text
from unetspec.pipeline.arrays import Array

AFFINE_TOLERANCE = 0.02  # of a voxel


def open_pair(
    files: CaseFiles, rank: int | None, orientation: str | None, channels: int | None = None
) -> tuple[Image, Image | None]:
    parts = [open_stored(path) for path in files.images]
    if files.labels is None:
        return arrange(parts, rank, orientation, channels=channels), None
    stored = open_stored(files.labels)
    labels = arrange_labels(stored, rank, orientation)
    image = arrange(parts, rank, orientation, spatial=labels.shape)
    if image.shape != labels.shape:
        raise BadFile(
            files.labels,
            f"it is {shape_text(labels.shape)}, but its image is {shape_text(image.shape)}",
        )
    for other in (*parts[1:], stored):
        if parts[0].affine is not None and other.affine is not None:
            voxel = min(parts[0].spacing or (1,))
            view = labels if other is stored else replace(image, parts=(other,))
            if not np.allclose(
                _corners(image), _corners(view), rtol=1e-6, atol=AFFINE_TOLERANCE * voxel
            ):
                raise BadFile(other.path, f"its affine differs from that of {parts[0].path.name}")
    return image, labels


def _corners(image: Image) -> Array:
    """Where its first voxel and the far end of each of its axes lie in space."""
    shape = image.stored.shape
    points = np.zeros((len(image.order) + 1, max(len(shape), 3)))
    points[np.arange(1, len(points)), image.order] = [shape[axis] - 1 for axis in image.order]
    for axis in image.flipped:
        points[:, axis] = shape[axis] - 1 - points[:, axis]
    assert image.stored.affine is not None
    return np.asarray(points[:, :3] @ image.stored.affine[:3, :3].T + image.stored.affine[:3, 3])
