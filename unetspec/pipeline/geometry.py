"""The orientation and voxel size that a network was trained at."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from unetspec.pipeline.frozen import Frozen

VOXEL_TOLERANCE = 1.25
OPPOSITE = str.maketrans("RLAPSI", "LRPAIS")


class Geometry(Frozen):
    orientation: str | None = Field(default=None, pattern="^[RLAPSI]{3}$")  # of training volumes
    spacing: tuple[float, ...] | None = None  # their median voxel size

    def spacing_mismatch(self, spacing: Sequence[float] | None) -> str | None:
        """Says so if an image's voxels are too unlike those of training."""
        if not (self.spacing and spacing):
            return None
        ratios = np.divide(spacing[-len(self.spacing) :], self.spacing)
        if np.abs(np.log(ratios)).max() <= np.log(VOXEL_TOLERANCE):
            return None
        own, trained = ("×".join(f"{n:.3g}" for n in sizes) for sizes in (spacing, self.spacing))
        return f"voxels of {own} are not resampled to the {trained} of training"

    def describe(self) -> str:
        if self.orientation is None:
            return ""
        return f"The network was trained on volumes in {self.orientation} orientation."


def reorientation(own: str, wanted: str) -> tuple[list[int], frozenset[int]]:
    """The order to take a volume's axes in, and which of them to flip."""
    order = [max(own.find(code), own.find(code.translate(OPPOSITE))) for code in wanted]
    flipped = (axis for axis, code in zip(order, wanted, strict=True) if own[axis] != code)
    return order, frozenset(flipped)
