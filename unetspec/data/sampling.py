"""Training batches. A patch depends only on the seed and its number, so nothing needs saving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unetspec.data.augmentation import Augmentation, warped
from unetspec.data.dataset import Case
from unetspec.data.image import Image, extent
from unetspec.data.intensity import ValueRange, input_scaling, target_scaling
from unetspec.data.labels import IGNORED, classes_of
from unetspec.data.stored import Array, Region
from unetspec.store.record import Labels, Preprocessing


class TargetGrid(NamedTuple):
    """The patch's pixel under each of an output's, per axis. It may lie beyond the patch."""

    indices: tuple[Array, ...]
    image_range: ValueRange | None  # None if the target is the labels


class Batch(NamedTuple):
    images: Array
    targets: dict[str, Array]


@dataclass(frozen=True)
class Sampler:
    cases: Sequence[Case]
    patch: tuple[int, ...]
    margins: tuple[int, ...]  # the part of each side that the first output does not cover
    grids: Mapping[str, TargetGrid]
    labels: Labels | None
    preprocessing: Preprocessing
    augmentation: Augmentation
    commonest: int | None  # the class that oversampling passes over
    oversample: float
    seed: int

    def batch(self, numbers: range) -> Batch:
        images, targets = zip(*map(self.sample, numbers), strict=True)
        return Batch(
            np.stack(images), {name: np.stack([t[name] for t in targets]) for name in self.grids}
        )

    @cached_property
    def _case_shares(self) -> Array:
        """Larger cases are drawn more often, but small ones are not drowned."""
        weights = np.sqrt([np.prod(case.shape, dtype=float) for case in self.cases])
        return np.asarray(np.cumsum(weights) / weights.sum())

    def sample(self, number: int) -> tuple[Array, dict[str, Array]]:
        random = np.random.default_rng([self.seed, number])
        case = self.cases[
            min(int(np.searchsorted(self._case_shares, random.random())), len(self.cases) - 1)
        ]
        image, labels = case.open()
        matrix = self.augmentation.draw_warp(random)
        region = self._region(case, matrix, random)
        size = extent(region)[-len(self.patch) :]
        scaling = input_scaling(self.preprocessing, case.statistics)
        arrays = [scaling.apply(image.read_mirrored(region)).reshape(*size, -1)]
        if labels and self.labels:
            arrays.append(_read_classes(labels, region, self.labels).reshape(*size, 1))
        if matrix is not None:
            arrays = [
                warped(array, matrix, self.patch, bool(index)) for index, array in enumerate(arrays)
            ]
        pixels, *classes = self.augmentation.mirror(arrays, random)
        targets = {}
        for name, (indices, image_range) in self.grids.items():
            if image_range:
                rescale = target_scaling(image_range, self.preprocessing, case.statistics)
                targets[name] = rescale.apply(scaling.undo(_on_grid(pixels, indices, None)))
            else:
                targets[name] = _on_grid(classes[0], indices, IGNORED)
        return self.augmentation.tint(
            pixels, case.statistics.deviation / scaling.scale, random
        ), targets

    def _region(self, case: Case, matrix: Array | None, random: np.random.Generator) -> Region:
        rank, shape = len(self.patch), np.array(case.shape)
        rare = [index for index in case.positions if index != self.commonest]
        covered = np.array(
            [*[1] * (len(shape) - rank), *(np.array(self.patch) - 2 * np.array(self.margins))]
        )
        slack = shape - covered
        if rare and random.random() < self.oversample:
            start = random.choice(case.positions[random.choice(rare)]) - covered // 2
        else:
            # Reaching past the ends and then clipping gives the borders their share.
            start = random.integers(
                np.minimum(slack, 0) - covered // 8, np.maximum(slack, 0) + covered // 8 + 1
            )
        start = np.clip(start, np.minimum(slack, 0), np.maximum(slack, 0))
        around = np.array([*[0] * (len(shape) - rank), *self.margins])
        if matrix is not None:
            around[-rank:] += (
                np.ceil((np.abs(matrix) @ self.patch - self.patch) / 2).astype(int) + 1
            )
        return tuple(
            slice(int(a), int(b))
            for a, b in zip(start - around, start + covered + around, strict=True)
        )


def _read_classes(labels: Image, region: Region, mapping: Labels) -> Array:
    """Nothing is known beyond the borders, where the image is only mirrored."""
    inside = tuple(
        slice(max(part.start, 0), min(part.stop, n))
        for part, n in zip(region, labels.shape, strict=True)
    )
    if min(extent(inside)) <= 0:
        return np.full(extent(region), IGNORED, np.uint8)
    borders = [(a.start - b.start, b.stop - a.stop) for a, b in zip(inside, region, strict=True)]
    return np.pad(classes_of(labels, inside, mapping), borders, constant_values=IGNORED)


def _on_grid(patch: Array, indices: Sequence[Array], beyond: int | None) -> Array:
    for axis, index in enumerate(indices):
        size = patch.shape[axis]
        if len(index) != size or index[0] or index[-1] != size - 1:
            patch = patch.take(index, axis, mode="clip")
            if beyond is not None:
                np.moveaxis(patch, axis, 0)[(index < 0) | (index >= size)] = beyond
    return patch
