"""Draws training patches. One depends only on the seed and its number, so nothing needs saving."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor, prod
from typing import NamedTuple

import numpy as np

from unetspec.data.dataset import Case, Dataset
from unetspec.pipeline.arrays import Array, Region
from unetspec.pipeline.augment import Augmentation, Jitter, NoiseTable
from unetspec.pipeline.intensity import Intensity
from unetspec.pipeline.padding import mirrored_span


class Draw(NamedTuple):
    """One patch, before any pixel is read."""

    case: int
    window: Region  # holds every pixel that it needs; one slice, if the case is a stack
    centre: Array  # of the patch, in the window
    matrix: Array  # from the patch's axes to the window's
    jitter: Jitter
    noise_walk: tuple[int, int]


@dataclass(frozen=True)
class Sampler:
    dataset: Dataset
    cases: Sequence[Case]  # those to train on
    margins: tuple[int, ...]  # the part of each side that the first output does not cover
    intensity: Intensity
    augmentation: Augmentation
    oversample: float  # the share of patches that are centred on a rarer class
    seed: int

    @property
    def patch(self) -> tuple[int, ...]:
        return self.augmentation.patch

    @cached_property
    def largest_window(self) -> int:
        """In pixels."""
        rank, extent = len(self.patch), self.augmentation.largest_extent()
        return max(int(np.minimum(case.shape[-rank:], extent).prod()) for case in self.cases)

    @cached_property
    def _case_shares(self) -> Array:
        """Larger cases are drawn more often, but small ones are not drowned."""
        weights = np.sqrt([float(prod(case.shape)) for case in self.cases])
        return np.asarray(np.cumsum(weights) / weights.sum())

    @cached_property
    def _deviations(self) -> list[Array]:
        """Of each case, in the network's units."""
        found = (case.statistics for case in self.cases)
        return [own.deviation / self.intensity.scaling(own).scale for own in found]

    def draw(self, number: int) -> Draw:
        random = np.random.default_rng([self.seed, number])
        index = min(int(self._case_shares.searchsorted(random.random())), len(self.cases) - 1)
        case, rank = self.cases[index], len(self.patch)
        matrix = self.augmentation.draw_matrix(random)
        corner = self._corner(case, random)
        window = [slice(start, start + 1) for start in corner[:-rank]]
        half = (np.array(self.patch) - 1) / 2
        centre = half + corner[-rank:] - self.margins
        for middle, reach, size in zip(centre, abs(matrix) @ half, case.shape[-rank:], strict=True):
            read = slice(floor(middle - reach), ceil(middle + reach) + 1)
            window.append(mirrored_span(read, size))
        centre -= [part.start for part in window[-rank:]]
        jitter = self.augmentation.draw_jitter(self._deviations[index], random)
        return Draw(index, tuple(window), centre, matrix, jitter, NoiseTable.draw_walk(random))

    def _corner(self, case: Case, random: np.random.Generator) -> list[int]:
        """The first pixel that the output covers, before any warp."""
        covered = [size - 2 * margin for size, margin in zip(self.patch, self.margins, strict=True)]
        covered = [1] * (len(case.shape) - len(covered)) + covered
        rare = [index for index in case.positions if index != self.dataset.facts.background]
        target = None
        if rare and random.random() < self.oversample:
            positions = case.positions[rare[random.integers(len(rare))]]
            target = positions[random.integers(len(positions))]
        corner = []
        for axis, (size, length) in enumerate(zip(case.shape, covered, strict=True)):
            first, last = sorted((0, size - length))
            if target is None:
                # Reaching past the ends and then clipping gives the borders their share.
                start = random.integers(first - length // 8, last + length // 8 + 1)
            else:
                start = target[axis] - length // 2
            corner.append(min(max(int(start), first), last))
        return corner
