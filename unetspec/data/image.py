"""A channels-last view of stored images, in the axis order that a network reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from unetspec.data.formats import reading
from unetspec.data.stored import Stored
from unetspec.pipeline.arrays import Array, Region

BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Image:
    """Axes beyond the network's rank come first; the network takes their slices one by one."""

    parts: tuple[Stored, ...]  # several files may each hold some of the channels
    channel_axis: int | None
    order: tuple[int, ...]  # the stored axis of each of its own; those left out have size 1
    flipped: frozenset[int] = frozenset()  # stored axes
    expands_palette: bool = True
    picks: tuple[int, ...] | None = None  # the stored channels that it shows
    window: range | None = None  # the part of its first axis that it shows

    @property
    def stored(self) -> Stored:
        return self.parts[0]

    @property
    def path(self) -> Path:
        return self.stored.path

    @cached_property
    def shape(self) -> tuple[int, ...]:
        first, *others = (self.stored.shape[axis] for axis in self.order)
        return (len(self.window) if self.window else first, *others)

    @property
    def channels(self) -> int:
        if self.picks:
            return len(self.picks)
        if self.channel_axis is not None:
            return sum(part.shape[self.channel_axis] for part in self.parts)
        return sum(3 if self.expands_palette and p.palette is not None else 1 for p in self.parts)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of what `read` gives, in this machine's byte order."""
        expands = self.channel_axis is None and self.expands_palette
        kinds = [
            part.palette.dtype if expands and part.palette is not None else part.dtype
            for part in self.parts
        ]
        common = np.result_type(*kinds)
        return np.dtype(np.uint8) if common.kind == "b" else common

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.stored.spacing and tuple(self.stored.spacing[axis] for axis in self.order)

    @property
    def nbytes(self) -> int:
        return sum(prod(part.shape) * part.dtype.itemsize for part in self.parts)

    @property
    def everything(self) -> Region:
        return tuple(slice(0, size) for size in self.shape)

    @property
    def kept_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.stored.shape)) if axis != self.channel_axis)

    def _stored_region(self, region: Region) -> list[slice]:
        where = [slice(0, size) for size in self.stored.shape]
        for index, (axis, part) in enumerate(zip(self.order, region, strict=True)):
            shift = self.window.start if self.window and not index else 0
            start, stop, size = part.start + shift, part.stop + shift, self.stored.shape[axis]
            where[axis] = (
                slice(size - stop, size - start) if axis in self.flipped else slice(start, stop)
            )
        return where

    @cached_property
    def _to_own_order(self) -> list[int]:
        others = [axis for axis in self.kept_axes if axis not in self.order]
        return [*map(self.kept_axes.index, (*self.order, *others)), len(self.kept_axes)]

    def read(self, region: Region) -> Array:
        where, blocks = self._stored_region(region), []
        if self.channel_axis is not None:
            where[self.channel_axis] = slice(None)
        for part in self.parts:
            with reading(part.path):
                block = np.flip(part.read(tuple(where)), tuple(self.flipped))
                block = block.view(np.uint8) if block.dtype == bool else block
                if self.channel_axis is not None:
                    block = np.moveaxis(block, self.channel_axis, -1)
                elif self.expands_palette and part.palette is not None:
                    block = part.palette.take(block, axis=0, mode="clip")
                else:
                    block = block[..., None]
            block = block.transpose(self._to_own_order)
            blocks.append(block.reshape(*block.shape[: len(region)], -1))
        block = np.concatenate(blocks, -1) if len(blocks) > 1 else blocks[0]
        return block[..., self.picks] if self.picks else block

    def to_stored(self, region: Region, block: Array) -> tuple[Region, Array]:
        """A block of results in the file's own axis order, with its channels still last."""
        spare = len(self.kept_axes) - len(self.order)
        block = block.reshape(*block.shape[:-1], *[1] * spare, -1).transpose(
            np.argsort(self._to_own_order)
        )
        where = self._stored_region(region)
        block = np.flip(block, tuple(map(self.kept_axes.index, self.flipped)))
        return tuple(where[axis] for axis in self.kept_axes), block

    def blocks(self) -> Iterator[Region]:
        """Modest regions that cover it, in whole chunks and in the file's own order."""
        chunks = self.stored.chunks or (1,) * len(self.stored.shape)
        block = [min(chunks[axis], size) for axis, size in zip(self.order, self.shape, strict=True)]
        fastest_last = self.stored.affine is None  # NIfTI's first axis is its fastest
        for index in sorted(range(len(block)), key=self.order.__getitem__, reverse=fastest_last):
            room = max(BLOCK_VALUES // (prod(block) * self.channels), 1)
            block[index] = min(block[index] * room, self.shape[index])
        return grid(self.shape, block)

    def in_memory(self) -> "Image":
        parts = []
        for part in self.parts:
            with reading(part.path):
                array = part.read((slice(None),) * len(part.shape))
            parts.append(replace(part, read=array.__getitem__, in_memory=True, chunks=None))
        return replace(self, parts=tuple(parts))


def grid(shape: Sequence[int], block: Sequence[int]) -> Iterator[Region]:
    return product(
        *(
            [slice(start, min(start + step, size)) for start in range(0, size, step)]
            for size, step in zip(shape, block, strict=True)
        )
    )


def extent(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)
