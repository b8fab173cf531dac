"""The two ways to compute a block of results: exact tiles, and blended windows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice, product
from math import ceil
from operator import mul

import numpy as np

from unetspec.analysis.tiling import AxisTiling
from unetspec.data.image import extent
from unetspec.pipeline.arrays import Array, ArrayOps, Region, Tensor
from unetspec.pipeline.padding import Frame, picked

Run = Callable[[Tensor], Tensor]

GAUSSIAN_WIDTH = 1 / 8  # of a window


class Tiler(ABC):
    """Regions here are in the image's own pixels, on the network's axes."""

    frames: Sequence[Frame]

    @abstractmethod
    def reach(self, axis: int, pixels: slice) -> slice:
        """The pixels to read for these results. Those beyond the image are mirrored."""

    @abstractmethod
    def work(self, axis: int, pixels: slice) -> int:
        """How many pixels go through the network for these results."""

    @abstractmethod
    def step(self, axis: int) -> int:
        """Blocks whose size is a multiple of this waste the least."""

    @abstractmethod
    def scores(self, xp: ArrayOps, block: Region, tiles: Tensor, run: Run) -> Tensor:
        """The network's values over `block`, from a batch of what `reach` asked for."""


@dataclass(frozen=True)
class ExactTiler(Tiler):
    frames: Sequence[Frame]
    axes: Sequence[AxisTiling] | None  # None for one pass over the whole image

    def reach(self, axis: int, pixels: slice) -> slice:
        frame = self.frames[axis]
        start, stop = 0, frame.padded
        if self.axes:
            (before, after), alignment, shortest = self.axes[axis]
            if pixels.start:
                start = max(pixels.start + frame.before - before, 0) // alignment * alignment
            spare = frame.padded - max(pixels.stop + frame.before + after, start + shortest)
            stop -= max(spare, 0) // alignment * alignment
            start = min(start, max(stop - shortest, 0) // alignment * alignment)
        return slice(start - frame.before, stop - frame.before)

    def work(self, axis: int, pixels: slice) -> int:
        # Valid convolutions shrink a tile on its way, by a margin on average.
        return extent((self.reach(axis, pixels),))[0] - self.frames[axis].before

    def step(self, axis: int) -> int:
        return self.axes[axis].alignment if self.axes else self.frames[axis].size

    def scores(self, xp: ArrayOps, block: Region, tiles: Tensor, run: Run) -> Tensor:
        indices = [
            frame.outputs_over(pixels, self.reach(axis, pixels).start + frame.before)
            for axis, (frame, pixels) in enumerate(zip(self.frames, block, strict=True))
        ]
        return picked(xp, run(tiles), indices)


@dataclass(frozen=True)
class BlendTiler(Tiler):
    """Windows overlap by half or more, on one grid for the whole image."""

    frames: Sequence[Frame]  # of one window
    shape: Sequence[int]
    batch: int

    @cached_property
    def _starts(self) -> list[Array]:
        spare = [size - frame.size for size, frame in zip(self.shape, self.frames, strict=True)]
        counts = (ceil(pixels / self.step(axis)) + 1 for axis, pixels in enumerate(spare))
        return [
            np.linspace(0, pixels, count).round().astype(int)
            for pixels, count in zip(spare, counts, strict=True)
        ]

    @cached_property
    def _gaussians(self) -> list[Array]:
        positions = (
            (np.arange(f.size, dtype=np.float32) + 0.5) / f.size - 0.5 for f in self.frames
        )
        return [np.exp(-0.5 * (x / GAUSSIAN_WIDTH) ** 2) for x in positions]

    def _windows(self, axis: int, pixels: slice) -> list[int]:
        starts = self._starts[axis]
        first, stop = np.searchsorted(
            starts, [pixels.start - self.frames[axis].size + 1, pixels.stop]
        )
        return list(starts[first:stop].tolist())

    def reach(self, axis: int, pixels: slice) -> slice:
        frame, windows = self.frames[axis], self._windows(axis, pixels)
        return slice(windows[0] - frame.before, windows[-1] - frame.before + frame.padded)

    def work(self, axis: int, pixels: slice) -> int:
        return len(self._windows(axis, pixels)) * self.frames[axis].padded

    def step(self, axis: int) -> int:
        return max(self.frames[axis].size // 2, 1)

    def scores(self, xp: ArrayOps, block: Region, tiles: Tensor, run: Run) -> Tensor:
        windows = [self._windows(axis, pixels) for axis, pixels in enumerate(block)]
        offsets = [[start - starts[0] for start in starts] for starts in windows]
        shares = [xp.upload(self._shares(axis, own)) for axis, own in enumerate(offsets)]
        indices = [frame.outputs_over(slice(0, frame.size), 0) for frame in self.frames]
        size = [own[-1] + frame.size for own, frame in zip(offsets, self.frames, strict=True)]
        slices, total = slice(0, tiles.shape[0]), None
        numbers = product(*(range(len(own)) for own in offsets))
        while group := list(islice(numbers, self.batch)):
            corners = [[own[n] for own, n in zip(offsets, one, strict=True)] for one in group]
            inputs = [tiles[slices, *self._at(corner, padded=True)] for corner in corners]
            results = picked(xp, run(xp.concat(inputs, 0)), indices)
            results = xp.reshape(results, (len(group), -1, *results.shape[1:]))
            if total is None:
                total = xp.zeros((slices.stop, *size, results.shape[-1]))
            for index, (window, corner) in enumerate(zip(group, corners, strict=True)):
                weights = reduce(mul, (share[n] for share, n in zip(shares, window, strict=True)))
                region = (slices, *self._at(corner, padded=False))
                total = xp.add_at(total, region, results[index] * weights)
        assert total is not None
        kept = (slice(p.start - s[0], p.stop - s[0]) for p, s in zip(block, windows, strict=True))
        return total[slices, *kept]

    def _at(self, corner: Sequence[int], padded: bool) -> Region:
        lengths = (frame.padded if padded else frame.size for frame in self.frames)
        return tuple(slice(start, start + n) for start, n in zip(corner, lengths, strict=True))

    def _shares(self, axis: int, offsets: list[int]) -> Array:
        """Each window's weights over the sum of all, which a regular grid lets us take per axis.

        A window's row is shaped to broadcast against its result.
        """
        gaussian = self._gaussians[axis]
        total = np.zeros(offsets[-1] + len(gaussian), np.float32)
        for offset in offsets:
            total[offset : offset + len(gaussian)] += gaussian
        rows = np.array([gaussian / total[offset : offset + len(gaussian)] for offset in offsets])
        return rows.reshape(*rows.shape, *[1] * (len(self.frames) - axis))
