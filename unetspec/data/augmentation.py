"""Random changes to a patch that keep its labels true."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from PIL import Image

from unetspec.data.dataset import Case
from unetspec.data.labels import IGNORED
from unetspec.data.stored import Array

WARPED_SHARE = {1: 0.5, 2: 0.6, 3: 0.25}  # interpolating a volume costs a good part of a step
SMALL_TURN = np.radians(15)
ZOOM, STRETCH = 1.25, 1.15
ANISOTROPY = 2.0  # axes whose voxel sizes differ by more are not turned into each other


def sided_axes(cases: Sequence[Case], rank: int) -> list[int]:
    """The axes on which one class keeps to one side of another, as left and right do."""
    classes = sorted({index for case in cases for index in case.positions})
    centres = np.full((2, len(cases), len(classes), rank), np.nan)
    for row, case in enumerate(cases):
        for index, where in case.positions.items():
            centres[:, row, classes.index(index)] = (
                where[:, -rank:].mean(0),
                where[:, -rank:].std(0),
            )
    sided = np.zeros(rank, bool)
    for a, b in combinations(range(len(classes)), 2):
        apart = centres[0, :, a] - centres[0, :, b]
        both = ~np.isnan(apart[:, 0])
        if both.any():
            clearly = np.abs(apart) > (centres[1, :, a] + centres[1, :, b]) / 4
            sided |= np.abs((np.sign(apart) * clearly)[both].mean(0)) > 0.7
    return [int(axis) for axis in np.flatnonzero(sided)]


@dataclass(frozen=True)
class Augmentation:
    flips: tuple[int, ...]
    spacing: tuple[float, ...]
    warps: bool
    tints: bool
    noise: float

    def _planes(self) -> list[tuple[int, int]]:
        pairs = combinations(range(len(self.spacing)), 2)
        return [
            (a, b)
            for a, b in pairs
            if 1 / ANISOTROPY < self.spacing[a] / self.spacing[b] < ANISOTROPY
        ]

    def _has_no_up(self) -> bool:
        return len(self.flips) == len(self.spacing) == 2 and bool(self._planes())

    def draw_warp(self, random: np.random.Generator) -> Array | None:
        """A turn and a zoom, as the matrix from a patch's axes to the image's."""
        if not self.warps or random.random() >= WARPED_SHARE[len(self.spacing)]:
            return None
        stretches = STRETCH ** random.uniform(-1, 1, len(self.spacing))
        matrix = np.diag(stretches) * ZOOM ** random.uniform(-1, 1)
        for a, b in self._planes():
            angle = random.uniform(-1, 1) * (np.pi / 4 if self._has_no_up() else SMALL_TURN)
            ratio = self.spacing[b] / self.spacing[a]
            turn = np.eye(len(self.spacing))
            turn[[a, a, b, b], [a, b, a, b]] = (
                np.cos(angle),
                -np.sin(angle) * ratio,
                np.sin(angle) / ratio,
                np.cos(angle),
            )
            matrix = matrix @ turn
        return np.asarray(matrix)

    def mirror(self, arrays: Sequence[Array], random: np.random.Generator) -> list[Array]:
        axes = tuple(axis for axis in self.flips if random.random() < 0.5)
        square = self._has_no_up() and arrays[0].shape[0] == arrays[0].shape[1]
        swap = square and self.spacing[0] == self.spacing[1] and random.random() < 0.5
        return [np.flip(array.swapaxes(0, 1) if swap else array, axes) for array in arrays]

    def tint(self, patch: Array, deviation: Array, random: np.random.Generator) -> Array:
        """`deviation` is the whole image's, in the patch's units."""
        if self.tints and random.random() < 0.6:
            gain = random.uniform(0.7, 1.4) * random.uniform(0.95, 1.05, patch.shape[-1])
            patch = patch * np.asarray(gain, np.float32) + (
                deviation * random.normal(0, 0.2)
            ).astype(np.float32)
        noise = self.noise or (self.tints and random.random() < 0.2) * random.uniform(0, 0.25)
        if noise:
            patch = patch + random.standard_normal(patch.shape, np.float32) * (
                deviation * noise
            ).astype(np.float32)
        return patch


def warped(window: Array, matrix: Array, size: Sequence[int], is_labels: bool) -> Array:
    """The middle of a channels-last window under `matrix`. Labels are never interpolated."""
    offset = (np.array(window.shape[:-1]) - 1) / 2 - matrix @ ((np.array(size) - 1) / 2)
    warp = _warped_plane if len(size) == 2 else _warped_channel
    channels = [
        warp(channel, matrix, offset, tuple(size), is_labels)
        for channel in np.moveaxis(window, -1, 0)
    ]
    return np.stack(channels, -1)


def _warped_channel(
    channel: Array, matrix: Array, offset: Array, size: tuple[int, ...], is_labels: bool
) -> Array:
    from scipy import ndimage

    if is_labels:
        return ndimage.affine_transform(channel, matrix, offset, size, order=0, cval=IGNORED)
    return ndimage.affine_transform(channel, matrix, offset, size, order=1, mode="nearest")


def _warped_plane(
    channel: Array, matrix: Array, offset: Array, size: tuple[int, ...], is_labels: bool
) -> Array:
    """Pillow is four times as fast. It puts x first, and pixel centres at halves."""
    rows = np.column_stack([matrix[::-1, ::-1], (offset + 0.5 - matrix.sum(1) / 2)[::-1]])
    method = Image.Resampling.NEAREST if is_labels else Image.Resampling.BILINEAR
    picture = Image.fromarray(channel).transform(
        (size[1], size[0]),
        Image.Transform.AFFINE,
        rows.ravel().tolist(),
        method,
        fillcolor=IGNORED * is_labels,
    )
    return np.asarray(picture)
