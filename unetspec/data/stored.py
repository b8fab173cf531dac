"""An image as its file holds it, and what a format needs to write one like it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unetspec.atomic import partial_path, publish
from unetspec.pipeline.arrays import Array, Region

SOFTWARE = "unetspec"
READ_WHOLE_BELOW = 2**26  # bytes


@dataclass(frozen=True)
class Stored:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Region], Array]
    axes: str | None = None  # a letter each, C for channels; None if the file does not say
    in_memory: bool = False
    chunks: tuple[int, ...] | None = None
    spacing: tuple[float, ...] | None = None  # for each axis
    affine: Array | None = None
    palette: Array | None = None  # n × 3, which the values index
    has_alpha: bool = False  # as its last channel
    is_prediction: bool = False
    header: object = None  # the format's own metadata


def held(path: Path, array: Array, **details: Any) -> Stored:
    return Stored(path, array.shape, array.dtype, array.__getitem__, in_memory=True, **details)


def mapped(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], order: Any = "C"
) -> Callable[[Region], Array]:
    """Maps the file anew for each read, so that pages that are done with leave the process."""

    def read(region: Region) -> Array:
        return np.array(np.memmap(path, dtype, "r", offset, shape, order)[region])

    return read


@dataclass(frozen=True)
class Layout:
    """An output: the axes of `like` less its channels, and then channels of its own."""

    like: Stored
    kept: tuple[int, ...]
    channels: int
    dtype: np.dtype[Any]
    block: tuple[int, ...]  # regions are written on this grid
    palette: Array | None = None
    is_colour: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.like.shape[axis] for axis in self.kept)

    @property
    def axes(self) -> str:
        if self.like.axes:
            return "".join(self.like.axes[axis] for axis in self.kept)
        return "TZYX"[-len(self.kept) :]

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.like.spacing and tuple(self.like.spacing[axis] for axis in self.kept)

    def with_channels(
        self, values: tuple[Any, ...], channel: Any, at: int | None = None
    ) -> tuple[Any, ...]:
        """Inserts `channel` at the end or at `at`. Without `at`, a lone channel gets no axis."""
        if at is None:
            return (*values, channel) if self.channels > 1 else values
        return (*values[:at], channel, *values[at:])

    def arranged(self, region: Region, block: Array, at: int | None = None) -> tuple[Region, Array]:
        where = self.with_channels(region, slice(0, self.channels), at)
        if at is not None:
            return where, np.moveaxis(block, -1, at)
        return where, block if self.channels > 1 else block[..., 0]


class Sink(ABC):
    """Takes channels-last blocks. Nothing is at `path` until `commit`."""

    holds_all = False

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout, self.partial = path, layout, partial_path(path)

    @abstractmethod
    def write(self, region: Region, block: Array) -> None: ...

    def commit(self) -> None:
        publish(self.partial, self.path)

    def abandon(self) -> None:
        self.partial.unlink(missing_ok=True)


class WholeSink(Sink):
    """For formats that are encoded in one piece."""

    holds_all = True

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        self.array = np.empty(layout.with_channels(layout.shape, layout.channels), layout.dtype)

    def write(self, region: Region, block: Array) -> None:
        where, values = self.layout.arranged(region, block)
        self.array[where] = values


def write_rows(
    path: Path, offset: int, shape: tuple[int, ...], region: Region, block: Array
) -> None:
    """Into a raw C-ordered array in a file. Unlike a memory map, this reports a full disk."""
    partial = [axis for axis, size in enumerate(block.shape) if size != shape[axis]]
    outer = partial[-1] if partial else 0
    strides = [block.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    start = offset + sum(part.start * stride for part, stride in zip(region, strides, strict=True))
    block = np.ascontiguousarray(block)
    with path.open("rb+") as file:
        for index in np.ndindex(block.shape[:outer]):
            file.seek(start + sum(i * stride for i, stride in zip(index, strides, strict=False)))
            file.write(block[index].data)
