"""Whole-image statistics from a streaming pass, and the scalings that are built on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from unetspec.data.formats import BadFile
from unetspec.data.image import Image
from unetspec.data.stored import Array, Region
from unetspec.diagnostics import counted
from unetspec.store.record import Preprocessing

ValueRange = Literal["normalised", "unit", "signed"]


class Statistics(NamedTuple):
    """Per channel."""

    pixels: int
    mean: Array
    variance: Array
    low: Array
    high: Array

    def of_channels(self, picks: Sequence[int]) -> "Statistics":
        return Statistics(self.pixels, *(values[list(picks)] for values in self[1:]))

    def over(self, slices: Region) -> "Statistics":
        """Those of some slices of a stack, if each slice has its own."""
        if self.mean.ndim == 1:
            return self
        return Statistics(self.pixels, *(values[slices] for values in self[1:]))

    @property
    def deviation(self) -> Array:
        return np.where(self.high > self.low, np.sqrt(self.variance), 1.0)


def pooled(parts: Sequence[Statistics]) -> Statistics:
    weights = [part.pixels for part in parts]
    mean = np.average([part.mean for part in parts], 0, weights)
    variance = np.average([part.variance + (part.mean - mean) ** 2 for part in parts], 0, weights)
    low, high = np.min([part.low for part in parts], 0), np.max([part.high for part in parts], 0)
    return Statistics(sum(weights), mean, variance, low, high)


def statistics(image: Image) -> Statistics:
    parts, bad = [], 0
    for region in image.blocks():
        block = image.read(region)
        bad += int(np.sum(~np.isfinite(block))) if block.dtype.kind == "f" else 0
        if not bad:
            parts.append(_of_block(block))
    if bad:
        raise BadFile(image.path, f"it holds {counted(bad, 'NaN or infinite value')}")
    return pooled(parts) if parts[1:] else parts[0]


def slice_statistics(image: Image, rank: int) -> Statistics:
    """For each slice of a stack, in arrays that broadcast against the stack."""
    parts: defaultdict[tuple[int, ...], list[Statistics]] = defaultdict(list)
    for region in image.blocks():
        block = image.read(region)
        for index in np.ndindex(block.shape[: -rank - 1]):
            where = tuple(i + part.start for i, part in zip(index, region, strict=False))
            parts[where].append(_of_block(block[index]))
    pixels, *columns = zip(*(pooled(parts[where]) for where in sorted(parts)), strict=True)
    shape = (*image.shape[:-rank], *[1] * rank, -1)
    return Statistics(pixels[0], *(np.reshape(column, shape) for column in columns))


def _of_block(block: Array) -> Statistics:
    columns = zip(*map(_moments, np.moveaxis(block, -1, 0)), strict=True)
    return Statistics(block[..., 0].size, *map(np.array, columns))


def _moments(channel: Array) -> tuple[float, float, float, float]:
    values = channel.astype(np.float64).ravel("K")
    low, high, mean = float(values.min()), float(values.max()), float(values.mean())
    values -= mean
    return mean, float(np.einsum("i,i", values, values)) / values.size, low, high


def with_channels(image: Image, found: Statistics, wanted: int) -> tuple[Image, Statistics]:
    """Drops alpha, repeats grey as colour, or takes grey that is stored as colour."""
    have = image.channels
    colours = have - image.stored.has_alpha
    if have == wanted:
        return image, found
    looks_grey = colours == 3 and all(len(set(values[:3])) == 1 for values in found[1:])
    if colours == wanted:
        picks = tuple(range(wanted))
    elif (colours == 1 and wanted == 3) or (looks_grey and wanted == 1):
        picks = (0,) * wanted
    else:
        raise BadFile(
            image.path, f"it has {counted(have, 'channel')}, but the network takes {wanted}"
        )
    return replace(image, picks=picks), found.of_channels(picks)


class Scaling(NamedTuple):
    """(value − offset) / scale, per channel."""

    offset: Array
    scale: Array

    def apply(self, values: Array) -> Array:
        # float32 cannot hold every wide integer, so those lose their offset first.
        wide = values.dtype.itemsize >= 4 and values.dtype != np.float32
        result = np.subtract(
            values, self.offset, dtype=np.float64 if wide else np.float32, order="C"
        )
        result /= self.scale.astype(result.dtype)
        return result.astype(np.float32, copy=False)

    def undo(self, values: Array) -> Array:
        return np.asarray(values * self.scale + self.offset, np.float32)


def input_scaling(preprocessing: Preprocessing, found: Statistics) -> Scaling:
    if preprocessing.normalise == "image":
        return Scaling(found.mean, found.deviation)
    return Scaling(np.array(preprocessing.mean or 0.0), np.array(preprocessing.deviation or 1.0))


def target_scaling(kind: ValueRange, preprocessing: Preprocessing, found: Statistics) -> Scaling:
    """Puts an image into the range that an output's activation can reach."""
    if kind == "normalised":
        return input_scaling(preprocessing, found)
    span = np.where(found.high > found.low, found.high - found.low, 1.0)
    return Scaling(found.low, span) if kind == "unit" else Scaling(found.low + span / 2, span / 2)
