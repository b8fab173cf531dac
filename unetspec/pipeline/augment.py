"""Random changes to a patch that keep its labels true: drawn on the host, applied on any array."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from unetspec.pipeline.arrays import Array, ArrayOps, Tensor

WARPED_SHARE = {1: 0.5, 2: 0.6, 3: 0.25}
SMALL_TURN = np.radians(15)
ZOOM, STRETCH = 1.25, 1.15
ANISOTROPY = 2.0  # axes whose voxel sizes differ by more are not turned into each other
JITTERED_SHARE, NOISY_SHARE = 0.6, 0.2
SMALLEST_NOISE_TABLE = 2**16


def sided_axes(cases: Sequence[Mapping[int, Array]], rank: int) -> list[int]:
    """The axes on which one class keeps to one side of another, as left and right do.

    Each case gives some positions of each of its classes.
    """
    classes = sorted({index for case in cases for index in case})
    centres, spreads = np.full((2, len(cases), len(classes), rank), np.nan)
    for row, case in enumerate(cases):
        for index, where in case.items():
            centres[row, classes.index(index)] = where[:, -rank:].mean(0)
            spreads[row, classes.index(index)] = where[:, -rank:].std(0)
    sided = np.zeros(rank, bool)
    for a, b in combinations(range(len(classes)), 2):
        apart = centres[:, a] - centres[:, b]
        both = ~np.isnan(apart[:, 0])
        if both.any():
            clearly = np.abs(apart) > (spreads[:, a] + spreads[:, b]) / 4
            sided |= np.abs((np.sign(apart) * clearly)[both].mean(0)) > 0.7
    return [int(axis) for axis in np.flatnonzero(sided)]


class Jitter(NamedTuple):
    """Per channel, in the network's units."""

    gain: Tensor
    shift: Tensor
    noise: Tensor  # its deviation


class NoiseTable(NamedTuple):
    """Gaussian noise that depends only on what the host drew, whatever the device or framework.

    A patch walks through one table from a random start with a random odd stride, and so meets no
    entry twice.
    """

    values: Tensor  # their count is a power of two
    steps: Tensor  # 0, 1, 2… in the shape of a patch

    @staticmethod
    def of(shape: Sequence[int]) -> "NoiseTable":
        count = max(2 ** prod(shape).bit_length(), SMALLEST_NOISE_TABLE)
        values = np.random.default_rng(0).standard_normal(count, np.float32)
        return NoiseTable(values, np.arange(prod(shape), dtype=np.int64).reshape(shape))

    @staticmethod
    def draw_walk(random: np.random.Generator) -> tuple[int, int]:
        return int(random.integers(2**30)), 2 * int(random.integers(2**29)) + 1

    def walk(self, xp: ArrayOps, start: Tensor, stride: Tensor) -> Tensor:
        return xp.take(self.values, (start + stride * self.steps) & (self.values.shape[0] - 1), 0)


@dataclass(frozen=True)
class Augmentation:
    patch: tuple[int, ...]
    flips: tuple[int, ...]
    spacing: tuple[float, ...]
    warps: bool
    jitters: bool
    noise: float  # always added, in deviations of the image

    @cached_property
    def _planes(self) -> list[tuple[int, int]]:
        pairs = combinations(range(len(self.patch)), 2)
        ratios = {(a, b): self.spacing[a] / self.spacing[b] for a, b in pairs}
        return [pair for pair, ratio in ratios.items() if 1 / ANISOTROPY < ratio < ANISOTROPY]

    @cached_property
    def _has_no_up(self) -> bool:
        return len(self.flips) == len(self.patch) == 2 and bool(self._planes)

    @cached_property
    def _largest_turn(self) -> float:
        return float(np.pi / 4 if self._has_no_up else SMALL_TURN)

    def _turn(self, a: int, b: int, cosine: float, sine: float) -> Array:
        ratio = self.spacing[b] / self.spacing[a]
        turn = np.eye(len(self.patch))
        turn[a, a], turn[a, b] = cosine, -sine * ratio
        turn[b, a], turn[b, b] = sine / ratio, cosine
        return turn

    def draw_matrix(self, random: np.random.Generator) -> Array:
        """A zoom, a turn and a mirroring, as the matrix from a patch's axes to the image's."""
        rank = len(self.patch)
        matrix = np.eye(rank)
        if self.warps and random.random() < WARPED_SHARE[rank]:
            matrix *= STRETCH ** random.uniform(-1, 1, rank) * ZOOM ** random.uniform(-1, 1)
            for a, b in self._planes:
                angle = random.uniform(-1, 1) * self._largest_turn
                matrix = matrix @ self._turn(a, b, np.cos(angle), np.sin(angle))
        for axis in self.flips:
            if random.random() < 0.5:
                matrix[:, axis] *= -1
        is_square = len(set(self.patch)) == len(set(self.spacing)) == 1
        if self._has_no_up and is_square and random.random() < 0.5:
            matrix = matrix[:, ::-1]
        return matrix

    def largest_extent(self) -> Array:
        """No patch that it draws spans more of the image's pixels, on each axis."""
        bound = np.eye(len(self.patch))
        if self.warps:
            bound *= STRETCH * ZOOM
            for a, b in self._planes:
                bound = bound @ np.abs(self._turn(a, b, 1, np.sin(self._largest_turn)))
        return np.asarray(np.ceil(bound @ self.patch).astype(int) + 2)

    def draw_jitter(self, deviation: Array, random: np.random.Generator) -> Jitter:
        """`deviation` is the whole image's, in the network's units."""
        gain, shift, noise = np.ones(len(deviation)), 0.0, self.noise
        if self.jitters and random.random() < JITTERED_SHARE:
            gain = random.uniform(0.7, 1.4) * random.uniform(0.95, 1.05, len(deviation))
            shift = random.normal(0, 0.2)
        if self.jitters and not noise and random.random() < NOISY_SHARE:
            noise = random.uniform(0, 0.25)
        return Jitter(gain, shift * deviation, noise * deviation)


def jitter_intensity(images: Tensor, jitter: Jitter, noise: Tensor) -> Tensor:
    return images * jitter.gain + jitter.shift + noise * jitter.noise
