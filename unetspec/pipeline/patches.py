"""Turns what the host drew for a step into the network's input and targets, on the device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unetspec.pipeline.arrays import Array, ArrayOps, Tensor
from unetspec.pipeline.augment import Jitter, NoiseTable, jitter_intensity
from unetspec.pipeline.intensity import Scaling
from unetspec.pipeline.label_values import IGNORED
from unetspec.pipeline.warp import Windows, interpolate, nearest

# A batch is a flat mapping, since every framework can move and trace one:
#   pixels    (rows, channels)  the pool that the windows lie in, in the files' own type
#   classes   (rows, 1)         each pixel's class index, if any task needs labels
#   the fields of `Windows`
#   scalings  (batch, 1 + outputs, 2, channels)  the input's `Scaling`, then each output's
#   jitter    (batch, 3, channels)               the fields of `Jitter`
#   walk      (batch, 2)                         the start and stride in the `NoiseTable`
Batch = Mapping[str, Tensor]
POOL_KEYS = ("pixels", "classes")


class Truth(NamedTuple):
    """What is known under each of an output's pixels. A task makes its target from this."""

    xp: ArrayOps
    batch: Batch
    grid: Sequence[Tensor]
    scaling: Scaling  # the task's own

    def image(self) -> Tensor:
        pixels = interpolate(self.xp, self.batch["pixels"], _windows(self.batch), self.grid)
        return self.scaling.apply(pixels)

    def classes(self) -> Tensor:
        """Nothing is known beyond the borders, where the image is only mirrored."""
        return nearest(self.xp, self.batch["classes"], _windows(self.batch), self.grid, IGNORED)


@dataclass(frozen=True)
class PatchCutter:
    input_grid: Sequence[Tensor]  # for each axis, positions relative to the patch's centre
    output_grids: Mapping[str, Sequence[Tensor]]
    noise: NoiseTable | None  # None if intensities are never changed

    @staticmethod
    def of(
        patch: Sequence[int], channels: int, under: Mapping[str, Sequence[Array]], jitters: bool
    ) -> "PatchCutter":
        """`under` has, for each output and axis, the patch's pixel under each of the output's."""

        def grid(indices: Sequence[Array]) -> list[Array]:
            pairs = zip(indices, patch, strict=True)
            return [(index - (size - 1) / 2).astype(np.float32) for index, size in pairs]

        outputs = {name: grid(indices) for name, indices in under.items()}
        noise = NoiseTable.of((*patch, channels)) if jitters else None
        return PatchCutter(grid([np.arange(size) for size in patch]), outputs, noise)

    def on(self, xp: ArrayOps) -> "PatchCutter":
        outputs = {name: list(map(xp.upload, grid)) for name, grid in self.output_grids.items()}
        noise = NoiseTable(*map(xp.upload, self.noise)) if self.noise else None
        return PatchCutter(list(map(xp.upload, self.input_grid)), outputs, noise)

    def cut(self, xp: ArrayOps, batch: Batch) -> tuple[Tensor, dict[str, Truth]]:
        def per_patch(values: Tensor) -> Tensor:
            return xp.reshape(values, (-1,) + (1,) * len(self.input_grid) + (values.shape[-1],))

        def truth(grid: Sequence[Tensor], index: int) -> Truth:
            numbers = batch["scalings"][:, index]
            scaling = Scaling(per_patch(numbers[:, 0]), per_patch(numbers[:, 1]))
            return Truth(xp, batch, grid, scaling)

        images = truth(self.input_grid, 0).image()
        if self.noise is not None:
            jitter = Jitter(*[per_patch(batch["jitter"][:, field]) for field in range(3)])
            walk = per_patch(batch["walk"])
            noise = self.noise.walk(xp, walk[..., :1], walk[..., 1:])
            images = jitter_intensity(images, jitter, noise)
        outputs = enumerate(self.output_grids.items(), start=1)
        return images, {name: truth(grid, index) for index, (name, grid) in outputs}


def _windows(batch: Batch) -> Windows:
    return Windows(*[batch[field] for field in Windows._fields])
