"""An image's statistics, from a pass over it block by block."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from unetspec.ahead import ahead
from unetspec.data.formats import BadFile
from unetspec.data.image import BLOCK_VALUES, Image
from unetspec.diagnostics import counted
from unetspec.hardware import cores
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.intensity import Statistics, pooled

MOST_THREADS = 8
CHUNK = 2**16  # values whose float64 copy stays in the cache


def statistics(image: Image) -> Statistics:
    blocks = _finite_blocks(image)
    if prod(image.shape) * image.channels <= BLOCK_VALUES:
        parts = list(map(_of_block, blocks))
    else:  # a GPU has nothing to do until this is known
        parts = list(ahead(_of_block, blocks, min(cores(), MOST_THREADS)))
    return pooled(parts) if len(parts) > 1 else parts[0]


def _finite_blocks(image: Image) -> Iterator[Array]:
    bad = 0
    for region in image.blocks():
        block = image.read(region)
        if block.dtype.kind == "f":
            bad += block.size - int(np.count_nonzero(np.isfinite(block)))
        if not bad:
            yield block
    if bad:
        raise BadFile(image.path, f"it holds {counted(bad, 'NaN or infinite value')}")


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
    values = channel.ravel("K")
    mean, squares = float(values.mean(dtype=np.float64)), 0.0
    for start in range(0, values.size, CHUNK):
        deviations = np.subtract(values[start : start + CHUNK], mean, dtype=np.float64)
        squares += float(np.einsum("i,i", deviations, deviations))
    return mean, squares / values.size, float(values.min()), float(values.max())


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
